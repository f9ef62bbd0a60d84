package guard

import "time"

// BreakerState is the state of a guard's breaker.
type BreakerState uint8

// The states, in the order that an outage goes through them.
const (
	Closed     BreakerState = iota // calls go through
	Open                           // calls are refused
	HalfOpen                       // one probe goes through
	Recovering                     // calls go through, more at each step
)

// String returns "closed", "open", "half_open" or "recovering".
func (s BreakerState) String() string {
	if s > Recovering {
		return "unknown"
	}
	return [...]string{"closed", "open", "half_open", "recovering"}[s]
}

// Force is an operator's hold on a breaker.
type Force uint8

// The arguments of [Guard.ForceBreaker].
const (
	NotForced Force = iota
	ForcedOpen
	ForcedClosed
)

// String returns "auto", "open" or "closed".
func (f Force) String() string {
	if f > ForcedClosed {
		return "unknown"
	}
	return [...]string{"auto", "open", "closed"}[f]
}

const (
	windowBuckets = 10
	recoverySteps = 4
)

// breaker is the state machine alone: its owner locks, and tells it the time.
type breaker struct {
	config BreakerConfig

	state       BreakerState
	force       Force
	generation  uint32        // results count only in the generation that admitted them
	since       time.Duration // when the state, the probe or the recovery step began
	changes     uint64
	unannounced []breakerChange

	window      [windowBuckets]tally
	current     int
	currentEnds time.Duration

	streak                   int // failures since the last success
	streakSince, lastFailure time.Duration
	lastSuccess              time.Duration
	jammedSince              time.Duration // the first call turned away since then

	probing    bool
	slowProbes int // probes in a row that timed out
	stepsLeft  int
}

type tally struct{ calls, failures int }

type breakerChange struct{ from, to BreakerState }

// ticket is the breaker's leave to make one attempt.
type ticket struct {
	generation    uint32
	issued, probe bool
}

func (b *breaker) honours(t ticket) bool { return t.issued && t.generation == b.generation }

// noticeSilence is for when calls are running. If all are stuck until their
// timeout, failures come too seldom to notice in time that DeadAfter has passed.
func (b *breaker) noticeSilence(now time.Duration) {
	if b.dead(now) && now-b.lastFailure < b.config.DeadAfter {
		b.moveTo(Open, now)
	}
}

// jammed is for when the gate has turned a call away. It reports whether a
// dependency that was busy has answered nothing for DeadAfter. One refusal is not
// enough: it may be our own process that stood still.
func (b *breaker) jammed(t ticket, now time.Duration) bool {
	if !b.judging(t) || b.state != Closed {
		return false
	}
	if b.jammedSince <= b.lastSuccess {
		b.jammedSince = now
	}
	if now-b.lastSuccess < b.config.DeadAfter || now-b.jammedSince < b.config.DeadAfter/4 {
		return false
	}
	b.bucket(now)
	return b.total().calls >= b.config.MinCalls
}

// allow returns a ticket, or how long it will be until the next probe.
func (b *breaker) allow(now, timeout time.Duration) (t ticket, retryAfter time.Duration) {
	switch b.state {
	case Open:
		if b.force == ForcedOpen {
			return ticket{}, b.config.ProbeInterval
		}
		if wait := b.config.ProbeInterval - (now - b.since); wait > 0 {
			return ticket{}, wait
		}
		b.moveTo(HalfOpen, now)
	case HalfOpen:
		if b.probing {
			if now-b.since <= max(timeout, b.config.ProbeInterval) {
				return ticket{}, b.config.ProbeInterval
			}
			b.generation++ // the probe is a long stream, or stuck: let another try
		}
	default:
		return ticket{generation: b.generation, issued: true}, 0
	}
	b.probing, b.since = true, now
	return ticket{generation: b.generation, issued: true, probe: true}, 0
}

// probeTimeout is short, to spare the caller, but doubles with each probe that
// it cuts off: the dependency may be back, only slower than it used to be.
func (b *breaker) probeTimeout(timeout, p99 time.Duration) time.Duration {
	if p99 == 0 {
		return timeout
	}
	return min(timeout, max(timeout/4, 2*p99)<<min(b.slowProbes, 2))
}

// giveBack ends an attempt that showed nothing about the dependency.
func (b *breaker) giveBack(t ticket) {
	if t.probe && b.honours(t) {
		b.probing = false
	}
}

func (b *breaker) judging(t ticket) bool {
	return b.honours(t) && b.force == NotForced && !b.config.Disabled
}

func (b *breaker) succeeded(t ticket, now time.Duration) {
	if !b.judging(t) {
		return
	}
	if t.probe {
		b.slowProbes, b.stepsLeft = 0, recoverySteps
		b.moveTo(Recovering, now)
		return
	}
	b.bucket(now).calls++
	b.streak, b.lastSuccess = 0, now
	if b.state == Recovering && now-b.since >= b.config.RecoveryStep && !b.failing(1) {
		b.since = now
		if b.stepsLeft--; b.stepsLeft == 0 {
			b.moveTo(Closed, now)
		}
	}
}

func (b *breaker) failed(t ticket, started, now time.Duration, timedOut bool) {
	if !b.judging(t) {
		return
	}
	if t.probe {
		if timedOut {
			b.slowProbes++
		}
		b.moveTo(Open, now)
		return
	}
	bucket := b.bucket(now)
	bucket.calls++
	bucket.failures++
	if b.streak == 0 {
		b.streakSince = max(started, b.lastSuccess)
	}
	b.streak++
	b.lastFailure = now

	minCalls := b.config.MinCalls
	if b.state == Recovering {
		minCalls = min(minCalls, b.config.DeadCalls)
	}
	if b.dead(now) || b.failing(minCalls) {
		b.moveTo(Open, now)
	}
}

func (b *breaker) dead(now time.Duration) bool {
	return b.streak >= b.config.DeadCalls && now-b.streakSince >= b.config.DeadAfter
}

func (b *breaker) total() (sum tally) {
	for _, bucket := range b.window {
		sum.calls += bucket.calls
		sum.failures += bucket.failures
	}
	return sum
}

func (b *breaker) failing(minCalls int) bool {
	sum := b.total()
	return sum.calls >= minCalls && float64(sum.failures)/float64(sum.calls) >= b.config.FailureRatio
}

// bucket returns the tally for now, having dropped those that left the window.
func (b *breaker) bucket(now time.Duration) *tally {
	width := b.config.Window / windowBuckets
	if now-b.currentEnds >= b.config.Window {
		b.window, b.currentEnds = [windowBuckets]tally{}, now+width
	}
	for now >= b.currentEnds {
		b.current = (b.current + 1) % windowBuckets
		b.window[b.current] = tally{}
		b.currentEnds += width
	}
	return &b.window[b.current]
}

// slots returns how much of the ceiling the dependency may be given.
func (b *breaker) slots(ceiling int) int {
	if b.state != Recovering {
		return ceiling
	}
	return max(leastLimit(ceiling), ceiling>>b.stepsLeft)
}

func (b *breaker) setForce(force Force, now time.Duration) {
	if force == b.force {
		return
	}
	b.force = force
	if force == ForcedOpen {
		b.moveTo(Open, now)
	} else {
		b.moveTo(Closed, now)
	}
}

func (b *breaker) moveTo(state BreakerState, now time.Duration) {
	if state != b.state {
		b.unannounced = append(b.unannounced, breakerChange{b.state, state})
		b.changes++
	}
	b.state, b.since = state, now
	b.generation++
	b.window, b.streak, b.probing = [windowBuckets]tally{}, 0, false
}
