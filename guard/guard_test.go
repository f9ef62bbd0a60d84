package guard_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/weirproject/weir/guard"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMoreCallersThanSlots(t *testing.T) {
	const slots, callers, deadline, maxWait = 8, 200, 800 * ms, 100 * ms
	for _, latency := range []time.Duration{50 * ms, 500 * ms, 1000 * time.Hour} {
		virtual(t, latency.String(), func(t *testing.T) {
			g := newGuard(t, guard.Config{MaxInFlight: slots, Breaker: guard.BreakerConfig{Disabled: true}})
			var running gauge
			var refused atomic.Int64
			together(callers, func(int) {
				for range 10 {
					start, ran := time.Now(), false
					err := within(t.Context(), deadline, g, func(ctx context.Context) error {
						ran = true
						defer running.enter()()
						return takes(latency)(ctx)
					})
					took := time.Since(start)
					if took > deadline || !ran && (took > maxWait || guard.OutcomeOf(err) != guard.DependencyBusy) {
						t.Errorf("a call (ran: %v) returned %v after %v", ran, err, took)
					}
					if !ran {
						refused.Add(1)
					}
				}
			})
			if running.peak != slots || refused.Load() == 0 {
				t.Errorf("%d ran at once and %d were refused", running.peak, refused.Load())
			}
			wantIdle(t, g)
		})
	}
}

func TestATimeoutCancelsTheWorkAndFreesTheSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{Name: "users", MaxInFlight: 1, Timeout: 80 * ms})
		start := time.Now()
		err := g.Do(t.Context(), takes(time.Hour))
		if time.Since(start) != 80*ms || !errors.Is(err, context.DeadlineExceeded) || err.Error() != "users: timeout: context deadline exceeded" {
			t.Errorf("got %q after %v", err, time.Since(start))
		}
		wantIdle(t, g)
	})
}

func TestWorkThatIgnoresItsDeadlineKeepsItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{MaxInFlight: 1, Timeout: 80 * ms})
		go g.Do(t.Context(), func(context.Context) error { time.Sleep(time.Second); return nil }) //nolint:errcheck // only its slot matters
		time.Sleep(500 * ms)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyBusy)
		time.Sleep(500 * ms)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
	})
}

func TestASaturatedDependencyLeavesTheOthersUntouched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, well := newGuard(t, guard.Config{MaxInFlight: 4}), newGuard(t, guard.Config{MaxInFlight: 4})
		together(101, func(i int) {
			for range 50 {
				if i > 0 {
					_ = stuck.Do(t.Context(), takes(time.Hour))
					continue
				}
				start := time.Now()
				if err := well.Do(t.Context(), takes(50*ms)); err != nil || time.Since(start) != 50*ms {
					t.Errorf("got %v after %v", err, time.Since(start))
				}
			}
		})
		if stuck.Stats().Outcomes[guard.DependencyBusy] == 0 {
			t.Error("the first dependency was never saturated")
		}
	})
}

func TestADoneContextIsNeverAdmitted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	g, gate := newGuard(t, guard.Config{}), newGate(t, guard.GateConfig{})
	for range 100 {
		wantOutcome(t, g.Do(ctx, returns(nil)), guard.Canceled)
		_, err := gate.Enter(ctx)
		wantOutcome(t, err, guard.Canceled)
	}
}

func TestAPanicLosesNoSlot(t *testing.T) {
	g := newGuard(t, guard.Config{MaxInFlight: 1, Classify: func(error) guard.Outcome { panic("in Classify") }})
	for _, fn := range []func(context.Context) error{
		func(context.Context) error { panic("in the call") },
		func(context.Context) error { runtime.Goexit(); return nil },
		returns(errBroken),
	} {
		together(60, func(int) {
			defer func() { _ = recover() }()
			if err := g.Do(t.Context(), fn); guard.OutcomeOf(err) != guard.DependencyBusy {
				t.Errorf("Do returned %v", err)
			}
		})
		wantIdle(t, g)
		wantBreaker(t, g, guard.Closed)
	}
}

func TestReleasingTwiceInventsNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{MaxInFlight: 1})
		first := acquire(t.Context(), t, g)
		together(4, func(int) { _ = first.Release(nil) })
		second := acquire(t.Context(), t, g)
		_ = first.Release(errBroken)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyBusy)
		_ = second.Release(nil)
		if outcomes := g.Stats().Outcomes; outcomes[guard.OK] != 2 || outcomes[guard.DependencyFailed] != 0 {
			t.Errorf("outcomes %v", outcomes)
		}
	})
}

func TestErrorsGetTheirOutcomeAndKeepTheirCause(t *testing.T) {
	errNoRows := errors.New("no rows")
	g := newGuard(t, guard.Config{Name: "db", Classify: func(err error) guard.Outcome {
		if errors.Is(err, errNoRows) {
			return guard.Declined
		}
		return guard.OK
	}})
	for _, c := range []struct {
		err, cause error
		text       string
	}{
		{errBroken, errBroken, "db: dependency_failed: broken"},
		{errNoRows, errNoRows, "db: declined: no rows"},
		{guard.Decline(errBroken), errBroken, "db: declined: broken"},
		{guard.Busy(errBroken, time.Second), errBroken, "db: dependency_busy: broken"},
		{guard.Fail(guard.ConnectFailed, errBroken), errBroken, "db: connect_failed: broken"},
		{guard.Fail(guard.OK, errBroken), errBroken, "db: dependency_failed: broken"},
		{fmt.Errorf("reading: %w", guard.Decline(errBroken)), errBroken, "db: declined: reading: declined: broken"},
	} {
		if err := g.Do(t.Context(), returns(c.err)); !errors.Is(err, c.cause) || err.Error() != c.text {
			t.Errorf("got %q, want %q", err, c.text)
		}
	}
}

func TestAnotherGuardsFailureIsNotOurs(t *testing.T) {
	// Neither has a name, so that cannot be what tells them apart.
	outer, inner := newGuard(t, guard.Config{}), newGuard(t, guard.Config{Breaker: guard.BreakerConfig{Disabled: true}})
	for range 100 {
		err := outer.Do(t.Context(), func(ctx context.Context) error { return inner.Do(ctx, returns(errBroken)) })
		wantOutcome(t, err, guard.DependencyFailed)
	}
	wantBreaker(t, outer, guard.Closed)
}

func TestATransactionRefusesOtherDependencies(t *testing.T) {
	db, remote := newGuard(t, guard.Config{}), newGuard(t, guard.Config{})
	ctx := guard.WithClass(guard.InTransaction(t.Context(), db), guard.Batch)
	err := db.Do(ctx, func(ctx context.Context) error { return remote.Do(ctx, returns(nil)) })
	wantOutcome(t, err, guard.Invalid)
	if !errors.Is(err, guard.ErrInTransaction) {
		t.Errorf("cause of %v", err)
	}
	wantOutcome(t, db.Do(ctx, returns(nil)), guard.OK)
}

func TestTheSwitchRefusesWhileOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		g.Switch().Set(false)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.SwitchedOff)
		g.Switch().Set(true)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
		g.Switch().OffUntil(time.Now().Add(time.Minute))
		if after := retryAfter(g.Do(t.Context(), returns(nil))); after != time.Minute || !g.Stats().SwitchedOff {
			t.Errorf("retry after %v", after)
		}
		time.Sleep(time.Minute)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.OK)
	})
}

func TestObserveOnlyCountsAndRefusesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{MaxInFlight: 2, Timeout: 50 * ms, ObserveOnly: true})
		start := time.Now()
		together(5, func(int) {
			if err := g.Do(t.Context(), takes(80*ms)); err != nil || time.Since(start) != 80*ms {
				t.Errorf("got %v after %v", err, time.Since(start))
			}
		})
		wantOutcome(t, within(t.Context(), 5*ms, g, takes(ms)), guard.OK)
		wantOutcome(t, g.Do(guard.InTransaction(t.Context(), nil), returns(nil)), guard.OK)
		ran := 0
		for range 100 {
			_ = g.Do(guard.Idempotent(t.Context()), func(context.Context) error { ran++; return errBroken })
		}
		want := [guard.NumOutcomes]uint64{
			guard.DependencyBusy: 3, guard.Timeout: 5, guard.BudgetExhausted: 1, guard.Invalid: 1, guard.DependencyUnavailable: 56,
		}
		if got := g.Stats().WouldRefuse; got != want || ran != 100 {
			t.Errorf("%d ran; would refuse %v, want %v", ran, got, want)
		}
		wantIdle(t, g)
	})
}

func TestWaitAndRunTimeAreToldApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{MaxInFlight: 1})
		first := acquire(t.Context(), t, g)
		time.AfterFunc(30*ms, func() { _ = first.Release(nil) })
		var mu sync.Mutex
		var batch []guard.Attempt
		stop := g.Observe(guard.Observer{Attempt: func(a guard.Attempt) {
			mu.Lock()
			defer mu.Unlock()
			if a.Class == guard.Batch {
				batch = append(batch, a)
			}
		}})
		var timing guard.Timing
		ctx := guard.WithTiming(guard.WithClass(t.Context(), "unheard of"), &timing)
		wantOutcome(t, within(ctx, 500*ms, g, takes(70*ms)), guard.OK)

		want := guard.Attempt{Class: guard.Batch, Number: 1, Started: true, Wait: 30 * ms, Run: 70 * ms, Budget: 465 * ms}
		if timing.Wait() != want.Wait || timing.Run() != want.Run || timing.Attempts() != 1 {
			t.Errorf("waited %v and ran %v", timing.Wait(), timing.Run())
		}
		if stats := g.Stats(); stats.LongestWait != 30*ms || !near(stats.Wait.P99, 30*ms) || !near(stats.Run.P99, 70*ms) || !near(stats.Run.P50, 30*ms) {
			t.Errorf("stats %+v", stats)
		}
		stop()
		_ = g.Do(ctx, returns(nil))
		if len(batch) != 1 || batch[0] != want {
			t.Errorf("observed %+v", batch)
		}
		time.Sleep(20 * time.Second)
		if stats := g.Stats(); stats.LongestWait != 0 || stats.Run.Count != 0 {
			t.Errorf("20 s later: %+v", stats)
		}
	})
}

func near(quantile, exact time.Duration) bool { return quantile >= exact && quantile <= exact+exact/8 }

func TestCancelRunningSparesTheOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, errLapsed := newGuard(t, guard.Config{}), errors.New("lapsed")
		time.AfterFunc(100*ms, func() { g.CancelRunning(2, errLapsed) })
		together(60, func(i int) {
			time.Sleep(time.Duration(i) * ms)
			err := g.Do(t.Context(), takes(200*ms))
			if i < 2 && err != nil || i >= 2 && (!errors.Is(err, errLapsed) || guard.OutcomeOf(err) != guard.DependencyBusy) {
				t.Errorf("call %d: %v", i, err)
			}
		})
		if stats := g.Stats(); stats.Breaker != guard.Closed || stats.Limit != 64 {
			t.Errorf("it was held against the dependency: %+v", stats)
		}
	})
}

func TestASuccessAllocatesOnce(t *testing.T) {
	g, fn := newGuard(t, guard.Config{}), returns(nil)
	g.Observe(guard.Observer{Attempt: func(guard.Attempt) {}})
	ctx := guard.Idempotent(t.Context())
	if allocs := testing.AllocsPerRun(1000, func() { _ = g.Do(ctx, fn) }); allocs > 1 {
		t.Errorf("%v allocations", allocs)
	}
}

func BenchmarkDo(b *testing.B) {
	for name, fn := range map[string]func(context.Context) error{
		"plain":      returns(nil),
		"calls Done": func(ctx context.Context) error { ctx.Done(); return nil },
	} {
		b.Run(name, func(b *testing.B) {
			g, ctx := newGuard(b, guard.Config{}), guard.Idempotent(context.Background())
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					_ = g.Do(ctx, fn)
				}
			})
		})
	}
}
