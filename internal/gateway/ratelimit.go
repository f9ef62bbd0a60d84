package gateway

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/quota"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// limiter is a rate limit. A nil one allows everything.
type limiter struct {
	config  RateLimit
	per     *ref.Ref // nil: the address, or all together
	buckets *buckets // nil until start, unless inherited
}

// buckets is a limit's state, which outlives a reload that leaves it unchanged.
type buckets struct {
	allow func(key string) error
	stop  func()
}

func (c *RateLimit) compile(r setting.Report, path string) *limiter {
	if c == nil {
		return nil
	}
	source.CheckFaults(r, c.Faults())
	l := &limiter{config: *c}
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

// start makes the limit one for the whole cluster, where there is one.
func (l *limiter) start(g *Gateway, name string) {
	switch {
	case l == nil || l.buckets != nil:
	case g.Redis == nil:
		local, _ := guard.NewRateLimiter(l.config.RateLimitConfig) // checked at load
		l.buckets = &buckets{local.Allow, g.Collector.AddRateLimiter(name, local)}
	default:
		// With its settings in the name, nodes amid a rollout do not mix unlike counts.
		shared, _ := quota.NewRateLimiter(g.Redis, quota.RateConfig{RateLimitConfig: l.config.RateLimitConfig, Name: fmt.Sprint(name, " ", l.config.Per, " ", l.config.Rate)})
		ctx, cancel := context.WithCancel(context.Background())
		g.closing.Go(func() { shared.Run(ctx) })
		g.closing.Go(func() { countUnshared(ctx, shared, g.metrics.unshared.WithLabelValues(name)) })
		l.buckets = &buckets{shared.Allow, cancel}
	}
}

func countUnshared(ctx context.Context, limit *quota.RateLimiter, counter prometheus.Counter) {
	var counted uint64
	for tick := time.Tick(time.Second); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		total := limit.Stats().Unreported
		counter.Add(float64(total - counted))
		counted = total
	}
}

func (l *limiter) stopUnlessIn(next *limiter) {
	if l != nil && (next == nil || next.buckets != l.buckets) {
		l.buckets.stop()
	}
}

// allow is asked before the token is verified and again after. A limit counts
// the first time if it can, so that a flood costs no signature checks.
func (l *limiter) allow(s *ref.Scope, client netip.Addr, verified bool) error {
	if l == nil || verified != (l.per != nil && l.per.Root == ref.Auth) {
		return nil
	}
	return l.buckets.allow(l.key(s, client))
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
