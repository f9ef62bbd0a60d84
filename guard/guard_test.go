package guard_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
)

func TestAnOutageIsSurvived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ctx := newGuard(t, guard.Config{MaxInFlight: 1, Timeout: 80 * ms}), t.Context()
		wantOutcome(t, g.Do(ctx, takes(10*ms)), guard.OK)
		wantOutcome(t, g.Do(ctx, takes(time.Hour)), guard.Timeout)
		wantOutcome(t, within(ctx, 10*ms, g, takes(ms)), guard.BudgetExhausted)
		p := acquire(ctx, t, g)
		wantOutcome(t, g.Do(ctx, takes(ms)), guard.DependencyBusy)
		wantOutcome(t, p.Release(guard.Decline(errBroken)), guard.Declined)
		for range 50 {
			_ = g.Do(guard.Idempotent(ctx), returns(errBroken))
		}
		wantOutcome(t, g.Do(ctx, takes(ms)), guard.DependencyUnavailable)
		time.Sleep(time.Second)
		for range 100 {
			wantOutcome(t, g.Do(ctx, takes(10*ms)), guard.OK)
		}
		wantBreaker(t, g, guard.Closed)
	})
}
