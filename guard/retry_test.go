package guard_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
)

// attemptsOf makes one call whose attempts all fail, and returns when each began.
func attemptsOf(ctx context.Context, g *guard.Guard, failure error) (starts []time.Duration, err error) {
	start := time.Now()
	err = g.Do(ctx, func(context.Context) error {
		starts = append(starts, time.Since(start))
		return failure
	})
	return starts, err
}

func TestWhatIsRetried(t *testing.T) {
	for name, c := range map[string]struct {
		failure    error
		idempotent bool
		left       time.Duration
		want       int
	}{
		"not marked safe":             {errBroken, false, time.Minute, 1},
		"marked safe":                 {errBroken, true, time.Minute, 3},
		"an answer":                   {guard.Decline(errBroken), true, time.Minute, 1},
		"our own fault":               {guard.Fail(guard.Invalid, errBroken), true, time.Minute, 1},
		"a rolled-back deadlock":      {guard.Retryable(guard.Decline(errBroken)), false, time.Minute, 3},
		"no room for pause + minimum": {errBroken, true, 29 * ms, 1},
		"Retry-After that fits twice": {guard.Busy(errBroken, 2*time.Second), true, time.Minute, 3},
		"Retry-After that fits once":  {guard.Busy(errBroken, 2*time.Second), true, 3 * time.Second, 2},
		"Retry-After past the budget": {guard.Busy(errBroken, 2*time.Second), true, time.Second, 1},
	} {
		virtual(t, name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(guard.WithOptions(t.Context(), guard.Options{Idempotent: c.idempotent}), c.left)
			defer cancel()
			start := time.Now()
			starts, err := attemptsOf(ctx, newGuard(t, guard.Config{}), c.failure)
			if len(starts) != c.want || !errors.Is(err, errBroken) || time.Since(start) != starts[len(starts)-1] {
				t.Fatalf("attempts at %v, then %v at %v", starts, err, time.Since(start))
			}
			if len(starts) > 1 && starts[1] < retryAfter(c.failure) {
				t.Errorf("retried after %v", starts[1])
			}
		})
	}
}

func TestWithNoDeadlineALongRetryAfterIsReturnedNotWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		starts, err := attemptsOf(guard.Idempotent(t.Context()), newGuard(t, guard.Config{}), guard.Busy(errBroken, time.Hour))
		if len(starts) != 1 || retryAfter(err) != time.Hour {
			t.Errorf("attempts at %v, retry after %v", starts, retryAfter(err))
		}
	})
}

func TestBackoffDoublesWithJitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pauses := map[time.Duration]bool{}
		for range 50 {
			starts, _ := attemptsOf(guard.Idempotent(t.Context()), newGuard(t, guard.Config{}), errBroken)
			if first, second := starts[1], starts[2]-starts[1]; first < 10*ms || first > 30*ms || second < 20*ms || second > 60*ms {
				t.Fatalf("attempts at %v", starts)
			}
			pauses[starts[1]] = true
		}
		if len(pauses) < 40 {
			t.Errorf("only %d different pauses", len(pauses))
		}
	})
}

func TestRetriesShareOneDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{Timeout: 100 * ms, Retry: guard.RetryConfig{Attempts: 10}})
		var timing guard.Timing
		start := time.Now()
		wantOutcome(t, within(guard.WithTiming(guard.Idempotent(t.Context()), &timing), 200*ms, g, takes(time.Hour)), guard.Timeout)
		if timing.Attempts() != 2 || g.Stats().Outcomes[guard.Timeout] != 1 || time.Since(start) != 195*ms {
			t.Errorf("%d attempts in %v", timing.Attempts(), time.Since(start))
		}
	})
}

func TestAnOutageAddsAtMostATenth(t *testing.T) {
	for name, failEvery := range map[string]int{"total": 1, "half": 2} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{Breaker: guard.BreakerConfig{Disabled: true}})
			ctx := guard.Idempotent(t.Context())
			repeat(ctx, 10_000, g, returns(nil))
			attempts := 0
			for range 1000 {
				before := attempts
				err := g.Do(ctx, func(context.Context) error {
					if attempts++; attempts%failEvery == 0 {
						return errBroken
					}
					return nil
				})
				if attempts == before || err != nil && !errors.Is(err, errBroken) {
					t.Fatalf("a spent retry budget refused more than the retry: %v", err)
				}
			}
			if stats := g.Stats(); attempts > 1100 || attempts < 1010 || int(stats.Retries) != attempts-1000 || stats.RetriesDenied == 0 {
				t.Errorf("%d attempts; %d retries, %d denied", attempts, stats.Retries, stats.RetriesDenied)
			}
		})
	}
}

func TestBackingOffHoldsNoSlotAndEndsWithTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		ctx, leave := context.WithCancel(guard.Idempotent(t.Context()))
		inFlight := make(chan int, 1)
		time.AfterFunc(5*ms, func() { inFlight <- g.Stats().InFlight; leave() })
		start := time.Now()
		wantOutcome(t, g.Do(ctx, returns(errBroken)), guard.Canceled)
		if held := <-inFlight; held != 0 || time.Since(start) != 5*ms {
			t.Errorf("%d slots held; returned after %v", held, time.Since(start))
		}
	})
}

func TestARefusedRetryReturnsTheFailureBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		time.AfterFunc(ms, func() { g.ForceBreaker(guard.ForcedOpen) })
		starts, err := attemptsOf(guard.Idempotent(t.Context()), g, errBroken)
		if len(starts) != 1 || !errors.Is(err, errBroken) {
			t.Errorf("attempts at %v, then %v", starts, err)
		}
	})
}

func TestTheLastFailedAttemptStaysHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		p, err := g.Acquire(guard.Idempotent(t.Context()))
		for err == nil && p.ShouldRetry(errBroken) {
			p, err = p.Retry()
		}
		if err != nil || p.Attempt() != 3 || p.Context().Err() != nil || g.Stats().InFlight != 1 {
			t.Fatalf("%v; %+v", err, g.Stats())
		}
		wantOutcome(t, p.Release(errBroken), guard.DependencyFailed)
	})
}
