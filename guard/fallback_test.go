package guard_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
)

func TestAFallbackGoesFromStaleToDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t, guard.Config{})
		fallback := guard.Fallback[string, string]{
			Stale: guard.NewStale[string, string](10, nil), MaxAge: time.Minute,
			Default: func(string) string { return "popular" }, Switch: new(guard.Switch),
		}
		expect := func(user string, failure error, value string, from guard.Origin, why guard.Outcome) {
			t.Helper()
			got, err := fallback.Call(t.Context(), g, user, func(context.Context) (string, error) { return "for " + user, failure })
			if (err != nil) != (value == "") {
				t.Fatalf("got %+v, %v", got, err)
			}
			if err == nil {
				err = got.Cause
			}
			if got.Value != value || got.From != from || guard.OutcomeOf(err) != why {
				t.Fatalf("got %+v, %v", got, err)
			}
		}
		expect("ann", nil, "for ann", guard.FromDependency, guard.OK)
		expect("bob", errBroken, "popular", guard.FromDefault, guard.DependencyFailed)
		expect("ann", context.Canceled, "", guard.FromDependency, guard.Canceled)
		expect("ann", errBroken, "for ann", guard.FromStale, guard.DependencyFailed)

		fallback.Switch.Set(false)
		expect("ann", nil, "for ann", guard.FromStale, guard.SwitchedOff)
		time.Sleep(61 * time.Second)
		expect("ann", nil, "popular", guard.FromDefault, guard.SwitchedOff)
		fallback.Switch.Set(true)

		// A "no" is passed on, and what it withdrew is never served again.
		expect("ann", nil, "for ann", guard.FromDependency, guard.OK)
		expect("ann", guard.Decline(errBroken), "", guard.FromDependency, guard.Declined)
		fallback.Default = nil
		expect("ann", errBroken, "", guard.FromDependency, guard.DependencyFailed)
	})
}

func TestAStaleStoreStaysWithinItsCapacity(t *testing.T) {
	stale := guard.NewStale(10, func(_ int, value string) int { return len(value) })
	has := func(key int) bool { _, _, ok := stale.Get(key, time.Hour); return ok }
	stale.Put(1, "aaaa")
	stale.Put(2, "b")
	stale.Put(2, "bbbb")
	has(1)
	stale.Put(3, "cccc")
	if !has(1) || has(2) || !has(3) {
		t.Errorf("it did not drop the least recently used: %+v", stale.Stats())
	}
	stale.Put(1, "far too large to keep")
	if has(1) || stale.Stats() != (guard.StaleStats{Entries: 1, Size: 4, Evicted: 2}) {
		t.Errorf("after a value that is too large: %+v", stale.Stats())
	}
}
