package guard_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
)

// fill takes every slot that the class can get.
func fill(t *testing.T, gate *guard.Gate, class string) (slots []*guard.Slot) {
	for {
		slot, err := gate.EnterClass(t.Context(), class)
		if err != nil {
			return slots
		}
		slots = append(slots, slot)
	}
}

// queue has a request of each class wait, in turn, and reports those let in.
func queue(t *testing.T, gate *guard.Gate, classes ...string) <-chan string {
	entered := make(chan string, len(classes))
	for _, class := range classes {
		go func() {
			if _, err := gate.EnterClass(t.Context(), class); err == nil {
				entered <- class
			}
		}()
		synctest.Wait()
	}
	return entered
}

func TestTheDoorRefusesAsOverloadedAfterItsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, guard.GateConfig{MaxInFlight: 2})
		slots := fill(t, gate, guard.Online)
		start := time.Now()
		_, err := gate.Enter(t.Context())
		wantOutcome(t, err, guard.Overloaded)
		if time.Since(start) != 20*ms || len(slots) != 2 {
			t.Errorf("%d slots; refused after %v", len(slots), time.Since(start))
		}
		slots[0].Release()
		slots[0].Release()
		if again := fill(t, gate, guard.Online); len(again) != 1 {
			t.Errorf("one slot, released twice, became %d", len(again))
		}
	})
}

func TestRetryAfterGrowsWithOverload(t *testing.T) {
	advice := func(load int) (least, most time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			gate := newGate(t, guard.GateConfig{MaxInFlight: 1})
			var mu sync.Mutex
			least = time.Hour
			start := time.Now()
			offer(10*ms/time.Duration(load), 4*time.Second, func() {
				slot, err := gate.Enter(t.Context())
				if err == nil {
					time.AfterFunc(10*ms, slot.Release)
				} else if time.Since(start) > 3*time.Second {
					mu.Lock()
					defer mu.Unlock()
					least, most = min(least, retryAfter(err)), max(most, retryAfter(err))
				}
			})
		})
		return least, most
	}
	for _, load := range []int{2, 8, 20} {
		top := time.Duration(min(load, 10)) * time.Second
		if least, most := advice(load); least < top*45/100 || least > top*7/10 || most < top*8/10 || most > top*11/10 {
			t.Errorf("at %d times capacity: between %v and %v", load, least, most)
		}
	}
}

func TestIdleSlotsAreLentExceptForHeadroom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, guard.GateConfig{MaxInFlight: 20, Classes: map[string]guard.Class{guard.Online: {Reserve: 8}}})
		if batch, online := len(fill(t, gate, guard.Batch)), len(fill(t, gate, guard.Online)); batch != 18 || online != 2 {
			t.Errorf("batch took %d, and then online %d", batch, online)
		}
	})
}

func TestByDefaultBatchNeverHoldsEverySlot(t *testing.T) {
	for slots, want := range map[int]int{1: 1, 2: 1, 20: 19, 64: 62} {
		synctest.Test(t, func(t *testing.T) {
			got := len(fill(t, newGate(t, guard.GateConfig{MaxInFlight: slots}), guard.Batch))
			if told := newGuard(t, guard.Config{MaxInFlight: slots}).ClassLimit(guard.Batch); got != want || told != want {
				t.Errorf("of %d, batch took %d; ClassLimit says %d", slots, got, told)
			}
		})
	}
}

func TestAReturnedSlotGoesToAReserveAndThenByPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, guard.GateConfig{MaxInFlight: 8, Classes: map[string]guard.Class{"export": {Reserve: 2, Priority: 1}}})
		slots := fill(t, gate, guard.Online)
		fill(t, gate, "export")
		entered := queue(t, gate, guard.Batch, guard.Online, "export", "export")
		for i, want := range []string{"export", guard.Online, guard.Batch, "export"} {
			slots[i].Release()
			if got := <-entered; got != want {
				t.Errorf("slot %d went to %s, want %s", i, got, want)
			}
		}
	})
}

