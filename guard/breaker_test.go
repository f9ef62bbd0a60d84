package guard_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
)

// trip opens the breaker and waits until a probe is due.
func trip(t *testing.T, g *guard.Guard) {
	t.Helper()
	for g.Stats().Breaker != guard.Open {
		wantOutcome(t, g.Do(t.Context(), returns(errBroken)), guard.DependencyFailed)
	}
	time.Sleep(time.Second)
}

// offer starts a call every interval, for a while, and waits for them all.
func offer(interval, during time.Duration, call func()) {
	var wg sync.WaitGroup
	for range during / interval {
		wg.Go(call)
		time.Sleep(interval)
	}
	wg.Wait()
}

func TestTheWindowNeedsItsSampleAndItsRatio(t *testing.T) {
	for name, c := range map[string]struct {
		calls, failuresInTen int
		gap                  time.Duration
		want                 guard.BreakerState
	}{
		"too few calls":        {49, 9, ms, guard.Closed},
		"40% of 50":            {50, 4, ms, guard.Open},
		"30% for ever":         {5000, 3, 10 * ms, guard.Closed},
		"never 50 within 20 s": {500, 4, 500 * ms, guard.Closed},
	} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{})
			for i := range c.calls {
				var err error
				if i%10 >= 10-c.failuresInTen {
					err = errBroken
				}
				time.Sleep(c.gap)
				_ = g.Do(t.Context(), returns(err))
			}
			if stats := g.Stats(); stats.Breaker != c.want || c.want == guard.Closed && stats.BreakerChanges > 0 {
				t.Errorf("%v after %d changes", stats.Breaker, stats.BreakerChanges)
			}
		})
	}
}

func TestAQuietDeadDependencyOpensIt(t *testing.T) {
	for _, interval := range []time.Duration{time.Second, time.Minute} {
		virtual(t, interval.String(), func(t *testing.T) {
			g := newGuard(t, guard.Config{})
			offer(interval, 5*interval, func() { _ = g.Do(t.Context(), returns(errBroken)) })
			wantBreaker(t, g, guard.Open)
		})
	}
}

func TestABusyDependencyThatDiesOpensItWithinTwoSeconds(t *testing.T) {
	for name, dead := range map[string]func(context.Context) error{"errors": returns(errBroken), "silence": takes(time.Hour)} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{})
			offer(ms, 20*time.Second, func() { _ = g.Do(t.Context(), takes(10*ms)) })
			died := time.Now()
			opened := make(chan time.Duration, 10)
			g.Observe(guard.Observer{BreakerChanged: func(_, _ guard.BreakerState) { opened <- time.Since(died) }})
			offer(ms, 3*time.Second, func() { _ = g.Do(t.Context(), dead) })
			if after := <-opened; after >= 2*time.Second {
				t.Errorf("opened after %v", after)
			}
		})
	}
}

func TestUnderALongTimeoutSilenceOpensItOnceTheGateIsFull(t *testing.T) {
	slowReader := func(ctx context.Context, g *guard.Guard) {
		if p, err := g.Acquire(ctx); err == nil {
			_ = p.Release(pausedFor(p, 10*time.Second))
		}
	}
	silence := func(ctx context.Context, g *guard.Guard) { _ = g.Do(ctx, takes(time.Hour)) }
	for name, c := range map[string]struct {
		call  func(context.Context, *guard.Guard)
		every time.Duration
		want  guard.BreakerState
	}{
		"silence":             {silence, 10 * ms, guard.Open},
		"with slots to spare": {silence, 100 * ms, guard.Closed},
		"slow readers":        {slowReader, 10 * ms, guard.Closed},
	} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{Timeout: 30 * time.Second})
			repeat(t.Context(), 100, g, takes(10*ms))
			var state guard.BreakerState
			together(2, func(i int) {
				if i == 0 {
					offer(c.every, 2*time.Second, func() { c.call(t.Context(), g) })
				} else {
					time.Sleep(1900 * ms)
					state = g.Stats().Breaker
				}
			})
			if state != c.want {
				t.Errorf("after 1.9 s the breaker is %v", state)
			}
		})
	}
}

