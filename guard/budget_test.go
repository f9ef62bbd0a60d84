package guard_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
)

func TestACallGetsItsTimeoutOrWhatIsLeft(t *testing.T) {
	for name, c := range map[string]struct {
		left    time.Duration
		options guard.Options
		want    time.Duration // zero: not started
	}{
		"plenty left":        {left: time.Minute, want: 100 * ms},
		"less left":          {left: 60 * ms, want: 55 * ms},
		"just the minimum":   {left: 20 * ms, want: 15 * ms},
		"under the minimum":  {left: 19 * ms},
		"already past":       {left: -ms},
		"a larger reserve":   {left: 60 * ms, options: guard.Options{AnswerReserve: 20 * ms}, want: 40 * ms},
		"no reserve":         {left: 60 * ms, options: guard.Options{AnswerReserve: -1}, want: 60 * ms},
		"a longer timeout":   {left: time.Minute, options: guard.Options{Timeout: time.Second}, want: time.Second},
		"an endless timeout": {left: time.Minute, options: guard.Options{Timeout: math.MaxInt64}, want: time.Minute - 5*ms},
		"an endless budget":  {left: math.MaxInt64, want: 100 * ms},
	} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{Timeout: 100 * ms})
			time.Sleep(time.Hour)
			var got time.Duration
			err := within(guard.WithOptions(t.Context(), c.options), c.left, g, func(ctx context.Context) error {
				deadline, _ := ctx.Deadline()
				got = time.Until(deadline)
				return nil
			})
			if got != c.want || (c.want == 0) != (guard.OutcomeOf(err) == guard.BudgetExhausted) {
				t.Errorf("given %v with error %v, want %v", got, err, c.want)
			}
		})
	}
}

func TestTheWaitIsBoundedBySettingShareAndMinimum(t *testing.T) {
	for left, want := range map[time.Duration]time.Duration{time.Minute: 100 * ms, 250 * ms: 50 * ms, 22 * ms: 2 * ms} {
		virtual(t, left.String(), func(t *testing.T) {
			g := newGuard(t, guard.Config{MaxInFlight: 1})
			acquire(t.Context(), t, g)
			start := time.Now()
			err := within(t.Context(), left, g, returns(nil))
			if !errors.Is(err, guard.ErrNoSlot) || time.Since(start) != want || retryAfter(err) <= 0 {
				t.Errorf("got %v after %v, want %v", err, time.Since(start), want)
			}
		})
	}
}

func TestAPermitKeepsSlotAndDeadlineUntilRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{MaxInFlight: 1})
		start := time.Now()
		p, err := g.Hold(t.Context(), func(p *guard.Permit) error { return takes(10 * ms)(p.Context()) })
		wantOutcome(t, err, guard.OK)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyBusy)
		err = takes(time.Hour)(p.Context())
		if time.Since(start) != time.Second {
			t.Errorf("the deadline came after %v", time.Since(start))
		}
		wantOutcome(t, p.Explain(err), guard.Timeout)
		wantOutcome(t, g.Do(t.Context(), returns(nil)), guard.DependencyBusy)
		wantOutcome(t, p.Release(err), guard.Timeout)
		wantIdle(t, g)
	})
}

// pausedFor spends d on our own side.
func pausedFor(p *guard.Permit, d time.Duration) error {
	p.Pause()
	err := takes(d)(p.Context())
	p.Resume()
	return err
}

func TestOurClientsSlownessIsNotTheDependencys(t *testing.T) {
	for name, c := range map[string]struct {
		ours time.Duration
		want guard.Outcome
	}{
		"the upload never ends":            {time.Hour, guard.BudgetExhausted},
		"it leaves less than twice p99":    {990 * ms, guard.BudgetExhausted},
		"it leaves the dependency a while": {500 * ms, guard.Timeout},
	} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{})
			repeat(t.Context(), 20, g, takes(10*ms))
			p := acquire(t.Context(), t, g)
			_ = pausedFor(p, c.ours)
			wantOutcome(t, p.Release(takes(time.Hour)(p.Context())), c.want)
		})
	}
}

