package guard

import (
	"errors"
	"math/rand/v2"
	"time"
)

const maxSavedRetries = 10

// retryBudget is earned by answers only, so an outage soon stops all retries.
type retryBudget struct {
	saved        float64
	made, denied uint64
}

func (b *retryBudget) earn(share float64) { b.saved = min(b.saved+share, maxSavedRetries) }

func (b *retryBudget) spend() bool {
	if b.saved < 1 {
		b.denied++
		return false
	}
	b.saved--
	return true
}

type plannedRetry struct {
	verdict verdict
	pause   time.Duration
}

// ShouldRetry reports whether the attempt, having failed with err, is to be
// made again. If so, call [Permit.Retry] in place of Release. If not, the
// permit is still held, so a failed answer can be handed on and read:
//
//	p, err := g.Acquire(ctx)
//	for err == nil {
//		answer, failure := send(p.Context())
//		if !p.ShouldRetry(failure) {
//			return answer // whose Close calls p.Release(failure)
//		}
//		answer.Discard()
//		p, err = p.Retry()
//	}
func (p *Permit) ShouldRetry(err error) bool {
	g := p.guard
	if err == nil || p.number >= g.config.Retry.Attempts || p.ticket.probe || g.config.ObserveOnly {
		return false
	}
	_, harmless := errors.AsType[retryableError](err)
	if !harmless && !p.idempotent || p.ctx.parent.Err() != nil {
		return false
	}
	now := g.gate.now()
	v := p.judge(err, now)
	if v.evidence == nothing || v.evidence == cutShort || v.evidence == answered && !harmless {
		return false
	}
	pause := max(g.config.Retry.backoff(p.number), v.err.RetryAfter)
	if pause > p.budgetEnd-now-g.config.MinBudget || p.budgetEnd == forever && pause > g.config.Retry.MaxBackoff {
		return false
	}
	// An answer is no sign of an outage, so trying again after one is free.
	if v.evidence != answered {
		g.gate.mu.Lock()
		affordable := g.retryBudget.spend()
		g.gate.mu.Unlock()
		if !affordable {
			return false
		}
	}
	p.retry = &plannedRetry{verdict: v, pause: pause}
	return true
}

// Retry releases the permit with the error given to [Permit.ShouldRetry], backs
// off, and admits the next attempt. If that is refused it returns the failure
// of this one, which says more. It panics unless ShouldRetry returned true.
func (p *Permit) Retry() (*Permit, error) {
	if p.retry == nil {
		panic("guard: Retry without ShouldRetry")
	}
	failure := p.retry.verdict.err
	p.finish(&p.retry.verdict, p.guard.gate.now())

	ctx := p.ctx.parent
	timer := time.NewTimer(p.retry.pause)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	next, refusal := p.guard.acquire(ctx, p.number+1)
	switch {
	case refusal == nil:
		next.afterTimeout = failure.Outcome == Timeout
		return next, nil
	case refusal.Outcome == Canceled:
		return nil, refusal
	}
	return nil, failure
}

// backoff returns the pause after the given attempt: its mean, give or take half.
func (c *RetryConfig) backoff(attempt int) time.Duration {
	mean := c.Backoff
	for ; attempt > 1 && mean < c.MaxBackoff; attempt-- {
		mean = after(mean, mean)
	}
	mean = min(mean, c.MaxBackoff)
	return min(after(mean/2, rand.N(mean)), c.MaxBackoff)
}