func TestOnlyTheDependencysOwnFailuresCount(t *testing.T) {
	for name, c := range map[string]struct {
		call func(context.Context, *guard.Guard) error
		want guard.Outcome
	}{
		"nearly expired": {func(ctx context.Context, g *guard.Guard) error { return within(ctx, 40*ms, g, takes(50*ms)) }, guard.BudgetExhausted},
		"expired":        {func(ctx context.Context, g *guard.Guard) error { return within(ctx, 5*ms, g, takes(50*ms)) }, guard.BudgetExhausted},
		"slow to stop": {func(ctx context.Context, g *guard.Guard) error {
			return within(ctx, 40*ms, g, func(ctx context.Context) error {
				defer time.Sleep(200 * ms)
				return takes(50 * ms)(ctx)
			})
		}, guard.BudgetExhausted},
		"4xx": {func(ctx context.Context, g *guard.Guard) error { return g.Do(ctx, returns(guard.Decline(errBroken))) }, guard.Declined},
		"429": {func(ctx context.Context, g *guard.Guard) error { return g.Do(ctx, returns(guard.Busy(errBroken, 0))) }, guard.DependencyBusy},
		"the caller leaves": {func(ctx context.Context, g *guard.Guard) error {
			ctx, leave := context.WithCancel(ctx)
			time.AfterFunc(500*ms, leave)
			return g.Do(ctx, func(ctx context.Context) error { <-ctx.Done(); return errBroken })
		}, guard.Canceled},
		"no slot": {func(ctx context.Context, g *guard.Guard) error {
			g.SetQuota(0)
			defer g.SetQuota(guard.NoQuota)
			return g.Do(ctx, takes(50*ms))
		}, guard.DependencyBusy},
	} {
		for _, history := range []int{0, 100} {
			virtual(t, name, func(t *testing.T) {
				g := newGuard(t, guard.Config{})
				repeat(t.Context(), history, g, takes(50*ms))
				for range 500 {
					wantOutcome(t, c.call(t.Context(), g), c.want)
					time.Sleep(10 * ms)
				}
				if stats := g.Stats(); stats.BreakerChanges > 0 || name != "429" && stats.Limit != 64 {
					t.Errorf("%d changes, limit %d", stats.BreakerChanges, stats.Limit)
				}
			})
		}
	}
}

func TestTurningSlowOpensItThoughBudgetsAreShorterThanTheTimeout(t *testing.T) {
	for name, latency := range map[string]func(since time.Duration) time.Duration{
		"at once":   func(time.Duration) time.Duration { return 500 * ms },
		"gradually": func(since time.Duration) time.Duration { return 10*ms + since/100 },
	} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{})
			offer(10*ms, 10*time.Second, func() { _ = within(t.Context(), 200*ms, g, takes(10*ms)) })
			turned := time.Now()
			offer(10*ms, 25*time.Second, func() { _ = within(t.Context(), 200*ms, g, takes(latency(time.Since(turned)))) })
			if stats := g.Stats(); stats.Breaker == guard.Closed || stats.Outcomes[guard.Timeout] == 0 {
				t.Errorf("%+v", stats)
			}
		})
	}
}

func TestOneProbeAtEachIntervalAndNoRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		trip(t, g)
		var mu sync.Mutex
		var probes []time.Duration
		start := time.Now()
		offer(7*ms, 3*time.Second, func() {
			_ = g.Do(guard.Idempotent(t.Context()), func(context.Context) error {
				mu.Lock()
				probes = append(probes, time.Since(start).Truncate(100*ms))
				mu.Unlock()
				time.Sleep(100 * ms)
				return errBroken
			})
		})
		if !slices.Equal(probes, []time.Duration{0, 1100 * ms, 2200 * ms}) {
			t.Errorf("probes at %v", probes)
		}
		if after := retryAfter(g.Do(t.Context(), returns(nil))); after < 200*ms || after > 400*ms {
			t.Errorf("told to retry after %v, with the next probe 300 ms away", after)
		}
	})
}

func TestAProbesBudgetIsShortButGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		repeat(t.Context(), 20, g, takes(10*ms))
		trip(t, g)
		var took []time.Duration
		for g.Stats().Breaker == guard.Open {
			start := time.Now()
			_ = g.Do(t.Context(), takes(600*ms))
			took = append(took, time.Since(start))
			time.Sleep(time.Second)
		}
		if !slices.Equal(took, []time.Duration{250 * ms, 500 * ms, 600 * ms}) {
			t.Errorf("probes took %v", took)
		}
	})
}

