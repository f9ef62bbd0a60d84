package gateway

import (
	"net/netip"
	"strings"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// limiter is a rate limit. A nil one allows everything.
type limiter struct {
	config  RateLimit
	per     *ref.Ref // nil: the address, or all together
	buckets *guard.RateLimiter
}

func (c *RateLimit) compile(r setting.Report, path string) *limiter {
	if c == nil {
		return nil
	}
	source.CheckFaults(r, c.Faults())
	l := &limiter{config: *c}
	l.buckets, _ = guard.NewRateLimiter(c.RateLimitConfig) // its faults are in the report
	if c.Per != "" && c.Per != "address" && c.Per != "all" {
		l.per, _ = (&ref.Parser{Pattern: path}).Ref("{" + strings.Trim(c.Per, "{}") + "}")
		if l.per == nil || l.per.Root != ref.Auth && l.per.Root != ref.Header && l.per.Root != ref.Path {
			r.At("per").Errorf("must be address, all, a claim (auth.sub), a header (header.X-API-Key) or a value of the route's path (path.id)")
		}
	}
	return l
}

func (l *limiter) inherit(old *limiter) {
	if l != nil && old != nil && l.config == old.config {
		l.buckets = old.buckets
	}
}

// allow is asked before the token is verified and again after. A limit counts
// the first time if it can, so that a flood costs no signature checks.
func (l *limiter) allow(s *ref.Scope, client netip.Addr, verified bool) error {
	if l == nil || verified != (l.per != nil && l.per.Root == ref.Auth) {
		return nil
	}
	return l.buckets.Allow(l.key(s, client))
}

func (l *limiter) key(s *ref.Scope, client netip.Addr) string {
	if l.config.Per == "all" {
		return ""
	}
	if l.per != nil {
		switch value := l.per.Find(s); {
		case value.Texts != nil:
			// A header's first element only: a client could add others at will.
			first, _, _ := strings.Cut(value.Texts[0], ",")
			return "v" + first
		case !value.Null():
			return "v" + strings.Trim(string(value.JSON), `"`)
		}
	}
	address := client.As16()
	if client.Is6() {
		return "a" + string(address[:8]) // one subscriber has a whole /64
	}
	return "a" + string(address[:])
}
