package guardhttp

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// flood has clients refused again and again for a time, and returns how often.
func flood(clients int, length time.Duration) int {
	var refused atomic.Int64
	var asking sync.WaitGroup
	start := time.Now()
	for range clients {
		asking.Go(func() {
			for ; time.Since(start) < length; time.Sleep(time.Millisecond) {
				PaceRefusal(context.Background())
				refused.Add(1)
			}
		})
	}
	asking.Wait()
	return int(refused.Load())
}

func TestOnlyAFloodOfRefusalsIsPaced(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		if refused := flood(4, time.Second); refused != 4000 {
			t.Errorf("4 clients were refused %d times in place of every millisecond", refused)
		}
		if refused := flood(500, time.Second); refused < refusalsPerCore/2 || refused > 10*refusalsPerCore {
			t.Errorf("500 clients were refused %d times in a second", refused)
		}
	})
}

func TestARefusalIsNotHeldPastItsDeadlineOrASecond(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		heldFor := func(ahead int64, budget time.Duration) time.Duration {
			refusing.Add(unpacedRefusals + ahead - 1)
			defer refusing.Add(1 - unpacedRefusals - ahead)
			ctx, cancel := context.WithTimeout(t.Context(), budget)
			defer cancel()
			start := time.Now()
			PaceRefusal(ctx)
			return time.Since(start)
		}
		for _, c := range []struct {
			ahead        int64
			budget, want time.Duration
		}{
			{refusalsPerCore / 2, time.Minute, time.Second / 2},
			{refusalsPerCore / 2, 100 * time.Millisecond, 100 * time.Millisecond},
			{2 * refusalsPerCore, time.Minute, 0},
		} {
			if got := heldFor(c.ahead, c.budget); got != c.want {
				t.Errorf("behind %d with a budget of %v: held %v, want %v", c.ahead, c.budget, got, c.want)
			}
		}
	})
}
