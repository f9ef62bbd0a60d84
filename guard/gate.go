package guard

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// ErrNoSlot is the cause when a call found no slot within its wait.
var ErrNoSlot = errors.New("no slot came free in time")

const forever = time.Duration(math.MaxInt64)

// Gate admits requests at a server's own door: a fixed number at once, by
// class, after a short wait. A [Guard] has one inside.
type Gate struct {
	config    GateConfig
	epoch     time.Time // times are kept as durations since this
	observers observers

	mu sync.Mutex
	scheduler
	maxInFlight int
	pressure    pressure
	waits       recentHistogram
	wouldRefuse [NumOutcomes]uint64
}

// NewGate returns a gate, or the error of [GateConfig.Validate].
func NewGate(config GateConfig) (*Gate, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	g := new(Gate)
	g.setUp(config.WithDefaults())
	return g, nil
}

func (g *Gate) setUp(config GateConfig) {
	g.config, g.epoch = config, time.Now()
	g.scheduler, g.maxInFlight = newScheduler(config), config.MaxInFlight
}

func (g *Gate) now() time.Duration { return time.Since(g.epoch) }

// Name returns [GateConfig.Name].
func (g *Gate) Name() string { return g.config.Name }

// Slot is a place inside a [Gate].
type Slot struct {
	gate        *Gate
	class       *class
	start, wait time.Duration
	released    bool // under gate.mu
}

// Enter takes a slot for the class of ctx. With none in time it returns
// Overloaded, with a RetryAfter that grows with the overload. A context that
// is done is never admitted.
func (g *Gate) Enter(ctx context.Context) (*Slot, error) {
	return g.EnterClass(ctx, OptionsOf(ctx).Class)
}

// EnterClass is [Gate.Enter] for a class given by name.
func (g *Gate) EnterClass(ctx context.Context, class string) (*Slot, error) {
	slot := &Slot{gate: g, class: g.class(class), start: g.now()}
	refusal := contextError(ctx)
	if refusal == nil {
		refusal = g.enter(ctx, slot)
	}
	if refusal != nil {
		refusal.Dependency = g.config.Name
		g.observers.attempt(&Attempt{Class: slot.class.name, Number: 1, Outcome: refusal.Outcome, Wait: slot.wait})
		return nil, refusal
	}
	return slot, nil
}

func (g *Gate) enter(ctx context.Context, slot *Slot) *Error {
	arrived, wait := slot.start, g.waitFor(timeLeft(ctx))
	g.mu.Lock()
	defer g.mu.Unlock()
	var refusal *Error
	slot.start, refusal = g.admitLocked(ctx, slot.class, arrived, wait, Overloaded)
	slot.wait = slot.start - arrived
	return refusal
}

// Wait returns how long the request queued for the slot.
func (s *Slot) Wait() time.Duration { return s.wait }

// Release gives the slot back. Further calls do nothing.
func (s *Slot) Release() {
	g := s.gate
	now := g.now()
	g.mu.Lock()
	released := s.released
	if !released {
		s.released = true
		g.release(s.class)
	}
	g.mu.Unlock()
	if !released {
		g.observers.attempt(&Attempt{Class: s.class.name, Number: 1, Started: true, Wait: s.wait, Run: now - s.start})
	}
}

// SetMaxInFlight moves the ceiling, to no less than 1. Running requests go on;
// none is admitted until they are fewer than n.
func (g *Gate) SetMaxInFlight(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.maxInFlight = max(n, 1)
	g.setLimit(g.maxInFlight)
}

// Observe adds an observer, until stop is called.
func (g *Gate) Observe(observer Observer) (stop func()) { return g.observers.add(observer) }

func timeLeft(ctx context.Context) time.Duration {
	if deadline, ok := ctx.Deadline(); ok {
		return time.Until(deadline)
	}
	return forever
}

func contextError(ctx context.Context) *Error {
	if err := ctx.Err(); err != nil {
		return &Error{Outcome: OutcomeOf(err), Err: err}
	}
	return nil
}

// waitFor returns how long a call with so much time left may queue.
func (g *Gate) waitFor(left time.Duration) time.Duration {
	if share := float64(left) * g.config.WaitShare; share < float64(g.config.MaxWait) {
		return time.Duration(share)
	}
	return g.config.MaxWait
}

// admitLocked takes a slot, or refuses as full. It unlocks while it waits, and
// returns the time at which it stopped.
func (g *Gate) admitLocked(ctx context.Context, c *class, now, wait time.Duration, full Outcome) (time.Duration, *Error) {
	arrived := now
	switch {
	case g.mayTake(c):
		g.take(c)
	case g.config.ObserveOnly:
		g.wouldRefuse[full]++
		g.take(c)
	default:
		var granted bool
		now, granted = g.queueLocked(ctx, c, now, wait)
		c.longestWait.add(now-arrived, now)
		if refusal := contextError(ctx); refusal != nil {
			if granted {
				g.release(c)
			}
			return now, refusal
		}
		if !granted {
			c.refused++
			c.backlog.turnedAway++
			return now, &Error{Outcome: full, RetryAfter: g.pressure.refuse(g.granted, now), Err: ErrNoSlot}
		}
	}
	g.waits.add(now-arrived, now)
	return now, nil
}

func (g *Gate) queueLocked(ctx context.Context, c *class, now, wait time.Duration) (_ time.Duration, granted bool) {
	standing := c.backlog.review(c.queue.len, now, wait, g.config.MaxWait)
	if wait <= 0 || !standing && c.queue.len >= g.config.MaxQueue {
		return now, false
	}
	w := g.enqueue(c, now)
	for standing && c.queue.len > min(g.config.MaxQueue, max(minStandingQueue, g.limit)) {
		g.wake(c, c.queue.oldest)
	}
	g.mu.Unlock()

	timer := time.NewTimer(wait)
	select {
	case <-w.value.woken:
	case <-timer.C:
	case <-ctx.Done():
	}
	timer.Stop()

	// A grant may have raced the timer; under the lock there is one answer.
	g.mu.Lock()
	if !w.value.left {
		g.dequeue(c, w)
	}
	return g.now(), w.value.granted
}

// pressure tells refused callers when to come back.
type pressure struct {
	since         time.Duration
	grantedBefore uint64
	refused       uint64
	excess        float64 // refusals for each grant in the previous second
}

// refuse returns a pause of up to a second for each multiple of capacity on
// offer, ten at most. Jitter keeps the callers from returning together.
func (p *pressure) refuse(granted uint64, now time.Duration) time.Duration {
	if age := now - p.since; age >= time.Second {
		excess := float64(p.refused) / float64(granted-p.grantedBefore+1)
		if age >= 2*time.Second {
			excess = 0
		}
		*p = pressure{since: now, grantedBefore: granted, excess: min(excess, 9)}
	}
	p.refused++
	return time.Duration((1 + p.excess) * (1 - rand.Float64()/2) * float64(time.Second))
}
