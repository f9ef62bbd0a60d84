package outbox

import "time"

// What a queue may hold claimed and not yet started. Claiming ahead lets one
// transaction serve many short jobs.
const (
	maxReadyJobs  = 256
	maxReadyBytes = 4 << 20
	// A job that has not started by then goes back, for a node that is less busy.
	maxReadyTime = time.Second
)

// queue is this node's share of one lane to one source.
type queue struct {
	queueKey
	target *target

	ready      []*job
	readyBytes int
	running    int

	behind   bool // SQL may hold deliveries that are due
	claiming bool
	// Attempts that ended in this poll interval and in the one before.
	ended, endedBefore int
}

// target is what the lanes of one source share.
type target struct {
	queues      []*queue
	pausedUntil time.Time // after its guard refused an attempt
}

// room is how much more a queue can take.
type room struct{ jobs, bytes int }

func (r room) any() bool { return r.jobs > 0 && r.bytes > 0 }

// take reports whether there was room for a body. The last one may overshoot,
// so none is too large to be taken.
func (r *room) take(size int) bool {
	if !r.any() {
		return false
	}
	r.jobs, r.bytes = r.jobs-1, r.bytes-size
	return true
}

// roomAt returns the free slots, plus as many jobs as lately ended within a
// poll interval. So slow jobs are never claimed ahead and kept from other nodes.
func (q *queue) roomAt(limit int) room {
	if limit == 0 {
		return room{}
	}
	ahead := min(max(q.ended, q.endedBefore), maxReadyJobs)
	return room{jobs: limit + ahead - q.running - len(q.ready), bytes: maxReadyBytes - q.readyBytes}
}

func (q *queue) push(j *job) {
	q.ready = append(q.ready, j)
	q.readyBytes += len(j.body)
}

func (q *queue) pop() *job {
	j := q.ready[0]
	q.ready[0], q.ready = nil, q.ready[1:]
	q.readyBytes -= len(j.body)
	return j
}

// laneSlots divides the slots that deliveries have at a source. Every lane but
// light gets at most an equal part, and light what they are not using, so light
// always has some and nobody waits in the guard for long.
func laneSlots(lane string, slots, lanes, usedByOthers int) int {
	if lane == Light {
		return max(1, slots-usedByOthers)
	}
	return max(1, slots/lanes)
}