func TestSlowReadersMoveNeitherBreakerNorLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		repeat(t.Context(), 20, g, takes(ms))
		together(60, func(int) {
			for range 5 {
				p, err := g.Acquire(t.Context())
				if err != nil {
					t.Error(err)
					return
				}
				// The reads add up to far more than the usual latency, yet each is quick.
				for err == nil {
					if err = takes(ms)(p.Context()); err == nil {
						err = pausedFor(p, 30*ms)
					}
				}
				_ = p.Release(err)
			}
		})
		if stats := g.Stats(); stats.Breaker != guard.Closed || stats.Limit != 64 || stats.Outcomes[guard.BudgetExhausted] != 300 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestAStreamIsBoundedByProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ctx := newGuard(t, guard.Config{}), guard.Streaming(t.Context())
		p := acquire(ctx, t, g)
		for range 20 {
			if err := errors.Join(takes(900*ms)(p.Context()), pausedFor(p, 4300*ms)); err != nil {
				t.Fatal(err)
			}
		}
		start := time.Now()
		wantOutcome(t, p.Release(takes(time.Hour)(p.Context())), guard.Timeout)
		if time.Since(start) != time.Second {
			t.Errorf("the stall was noticed after %v", time.Since(start))
		}

		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		p = acquire(ctx, t, g)
		wantOutcome(t, p.Release(pausedFor(p, time.Hour)), guard.BudgetExhausted)
	})
}

func TestTheCallsContextBehavesLikeAnyOther(t *testing.T) {
	type key struct{}
	for name, c := range map[string]struct {
		end  func(p *guard.Permit, leave func())
		want error
	}{
		"deadline":      {func(*guard.Permit, func()) { time.Sleep(time.Second) }, context.DeadlineExceeded},
		"caller leaves": {func(_ *guard.Permit, leave func()) { leave() }, context.Canceled},
		"release":       {func(p *guard.Permit, _ func()) { _ = p.Release(nil) }, context.Canceled},
	} {
		for _, watched := range []bool{false, true} {
			virtual(t, name, func(t *testing.T) {
				parent, leave := context.WithCancel(context.WithValue(t.Context(), key{}, "value"))
				defer leave()
				p := acquire(parent, t, newGuard(t, guard.Config{}))
				ctx := p.Context()
				if watched {
					child, cancel := context.WithCancel(ctx)
					defer cancel()
					ctx = child
				}
				if ctx.Err() != nil || ctx.Value(key{}) != "value" {
					t.Fatalf("at the start: %v, %v", ctx.Err(), ctx.Value(key{}))
				}
				c.end(p, leave)
				synctest.Wait()
				before := ctx.Err()
				<-ctx.Done()
				if !errors.Is(before, c.want) || !errors.Is(ctx.Err(), c.want) || !errors.Is(context.Cause(ctx), c.want) {
					t.Errorf("watched %v: %v, then %v, cause %v", watched, before, ctx.Err(), context.Cause(ctx))
				}
			})
		}
	}
}

func TestChildContextsNeedNoGoroutine(t *testing.T) {
	p := acquire(t.Context(), t, newGuard(t, guard.Config{Timeout: time.Hour}))
	defer p.Release(nil) //nolint:errcheck // nil in, nil out
	before := runtime.NumGoroutine()
	for range 100 {
		_, cancel := context.WithCancel(p.Context())
		t.Cleanup(cancel)
	}
	if more := runtime.NumGoroutine() - before; more > 10 {
		t.Errorf("%d more goroutines", more)
	}
}

func TestMarksOfOneCallDoNotReachCallsInsideIt(t *testing.T) {
	ctx := guard.WithOptions(t.Context(), guard.Options{Class: guard.Batch, Idempotent: true, Timeout: time.Hour, Timing: new(guard.Timing)})
	got, err := guard.Call(ctx, newGuard(t, guard.Config{}), func(ctx context.Context) (guard.Options, error) { return guard.OptionsOf(ctx), nil })
	if err != nil || got != (guard.Options{Class: guard.Batch}) {
		t.Errorf("got %+v, %v", got, err)
	}
}
