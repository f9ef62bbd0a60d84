package auth

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"
)

const (
	jwksTimeout = 2 * time.Second
	jwksRefresh = 5 * time.Minute
	// unknownKeyRefresh spaces the fetches that tokens with an unknown key id can cause.
	unknownKeyRefresh = time.Second
)

// keySet is a provider's public keys. It fetches them again on a timer, and
// when a token names one it lacks, which is how a rotation first shows.
type keySet struct{ keys keyfunc.Keyfunc }

func newKeySet(ctx context.Context, url string) (*keySet, error) {
	keys, err := keyfunc.NewDefaultOverrideCtx(ctx, []string{url}, keyfunc.Override{
		Client:                    &http.Client{},
		HTTPTimeout:               jwksTimeout,
		NoErrorReturnFirstHTTPReq: new(true),
		RefreshInterval:           jwksRefresh,
		RefreshUnknownKID:         rate.NewLimiter(rate.Every(unknownKeyRefresh), 1),
		RateLimitWaitMax:          unknownKeyRefresh,
		RefreshErrorHandlerFunc: func(string) func(context.Context, error) {
			return func(_ context.Context, err error) { slog.Warn("cannot fetch auth.jwks", "error", err) }
		},
	})
	return &keySet{keys}, err
}

func (s *keySet) find(ctx context.Context, token *jwt.Token) (any, error) {
	key, err := s.keys.KeyfuncCtx(ctx)(token)
	if err != nil {
		if known, _ := s.keys.Storage().KeyReadAll(ctx); len(known) == 0 {
			return nil, errKeysUnknown
		}
	}
	return key, err
}
