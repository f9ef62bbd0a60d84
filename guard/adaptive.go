package guard

import "time"

// adaptiveLimit lowers the limit while the dependency is swamped.
type adaptiveLimit struct {
	limit, ceiling int

	id          uint32
	since       time.Duration
	calls, late int
}

type sample struct {
	round         uint32
	evidence      evidence
	took, allowed time.Duration
	unusual       bool
}

func newAdaptiveLimit(ceiling int) adaptiveLimit {
	return adaptiveLimit{limit: ceiling, ceiling: ceiling}
}

func (a *adaptiveLimit) setCeiling(ceiling int) {
	if a.limit == a.ceiling || a.limit > ceiling {
		a.limit = ceiling
	}
	a.ceiling = ceiling
}

func (a *adaptiveLimit) begin(int, bool) uint32 { return a.id }

func (a *adaptiveLimit) observe(s sample, now time.Duration) {
	switch {
	case s.evidence == saidBusy:
		a.limit = max(1, a.limit-1)
		return
	case s.round != a.id:
		return
	case s.evidence == timedOut:
		a.late++
	case s.evidence != answered:
		return
	}
	a.calls++
	switch {
	case a.calls >= 10 && a.late*2 >= a.calls:
		a.limit = max(1, a.limit/2)
	case a.calls >= max(10, a.limit) || now-a.since > time.Second && a.late == 0:
		if a.late*20 <= a.calls {
			a.limit = min(a.ceiling, a.limit+1+a.limit/8)
		}
	default:
		return
	}
	a.id, a.since, a.calls, a.late = a.id+1, now, 0, 0
}