func TestReservesScaleWithTheLimit(t *testing.T) {
	g := newGuard(t, guard.Config{MaxInFlight: 40, Classes: map[string]guard.Class{guard.Online: {Reserve: 20}}})
	for limit, want := range map[int]int{40: 20, 10: 5, 2: 1, 1: 0, 0: 0} {
		g.SetQuota(limit)
		if got := g.Stats().Classes[0]; got.Name != guard.Online || got.Reserve != want {
			t.Errorf("at a limit of %d: %+v", limit, got)
		}
	}
}

func TestBatchKeepsItsShareOfGrants(t *testing.T) {
	for name, online := range map[string]guard.Class{"default": {}, "nearly all reserved": {Reserve: 9}} {
		virtual(t, name, func(t *testing.T) {
			g := newGuard(t, guard.Config{MaxInFlight: 10, Classes: map[string]guard.Class{guard.Online: online}})
			var turn atomic.Int64
			offer(200*time.Microsecond, 4*time.Second, func() {
				_ = g.Do(guard.WithClass(t.Context(), []string{guard.Online, guard.Batch}[turn.Add(1)%2]), takes(10*ms))
			})
			classes := g.Stats().Classes
			if share := float64(classes[1].Granted) / float64(classes[0].Granted+classes[1].Granted); share < 0.05 || share > 0.07 {
				t.Errorf("batch got %.4f of the grants", share)
			}
		})
	}
}

func TestABurstIsServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, next := newGuard(t, guard.Config{MaxInFlight: 1}), 0
		together(90, func(i int) {
			time.Sleep(time.Duration(i) * time.Microsecond)
			err := g.Do(t.Context(), func(ctx context.Context) error {
				if i != next {
					t.Errorf("call %d ran in place of %d", i, next)
				}
				next++
				return takes(ms)(ctx)
			})
			if err != nil {
				t.Error(err)
			}
		})
	})
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, guard.GateConfig{MaxInFlight: 1, MaxQueue: 2})
		fill(t, gate, guard.Online)
		queue(t, gate, guard.Batch, guard.Batch, guard.Online)
		start := time.Now()
		_, err := gate.EnterClass(t.Context(), guard.Batch)
		if stats := gate.Stats(); err == nil || time.Since(start) != 0 || stats.Queued != 3 {
			t.Errorf("got %v after %v, with %d queued", err, time.Since(start), stats.Queued)
		}
	})
}

func TestResizingTakesEffectWithoutPreempting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, guard.GateConfig{MaxInFlight: 2})
		slots := fill(t, gate, guard.Online)
		entered := queue(t, gate, guard.Online, guard.Online)
		gate.SetMaxInFlight(3)
		<-entered
		gate.SetMaxInFlight(2)
		slots[0].Release()
		if stats := gate.Stats(); stats.InFlight != 2 || stats.Queued != 1 {
			t.Errorf("%+v", stats)
		}
		slots[1].Release()
		<-entered
	})
}

func TestCallersThatAllFitAreServedInTurnAgainAfterAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := newGuard(t, guard.Config{MaxInFlight: 10}), time.Now()
		time.AfterFunc(500*ms, func() { g.SetQuota(0) })
		time.AfterFunc(800*ms, func() { g.SetQuota(guard.NoQuota) })
		var mu sync.Mutex
		var lastRefusal time.Duration
		together(200, func(int) {
			for time.Since(start) < 4*time.Second {
				if g.Do(t.Context(), takes(2*ms)) != nil {
					mu.Lock()
					lastRefusal = time.Since(start)
					mu.Unlock()
					time.Sleep(ms)
				}
			}
		})
		if lastRefusal < 500*ms || lastRefusal > 2100*ms {
			t.Errorf("the last refusal came at %v", lastRefusal)
		}
	})
}
