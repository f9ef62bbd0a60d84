package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
)

// The bounds on a pause after the guard's refusal, whatever it says: a switch
// that is off for an hour may be turned on at any moment.
const (
	shortestRefusalPause = 50 * time.Millisecond
	longestRefusalPause  = time.Second
)

// dispatcher decides which claimed deliveries run, and when to claim more. It
// has no goroutine of its own: whatever changes a queue then calls kickLocked.
type dispatcher struct {
	s    *Service
	work context.Context // of claims and attempts
	cut  context.CancelFunc
	busy sync.WaitGroup

	mu             sync.Mutex
	opened, closed bool
	queues         map[queueKey]*queue
	targets        map[string]*target
}

func newDispatcher(s *Service) *dispatcher {
	d := &dispatcher{s: s, queues: map[queueKey]*queue{}, targets: map[string]*target{}}
	d.work, d.cut = context.WithCancel(context.Background())
	return d
}

func (d *dispatcher) open() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opened = true
}

// close waits for the attempts under way, and returns how many it had to cut.
func (d *dispatcher) close(ctx context.Context) (cut int) {
	d.mu.Lock()
	d.closed = true
	for _, q := range d.queues {
		d.kickLocked(q)
	}
	d.mu.Unlock()

	counted := make(chan int, 1)
	stop := context.AfterFunc(ctx, func() {
		counted <- d.running()
		d.cut()
	})
	d.busy.Wait()
	if stop() {
		return 0
	}
	return <-counted
}

func (d *dispatcher) running() (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.queues {
		n += q.running
	}
	return n
}

func (d *dispatcher) queueLocked(key queueKey) *queue {
	q := d.queues[key]
	if q == nil {
		if d.targets[key.source] == nil {
			d.targets[key.source] = new(target)
		}
		q = &queue{queueKey: key, target: d.targets[key.source]}
		q.target.queues = append(q.target.queues, q)
		d.queues[key] = q
	}
	return q
}

// roomForNew is none while older deliveries are due, since those go first.
func (d *dispatcher) roomForNew(key queueKey) room {
	d.mu.Lock()
	defer d.mu.Unlock()
	q := d.queueLocked(key)
	if q.behind {
		return room{}
	}
	return q.roomAt(d.limitLocked(q))
}

// add hands over claimed jobs. more says that SQL holds others that are due.
func (d *dispatcher) add(key queueKey, jobs []*job, more bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.addLocked(d.queueLocked(key), jobs, more)
}

func (d *dispatcher) addLocked(q *queue, jobs []*job, more bool) {
	now := time.Now()
	for _, j := range jobs {
		j.readyAt = now
		q.push(j)
	}
	q.behind = q.behind || more
	d.kickLocked(q)
}

// tick takes in a survey, and notices whatever changes with time alone.
func (d *dispatcher) tick(depths []depth) {
	now := time.Now().UnixMilli()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, depth := range depths {
		if depth.nextDue != 0 && depth.nextDue <= now {
			d.queueLocked(depth.queueKey).behind = true
		}
	}
	for _, q := range d.queues {
		q.ended, q.endedBefore = 0, q.ended
		d.kickLocked(q)
	}
}

// limitLocked returns how many attempts q may have running now.
func (d *dispatcher) limitLocked(q *queue) int {
	if !d.opened || d.closed || time.Now().Before(q.target.pausedUntil) || d.s.recorder.full() {
		return 0
	}
	src, ok := d.s.sources.Acquire(q.source)
	if !ok {
		return 0 // a reload may bring it back
	}
	defer src.Release()
	if src.HTTP == nil {
		return 0
	}
	// The guard lends batch nearly all idle slots, and cannot take them back
	// from slow deliveries when online calls return.
	share := int(float64(src.Guard.Limit()) * d.s.config.limits(q.source).SlotShare)
	slots := min(src.Guard.ClassLimit(guard.Batch), max(share, len(builtInLanes)))
	usedByOthers := -q.running
	for _, other := range q.target.queues {
		usedByOthers += other.running
	}
	return min(d.s.config.lane(q.lane).Concurrency, laneSlots(q.lane, slots, len(d.s.laneNames), usedByOthers))
}

func (d *dispatcher) kickLocked(q *queue) { d.kickAtLocked(q, d.limitLocked(q)) }

// kickAtLocked starts what may run, and a claim if one is called for.
func (d *dispatcher) kickAtLocked(q *queue, limit int) {
	for j := d.nextLocked(q, limit); j != nil; j = d.nextLocked(q, limit) {
		d.busy.Go(func() { d.run(q, j) })
	}
	// Waiting until half the room is free makes each claim worth its commit.
	if room := q.roomAt(limit); q.behind && !q.claiming && room.any() && room.jobs >= len(q.ready) {
		q.behind, q.claiming = false, true
		d.busy.Go(func() { d.refill(q, room) })
	}
}

// nextLocked returns a job that now counts as running, or nil. It gives back
// those that cannot start soon.
func (d *dispatcher) nextLocked(q *queue, limit int) *job {
	for len(q.ready) > 0 {
		first := q.ready[0]
		switch {
		case limit == 0 || time.Since(first.readyAt) > maxReadyTime || time.Until(first.lease.end) < d.s.config.Lease/2:
			d.s.recorder.add(givenBack(q.pop()))
		case q.running < limit:
			q.running++
			return q.pop()
		default:
			return nil
		}
	}
	return nil
}

func (d *dispatcher) refill(q *queue, room room) {
	jobs, more, err := d.s.claim(d.work, q.queueKey, room)
	if err != nil {
		d.s.warn("claiming deliveries", err) // the next tick finds them again
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	q.claiming = false
	d.addLocked(q, jobs, more)
}

// run attempts j, and then the queue's next job for as long as one may start.
func (d *dispatcher) run(q *queue, j *job) {
	for j != nil {
		result, pause := d.s.attempt(d.work, j)
		d.s.recorder.add(result)

		d.mu.Lock()
		q.running--
		if pause > 0 {
			q.target.pausedUntil = time.Now().Add(pause)
		} else {
			q.ended++
		}
		limit := d.limitLocked(q)
		j = d.nextLocked(q, limit)
		d.kickAtLocked(q, limit)
		d.mu.Unlock()
	}
}
