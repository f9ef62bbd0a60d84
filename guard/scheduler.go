package guard

import (
	"cmp"
	"slices"
	"time"
)

// scheduler decides which class gets a slot. After each of its methods, no
// class that has a waiter may take one. The owner locks around it.
type scheduler struct {
	classes       []*class // highest priority first
	online, batch *class
	reserveBasis  int // the limit at which reserves are as configured

	limit    int
	inFlight int
	queued   int
	granted  uint64
}

type class struct {
	name   string
	config Class

	reserve  int // scaled to the limit
	inFlight int
	owed     float64 // grants that MinShare has earned and not yet had

	queue   list[waiter]
	backlog backlog

	granted, refused uint64
	longestWait      recentMax
}

type waiter struct {
	since   time.Duration
	woken   chan struct{}
	left    bool // it is out of the queue
	granted bool
}

func newScheduler(config GateConfig) scheduler {
	s := scheduler{reserveBasis: config.MaxInFlight}
	for name, classConfig := range config.Classes {
		s.classes = append(s.classes, &class{name: name, config: classConfig})
	}
	slices.SortFunc(s.classes, func(a, b *class) int {
		return cmp.Or(cmp.Compare(b.config.Priority, a.config.Priority), cmp.Compare(a.name, b.name))
	})
	s.batch = s.class(Batch)
	s.online = s.class(Online)
	s.setLimit(config.MaxInFlight)
	return s
}

// class needs no lock: the set of classes never changes.
func (s *scheduler) class(name string) *class {
	if name == "" {
		return s.online
	}
	for _, c := range s.classes {
		if c.name == name {
			return c
		}
	}
	return s.batch
}

func (s *scheduler) setLimit(limit int) {
	if limit == s.limit {
		return
	}
	s.limit = limit
	// One slot stays unreserved, so that no class is shut out for good.
	reservable := max(limit-1, 0)
	for _, c := range s.classes {
		c.reserve = min((max(c.config.Reserve, 0)*limit+s.reserveBasis-1)/s.reserveBasis, reservable)
		reservable -= c.reserve
	}
	s.dispatch()
}

// headroom is the part of the class's idle reserve that is not lent.
func (c *class) headroom() int {
	return max(0, min(c.reserve-c.inFlight, c.maxHeadroom()))
}

func (c *class) maxHeadroom() int { return min(c.reserve, max(1, c.reserve/4)) }

func (s *scheduler) mayTake(c *class) bool {
	free := s.limit - s.inFlight
	if c.inFlight >= c.reserve {
		for _, other := range s.classes {
			free -= other.headroom()
		}
	}
	return free > 0
}

func (s *scheduler) take(c *class) {
	if s.queued > 0 {
		for _, other := range s.classes {
			if other.queue.len > 0 {
				// Capped, so that a class held back by reserves cannot save up a flood.
				other.owed = min(other.owed+other.config.MinShare, 2)
			}
		}
	}
	c.owed = max(c.owed-1, 0)
	c.inFlight++
	c.granted++
	c.backlog.served++
	s.inFlight++
	s.granted++
}

func (s *scheduler) release(c *class) {
	c.inFlight--
	s.inFlight--
	s.dispatch()
}

func (s *scheduler) dispatch() {
	for s.queued > 0 {
		c := s.next()
		if c == nil {
			return
		}
		w := c.queue.oldest
		if c.backlog.standing {
			w = c.queue.newest
		}
		s.take(c)
		w.value.granted = true
		s.wake(c, w)
	}
}

// next returns the class to serve: one below its reserve, else one that is owed
// its share, else the highest priority.
func (s *scheduler) next() *class {
	var owed, highest *class
	for _, c := range s.classes {
		if c.queue.len == 0 || !s.mayTake(c) {
			continue
		}
		if c.inFlight < c.reserve {
			return c
		}
		// The share of the grant being made counts, or the class would fall short of it.
		if c.owed+c.config.MinShare >= 1 && (owed == nil || c.owed > owed.owed) {
			owed = c
		}
		if highest == nil {
			highest = c
		}
	}
	return cmp.Or(owed, highest)
}

func (s *scheduler) enqueue(c *class, now time.Duration) *node[waiter] {
	w := &node[waiter]{value: waiter{since: now, woken: make(chan struct{})}}
	c.queue.push(w)
	s.queued++
	return w
}

func (s *scheduler) dequeue(c *class, w *node[waiter]) {
	c.queue.remove(w)
	s.queued--
	w.value.left = true
}

func (s *scheduler) wake(c *class, w *node[waiter]) {
	s.dequeue(c, w)
	close(w.value.woken)
}
