package gateway

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/guard"
)

const (
	// leastCrowd is how many requests a route may always have under way.
	leastCrowd = 32
	// answersPerRefusal is the balance at which a crowd's limit holds steady.
	answersPerRefusal = 10
	// crowdMemory is how long the limit outlasts a source's last refusal.
	crowdMemory = time.Second
)

// crowd limits a route's requests while a source that they all need has no
// slots. A request that fans out and then finds one part refused has cost nearly
// as much as an answer, and has taken slots from requests that could have been
// whole. So the excess gets that part's failure without starting any call.
type crowd struct {
	size    atomic.Int64
	limited atomic.Bool

	mu      sync.Mutex
	limit   float64
	refusal *partFailure // the source's last
	since   time.Time
}

// enter returns nil if the request may fan out. It then has to leave.
func (c *crowd) enter(now time.Time) *partFailure {
	size := c.size.Add(1)
	if !c.limited.Load() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.since) > crowdMemory {
		c.limited.Store(false)
	} else if float64(size) > c.limit {
		c.size.Add(-1)
		return c.refusal
	}
	return nil
}

// leave takes the request's failure, if it had one.
func (c *crowd) leave(failure *partFailure) {
	size := float64(c.size.Add(-1))
	refused := failure != nil && failure.unavoidable && errors.Is(failure, guard.ErrNoSlot)
	if !refused && (failure != nil || !c.limited.Load()) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !refused {
		c.limit += 1.0 / answersPerRefusal
		return
	}
	if c.limited.Swap(true) {
		size = min(size, c.limit-1)
	}
	c.limit, c.refusal, c.since = max(size, leastCrowd), failure, time.Now()
}
