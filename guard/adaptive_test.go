package guard_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/loadmodel"
)

func TestSteadyTimeoutsOnlyLowerTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{Timeout: 50 * ms, Breaker: guard.BreakerConfig{Disabled: true}})
		last := g.Limit()
		together(101, func(i int) {
			for start := time.Now(); time.Since(start) < 20*time.Second; time.Sleep(10 * ms) {
				if i > 0 {
					_ = g.Do(t.Context(), takes(time.Hour))
					continue
				}
				limit := g.Limit()
				if limit > last {
					t.Errorf("the limit rose from %d to %d", last, limit)
				}
				last = limit
			}
		})
		if last != 2 {
			t.Errorf("the limit ended at %d", last)
		}

		offer(ms, 2*time.Second, func() { _ = g.Do(t.Context(), takes(5*ms)) })
		if g.Limit() != 64 {
			t.Errorf("2 s after the dependency recovered, the limit is %d", g.Limit())
		}
	})
}

func TestFixedLimitStaysPut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{FixedLimit: true, Breaker: guard.BreakerConfig{Disabled: true}})
		repeat(t.Context(), 100, g, takes(time.Hour))
		if g.Limit() != 64 {
			t.Errorf("limit %d", g.Limit())
		}
	})
}

func Test429LowersTheLimitToAQuarterAtMost(t *testing.T) {
	g, busy := newGuard(t, guard.Config{}), returns(guard.Busy(errBroken, 0))
	repeat(t.Context(), 1, g, busy)
	first := g.Limit()
	repeat(t.Context(), 1000, g, busy)
	if first != 63 || g.Limit() != 16 {
		t.Errorf("the limit went to %d, and then to %d", first, g.Limit())
	}
}

func TestTheLimitFindsADependencysOwnCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, slots := newGuard(t, guard.Config{}), make(chan struct{}, 30)
		offer(200*time.Microsecond, 4*time.Second, func() {
			_ = g.Do(t.Context(), func(ctx context.Context) error {
				select {
				case slots <- struct{}{}:
					defer func() { <-slots }()
					return takes(10 * ms)(ctx)
				default:
					return guard.Busy(errBroken, 0)
				}
			})
		})
		stats := g.Stats()
		if sent, served := stats.Classes[0].Granted, stats.Outcomes[guard.OK]; served < 11_400 || sent > served*105/100 {
			t.Errorf("%d sent and %d served, of 12,000 possible", sent, served)
		}
	})
}

func TestASlowDependencyThatIsNotSwampedKeepsItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{MaxInFlight: 20, Timeout: 100 * ms})
		repeat(t.Context(), 100, g, takes(5*ms))
		offer(2*ms, 10*time.Second, func() { _ = g.Do(t.Context(), takes(80*ms)) })
		if stats := g.Stats(); stats.Limit != 20 || stats.Outcomes[guard.OK] < 100+2450 {
			t.Errorf("limit %d; %d served of 2,500 possible", stats.Limit, stats.Outcomes[guard.OK]-100)
		}
	})
}

// A short form of the overload table. The whole of it is in bench/.
func TestOverload(t *testing.T) {
	fitted := guard.Config{MaxInFlight: loadmodel.Workers}
	for _, c := range []struct {
		name            string
		scenario        loadmodel.Scenario
		config          guard.Config
		goodput, online float64
	}{
		{"fitted", loadmodel.TenTimes, fitted, 95, 99},
		{"fitted", loadmodel.Drop, fitted, 95, 99},
		{"fitted", loadmodel.Slow, fitted, 95, 99},
		{"fitted", loadmodel.Long, fitted, 95, 98},
		{"oversized", loadmodel.Drop, guard.Config{MaxInFlight: 100, Timeout: 80 * ms}, 80, 80},
		{"defaults", loadmodel.Eight, guard.Config{}, 80, 80},
	} {
		virtual(t, c.name+" "+c.scenario.Name, func(t *testing.T) {
			got := c.scenario.Run(new(loadmodel.Dependency), loadmodel.Guarded(c.config), 1, 5*time.Second)
			if got.Goodput < c.goodput || got.OnlineSuccess < c.online || c.scenario == loadmodel.TenTimes && got.P99 > 35*ms {
				t.Errorf("%+v", got)
			}
		})
	}
}
