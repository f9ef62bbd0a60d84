package guard

import (
	"context"
	"errors"
	"time"
)

// Outcome says how a call ended. The same names appear in errors, HTTP
// answers, logs and metrics.
type Outcome uint8

// The outcomes. Only Timeout, ConnectFailed and DependencyFailed count against
// a dependency's breaker.
const (
	OK                    Outcome = iota
	Declined                      // the dependency answered no: 4xx, no rows, a constraint
	Invalid                       // the request is malformed
	Unauthenticated               // the request has no valid credentials
	Forbidden                     // the credentials do not allow it
	TooLarge                      // the request is past a size limit
	Canceled                      // the caller left
	Overloaded                    // refused at our own door: no room
	RateLimited                   // refused at our own door: too often
	BudgetExhausted               // too little time was left for a fair chance
	DependencyBusy                // no slot in time, or the dependency answered 429
	DependencyUnavailable         // the breaker is open
	SwitchedOff                   // an operator turned it off
	Timeout                       // the dependency had a fair chance and did not answer
	ConnectFailed                 // the dependency could not be reached
	DependencyFailed              // the dependency answered with a fault

	// NumOutcomes is the length of an array indexed by Outcome.
	NumOutcomes = iota
)

var outcomeNames = [NumOutcomes]string{
	"ok", "declined", "invalid", "unauthenticated", "forbidden", "too_large", "canceled",
	"overloaded", "rate_limited", "budget_exhausted", "dependency_busy", "dependency_unavailable",
	"switched_off", "timeout", "connect_failed", "dependency_failed",
}

// String returns the outcome's fixed name, such as "dependency_busy".
func (o Outcome) String() string {
	if o >= NumOutcomes {
		return "unknown"
	}
	return outcomeNames[o]
}

// Error is an error with an outcome. It unwraps to its cause.
type Error struct {
	Outcome    Outcome
	Dependency string        // the guard's name; empty outside a guard
	RetryAfter time.Duration // when another try may succeed; zero if unknown
	Err        error         // the cause; may be nil

	from *Permit // the attempt that it ended or refused
}

func (e *Error) Error() string {
	text := e.Outcome.String()
	if e.Dependency != "" {
		text = e.Dependency + ": " + text
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

func (e *Error) Unwrap() error { return e.Err }

// Decline marks err as the dependency's answer rather than its fault, so it is
// neither retried nor counted against the breaker. Decline(nil) is nil.
func Decline(err error) error {
	if err == nil {
		return nil
	}
	return &Error{Outcome: Declined, Err: err}
}

// OutcomeOf returns the outcome that err carries. An error that carries none
// is DependencyFailed, unless it is a context's.
func OutcomeOf(err error) Outcome {
	if err == nil {
		return OK
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Outcome
	}
	switch {
	case errors.Is(err, context.Canceled):
		return Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return BudgetExhausted
	}
	return DependencyFailed
}
