package gateway

import (
	"errors"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
)

// fill lets requests in until one is refused, or most are in.
func fill(c *crowd, most int64, now time.Time) (size int64, refusal *partFailure) {
	for refusal == nil && c.size.Load() < most {
		refusal = c.enter(now)
	}
	return c.size.Load(), refusal
}

func TestARouteStopsFanningOutWhileANeededSourceHasNoSlots(t *testing.T) {
	var c crowd
	start := time.Now()
	noSlot := &partFailure{part: "a", err: guard.Fail(guard.DependencyBusy, guard.ErrNoSlot), unavoidable: true}
	if size, _ := fill(&c, 100, start); size != 100 {
		t.Fatalf("only %d got in before any source had refused", size)
	}
	for range 40 {
		c.leave(noSlot)
	}
	if size, refusal := fill(&c, 1000, start); size != 60 || refusal != noSlot {
		t.Errorf("after 40 refusals %d are in, and the next gets %v", size, refusal)
	}
	for range 55 {
		c.leave(nil)
	}
	if size, _ := fill(&c, 1000, start); size != 65 {
		t.Errorf("after 55 answers %d are in", size)
	}
	for range 65 {
		c.leave(noSlot)
	}
	if size, _ := fill(&c, 1000, start); size != leastCrowd {
		t.Errorf("with nothing but refusals %d are in", size)
	}
	if size, _ := fill(&c, 1000, time.Now().Add(2*crowdMemory)); size != 1000 {
		t.Errorf("well after the last refusal only %d are in", size)
	}
}

func TestOtherFailuresDoNotLimitARoute(t *testing.T) {
	for _, failure := range []*partFailure{
		{err: errors.New("broken"), unavoidable: true},
		{err: guard.Fail(guard.DependencyBusy, guard.ErrNoSlot)},
	} {
		var c crowd
		c.size.Store(100)
		c.leave(failure)
		if size, _ := fill(&c, 1000, time.Now()); size != 1000 {
			t.Errorf("after %v only %d are in", failure.err, size)
		}
	}
}