func TestAProbeThatShowsNothingGivesItsTurnBack(t *testing.T) {
	for name, probe := range map[string]func(*testing.T, *guard.Guard){
		"refused by the gate": func(t *testing.T, g *guard.Guard) {
			g.SetQuota(0)
			wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyBusy)
			g.SetQuota(guard.NoQuota)
		},
		"its caller leaves": func(t *testing.T, g *guard.Guard) {
			ctx, leave := context.WithCancel(t.Context())
			time.AfterFunc(ms, leave)
			wantOutcome(t, g.Do(ctx, takes(time.Hour)), guard.Canceled)
		},
		"nearly expired": func(t *testing.T, g *guard.Guard) {
			wantOutcome(t, within(t.Context(), 30*ms, g, takes(50*ms)), guard.BudgetExhausted)
		},
	} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{})
			trip(t, g)
			probe(t, g)
			wantBreaker(t, g, guard.HalfOpen)
			wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
			wantBreaker(t, g, guard.Recovering)
		})
	}
}

func TestALongProbeDoesNotHoldUpRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		trip(t, g)
		stream := acquire(guard.WithTimeout(t.Context(), time.Hour), t, g)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyUnavailable)
		time.Sleep(1100 * ms)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
		_ = stream.Release(errBroken)
		wantBreaker(t, g, guard.Recovering)
	})
}

func TestAResultFromBeforeAChangeMovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		var old []*guard.Permit
		for range 12 {
			old = append(old, acquire(guard.WithTimeout(t.Context(), time.Hour), t, g))
		}
		trip(t, g)
		probe := acquire(t.Context(), t, g)
		_, _ = old[0].Release(nil), old[1].Release(errBroken)
		wantBreaker(t, g, guard.HalfOpen)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyUnavailable)
		_ = probe.Release(nil)
		for _, p := range old[2:] {
			_ = p.Release(errBroken)
		}
		wantBreaker(t, g, guard.Recovering)
	})
}

func TestACallThatQueuedAsksTheBreakerAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{MaxInFlight: 1})
		first := acquire(t.Context(), t, g)
		time.AfterFunc(10*ms, func() { g.ForceBreaker(guard.ForcedOpen); _ = first.Release(nil) })
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyUnavailable)
		wantIdle(t, g)
	})
}

func TestTrafficReturnsInSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		trip(t, g)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
		var mu sync.Mutex
		var running gauge
		peaks, start := make([]int, 5), time.Now()
		offer(100*time.Microsecond, 990*ms, func() {
			_ = g.Do(t.Context(), func(ctx context.Context) error {
				defer running.enter()()
				mu.Lock()
				running.mu.Lock()
				step := min(time.Since(start)/(200*ms), 4)
				peaks[step] = max(peaks[step], running.now)
				running.mu.Unlock()
				mu.Unlock()
				return takes(20 * ms)(ctx)
			})
		})
		if !slices.Equal(peaks, []int{4, 8, 16, 32, 64}) {
			t.Errorf("calls at once in each 200 ms: %v", peaks)
		}
		wantBreaker(t, g, guard.Closed)
	})
}

func TestARelapseWhileRecoveringOpensItQuickly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		trip(t, g)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
		repeat(t.Context(), 5, g, returns(errBroken))
		wantBreaker(t, g, guard.Open)
	})
}

func TestForcingTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		g.ForceBreaker(guard.ForcedOpen)
		time.Sleep(time.Hour)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyUnavailable)
		g.ForceBreaker(guard.ForcedClosed)
		for range 200 {
			time.Sleep(100 * ms)
			wantOutcome(t, g.Do(t.Context(), returns(errBroken)), guard.DependencyFailed)
		}
		g.ForceBreaker(guard.NotForced)
		repeat(t.Context(), 49, g, returns(errBroken))
		wantBreaker(t, g, guard.Closed)
		repeat(t.Context(), 1, g, returns(errBroken))
		wantBreaker(t, g, guard.Open)
	})
}

func TestAnObserverMayCallIntoTheGuard(t *testing.T) {
	g := newGuard(t, guard.Config{Breaker: guard.BreakerConfig{ProbeInterval: time.Hour}})
	var changes []string
	g.Observe(guard.Observer{BreakerChanged: func(from, to guard.BreakerState) {
		if to == guard.Open {
			wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyUnavailable)
			g.ForceBreaker(guard.ForcedClosed)
		}
		changes = append(changes, from.String()+" to "+to.String())
	}})
	repeat(t.Context(), 50, g, returns(errBroken))
	if !slices.Equal(changes, []string{"closed to open", "open to closed"}) {
		t.Errorf("changes %q", changes)
	}
}

func TestALongBatchCallDoesNotShutOutOnlineCallsDuringRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{MaxInFlight: 8})
		trip(t, g)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
		batch := guard.WithTimeout(guard.WithClass(t.Context(), guard.Batch), time.Hour)
		acquire(batch, t, g)
		wantOutcome(t, g.Do(batch, returns(nil)), guard.DependencyBusy)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
	})
}
