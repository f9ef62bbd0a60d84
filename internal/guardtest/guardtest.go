// Package guardtest helps the tests that put a guard in front of a real server.
package guardtest

import (
	"cmp"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/testbed"
)

// New returns a guard. Its timeout is generous unless config sets one.
func New(t testing.TB, config guard.Config) *guard.Guard {
	t.Helper()
	config.Timeout = cmp.Or(config.Timeout, time.Minute)
	g, err := guard.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// NewGate returns a gate with so many slots.
func NewGate(t testing.TB, slots int) *guard.Gate {
	t.Helper()
	gate, err := guard.NewGate(guard.GateConfig{MaxInFlight: slots})
	if err != nil {
		t.Fatal(err)
	}
	return gate
}

// WantOutcome checks err's outcome.
func WantOutcome(t testing.TB, err error, want guard.Outcome) {
	t.Helper()
	if got := guard.OutcomeOf(err); got != want {
		t.Errorf("outcome = %v (%v), want %v", got, err, want)
	}
}

// WantSlotsBack waits until g has no call in flight. That must come well before
// the timeout of [New], which would bring it about anyway.
func WantSlotsBack(t testing.TB, g *guard.Guard) {
	t.Helper()
	testbed.Within(t, 30*time.Second, "slots come back", func() bool { return g.Stats().InFlight == 0 })
}
