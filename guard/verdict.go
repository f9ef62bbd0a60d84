package guard

import (
	"context"
	"errors"
	"time"
)

// Fail gives err an outcome, such as ConnectFailed. Fail(outcome, nil) is nil.
func Fail(outcome Outcome, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Outcome: outcome, Err: err}
}

// Busy marks err as the dependency's "too many requests". That lowers the limit
// and leaves the breaker alone. A retry waits at least retryAfter, which may be
// zero. To give another failure a Retry-After, return an [*Error].
func Busy(err error, retryAfter time.Duration) error {
	if err == nil {
		return nil
	}
	return &Error{Outcome: DependencyBusy, RetryAfter: retryAfter, Err: err}
}

// Retryable marks err as one after which the dependency is known to have done
// nothing, such as a deadlock's rollback. It keeps its outcome, and may be
// retried even if it is Declined or the call is not [Idempotent].
func Retryable(err error) error {
	if err == nil {
		return nil
	}
	return retryableError{err}
}

type retryableError struct{ error }

func (e retryableError) Unwrap() error { return e.error }

// evidence is what an attempt showed about the dependency.
type evidence uint8

const (
	nothing  evidence = iota // the caller left, or the fault was ours
	answered                 // with a yes or a no
	failed
	timedOut // after a fair chance
	cutShort // it had not answered when a short budget ended
	saidBusy
)

type verdict struct {
	outcome  Outcome
	evidence evidence
	took     time.Duration // without pauses
	err      *Error
}

func (p *Permit) judge(err error, now time.Duration) verdict {
	spent := p.spent(now)
	took := spent.took
	if err == nil {
		return verdict{outcome: OK, evidence: answered, took: took}
	}
	e, own := p.classify(err)
	if e.Outcome != Declined {
		own = p.blameContext(e, spent, now) || own
	}
	v := verdict{outcome: e.Outcome, took: took, err: e}
	if revoked := p.revoked.Load(); revoked != nil && e.Outcome != Declined {
		e.Outcome, e.Err = DependencyBusy, errors.Join(*revoked, e.Err)
		v.outcome, own = DependencyBusy, false
	}
	if !own {
		return v
	}
	switch e.Outcome {
	case Declined:
		v.evidence = answered
	case ConnectFailed, DependencyFailed:
		v.evidence = failed
	case Timeout:
		v.evidence = timedOut
	case DependencyBusy:
		v.evidence = saidBusy
	case BudgetExhausted:
		v.evidence, v.took = cutShort, spent.chance
		if p.afterTimeout && spent.chance > 0 {
			e.Outcome = Timeout // the attempt had no fair chance, but the call did
		}
	}
	return v
}

// classify names err as this guard's. own is false if it comes from a guarded
// call inside this one, which has been counted where it belongs.
func (p *Permit) classify(err error) (e *Error, own bool) {
	config := &p.guard.config
	e = &Error{Dependency: config.Name, Err: err, from: p}
	marked, ok := errors.AsType[*Error](err)
	if !ok {
		if config.Classify != nil {
			e.Outcome = config.Classify(err)
		}
		if e.Outcome == OK || e.Outcome >= NumOutcomes {
			e.Outcome = OutcomeOf(err)
		}
		return e, true
	}
	e.Outcome, e.RetryAfter = marked.Outcome, marked.RetryAfter
	if e.Outcome == OK || e.Outcome >= NumOutcomes {
		e.Outcome = DependencyFailed
	}
	own = marked.from == nil || marked.from == p
	if direct, ok := err.(*Error); ok && own { //nolint:errorlint // only an outermost mark can be dropped without losing text
		e.Err = direct.Err
	}
	return e, own
}

// blameContext corrects the outcome of an error that the end of the context
// brought about, since drivers report that in many ways. It reports whether
// time ran out.
func (p *Permit) blameContext(e *Error, spent timeSpent, now time.Duration) bool {
	switch e.Outcome {
	case Canceled, BudgetExhausted, Timeout, ConnectFailed, DependencyFailed:
	default:
		return false
	}
	parentErr := p.ctx.parent.Err()
	elapsed := now - p.start
	expired := errors.Is(parentErr, context.DeadlineExceeded) ||
		!p.guard.config.ObserveOnly && (now >= p.budgetEnd || !p.streaming && elapsed >= p.allowed)
	switch {
	case spent.stalled:
		e.Outcome = Timeout
		return true
	case expired:
	case parentErr != nil:
		e.Outcome = Canceled
		return false
	case e.Outcome == BudgetExhausted:
	case e.Outcome == Timeout && !p.streaming && elapsed >= p.allowed/2:
		// Told of our deadline, a dependency gives up a little before it.
	default:
		return false
	}
	p.guard.gate.mu.Lock()
	p99 := p.guard.usual.p99
	p.guard.gate.mu.Unlock()
	if p.fairChance(spent.chance, p99) {
		e.Outcome = Timeout
	} else {
		e.Outcome = BudgetExhausted
	}
	return expired
}

// fairChance reports whether the dependency should have answered within took:
// its timeout, less a tenth for pauses, or twice its p99 when last healthy.
func (p *Permit) fairChance(took, p99 time.Duration) bool {
	return took >= p.timeout-p.timeout/10 || !p.unusual && p99 > 0 && took >= max(2*p99, p.guard.config.MinBudget)
}
