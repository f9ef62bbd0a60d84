package guard_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
)

const ms = time.Millisecond

var errBroken = errors.New("broken")

func newGuard(t testing.TB, config guard.Config) *guard.Guard {
	t.Helper()
	g, err := guard.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// takes returns a call that answers after d, or stops when its context ends.
func takes(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func returns(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// within makes a call whose caller has so much time.
func within(ctx context.Context, budget time.Duration, g *guard.Guard, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	return g.Do(ctx, fn)
}

func wantOutcome(t testing.TB, err error, want guard.Outcome) {
	t.Helper()
	if got := guard.OutcomeOf(err); got != want {
		t.Fatalf("outcome %v (%v), want %v", got, err, want)
	}
}

func wantBreaker(t testing.TB, g *guard.Guard, want guard.BreakerState) {
	t.Helper()
	if got := g.Stats().Breaker; got != want {
		t.Fatalf("the breaker is %v, want %v", got, want)
	}
}

func acquire(ctx context.Context, t testing.TB, g *guard.Guard) *guard.Permit {
	t.Helper()
	p, err := g.Acquire(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return p
}
