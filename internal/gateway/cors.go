package gateway

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/rs/cors"

	"github.com/weirproject/weir/internal/setting"
)

var originPattern = regexp.MustCompile(`^(\*|[a-z][a-z0-9+.-]*://(\*\.)?[^/*\s]+)$`)

// wrap answers preflights before the door, since they carry no token. Refusals
// get the headers too, so that a page can read its 429.
func (c *CORS) wrap(r setting.Report, next http.Handler) http.Handler {
	if c == nil {
		return next
	}
	if len(c.Origins) == 0 {
		r.Errorf("needs origins")
	}
	for _, origin := range c.Origins {
		if !originPattern.MatchString(origin) {
			r.At("origins").Errorf("%q is not an origin, such as https://app.example.com, https://*.example.com or *", origin)
		}
	}
	if c.Credentials && slices.Contains(c.Origins, "*") {
		r.At("credentials").Errorf("would let every site act as the user; list the origins")
	}
	return cors.New(cors.Options{
		AllowedOrigins:   c.Origins,
		AllowedMethods:   []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete},
		AllowedHeaders:   append([]string{"Authorization", "Content-Type"}, c.Headers...),
		ExposedHeaders:   append([]string{degradedHeader, "Retry-After"}, c.Expose...),
		AllowCredentials: c.Credentials,
		MaxAge:           int(cmp.Or(c.MaxAge, 10*time.Minute).Seconds()),
	}).Handler(next)
}
