package guard

import "time"

const (
	// standingRefusals is the least that a queue turns away before it is standing.
	standingRefusals = 16
	// minStandingQueue is the room in a standing queue, unless the limit is more.
	// The newest call goes first there, so those further back would wait in vain.
	minStandingQueue = 32
)

// backlog judges whether a class's queue is standing: turning calls away without
// ever emptying, which is overload and not a burst. Serving its oldest call
// would then make every call wait as long as it may, so the newest goes first.
//
// It judges afresh in each spell. Callers that come straight back when refused
// look like overload for as long as they are refused, though they might all be
// served in turn.
type backlog struct {
	standing bool

	since              time.Duration // the start of the spell
	served, turnedAway int
	rate               float64 // grants a second in the spell before, if that was standing
	relapsed           bool    // the spell before was standing too
}

// review is told of each call that has to queue behind so many others, and how
// long it may wait.
func (b *backlog) review(queued int, now, wait, maxWait time.Duration) (standing bool) {
	age, spell := now-b.since, max(time.Second, 2*maxWait)
	if b.standing && !b.relapsed {
		spell = 2 * maxWait // it may have been a stall that is over
	}
	switch {
	case queued == 0:
		*b = backlog{since: now}
	case age > spell && b.standing:
		*b = backlog{since: now, rate: float64(b.served) / age.Seconds(), relapsed: true}
	case age > spell:
		*b = backlog{since: now}
	case b.standing:
	case b.relapsed && float64(queued) > b.rate*wait.Seconds(),
		b.turnedAway >= max(standingRefusals, b.served/20) && age >= maxWait/2:
		*b = backlog{standing: true, since: now, relapsed: b.relapsed}
	}
	return b.standing
}
