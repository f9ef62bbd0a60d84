package guard

import (
	"sync/atomic"
	"time"
)

// switchedOffRetryAfter is for a switch that is off with no end in sight.
const switchedOffRetryAfter = 10 * time.Second

// Switch lets an operator turn a dependency or a feature off. Its zero value is
// on. It is safe for concurrent use.
type Switch struct {
	offUntil atomic.Pointer[time.Time] // nil is on; the zero time is off for good
}

// Set turns the switch on or off. Running calls go on.
func (s *Switch) Set(on bool) {
	if on {
		s.offUntil.Store(nil)
	} else {
		s.OffUntil(time.Time{})
	}
}

// OffUntil turns the switch off. It comes back on at end, unless that is zero.
func (s *Switch) OffUntil(end time.Time) { s.offUntil.Store(&end) }

// On reports whether the switch is on.
func (s *Switch) On() bool { return s.refusal() == nil }

// Check returns nil if the switch is on, and otherwise SwitchedOff.
func (s *Switch) Check() error {
	if refusal := s.refusal(); refusal != nil {
		return refusal
	}
	return nil
}

func (s *Switch) refusal() *Error {
	end := s.offUntil.Load()
	if end == nil {
		return nil
	}
	retryAfter := switchedOffRetryAfter
	if !end.IsZero() {
		if retryAfter = time.Until(*end); retryAfter <= 0 {
			return nil
		}
	}
	return &Error{Outcome: SwitchedOff, RetryAfter: retryAfter}
}
