package guard_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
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

// virtual runs a subtest in virtual time.
func virtual(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { f(i) })
	}
	wg.Wait()
}

// repeat makes n calls, one after another.
func repeat(ctx context.Context, n int, g *guard.Guard, fn func(context.Context) error) {
	for range n {
		_ = g.Do(ctx, fn)
	}
}

// gauge is the dependency's own count of running calls.
type gauge struct {
	mu        sync.Mutex
	now, peak int
}

func (g *gauge) enter() (leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now++
	g.peak = max(g.peak, g.now)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.now--
	}
}

func newGate(t testing.TB, config guard.GateConfig) *guard.Gate {
	t.Helper()
	gate, err := guard.NewGate(config)
	if err != nil {
		t.Fatal(err)
	}
	return gate
}

func wantIdle(t testing.TB, g *guard.Guard) {
	t.Helper()
	if stats := g.Stats(); stats.InFlight != 0 || stats.Queued != 0 {
		t.Fatalf("%d still in flight and %d queued", stats.InFlight, stats.Queued)
	}
}

func retryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*guard.Error](err); ok {
		return e.RetryAfter
	}
	return 0
}
