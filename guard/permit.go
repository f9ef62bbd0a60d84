package guard

import (
	"context"
	"sync/atomic"
	"time"
)

// Permit is one admitted attempt. It holds a slot and a deadline until
// [Permit.Release]. Its methods are safe for concurrent use, except for
// ShouldRetry and Retry.
type Permit struct {
	guard  *Guard
	class  *class
	timing *Timing
	ctx    callContext
	link   node[*Permit]

	number       int
	ticket       ticket
	era          uint32
	idempotent   bool
	unusual      bool // it has a timeout of its own
	afterTimeout bool // it retries an attempt that timed out
	streaming    bool
	wouldRefuse  bool // it runs only because the guard is observing

	start, budgetEnd time.Duration // since the gate's epoch
	wait             time.Duration
	timeout          time.Duration
	allowed          time.Duration // the timeout, or the budget if less

	clock stopwatch // under ctx.mu

	released atomic.Bool
	revoked  atomic.Pointer[error]
	retry    *plannedRetry
}

func (p *Permit) startClock(arrived time.Time) {
	p.clock.resumed = p.start
	switch {
	case p.guard.config.ObserveOnly:
	case !p.streaming:
		p.ctx.deadline = arrived.Add(after(p.wait, p.allowed))
	default:
		if p.budgetEnd != forever {
			p.ctx.deadline = arrived.Add(p.budgetEnd - p.start + p.wait)
		}
		p.watchProgress()
	}
}

// Context returns the context to do the work with. It ends at the attempt's
// deadline, when the caller leaves, and on release.
func (p *Permit) Context() context.Context { return &p.ctx }

// Attempt returns 1 for a first attempt, 2 for the first retry, and so on.
func (p *Permit) Attempt() int { return p.number }

// Wait returns how long the attempt queued for its slot.
func (p *Permit) Wait() time.Duration { return p.wait }

// Explain returns the error that Release(err) would, and keeps the permit. It
// suits an error met while reading rows or a body that is closed later.
func (p *Permit) Explain(err error) error {
	if err == nil {
		return nil
	}
	return p.judge(err, p.guard.gate.now()).err
}

// Release ends the attempt with the error of its work, nil for success, and
// returns that error as an [*Error]. Only the first call is counted.
func (p *Permit) Release(err error) error {
	now := p.guard.gate.now()
	v := p.judge(err, now)
	p.finish(&v, now)
	if err == nil {
		return nil
	}
	return v.err
}

func (p *Permit) finish(v *verdict, now time.Duration) {
	if p.released.Swap(true) {
		return
	}
	p.ctx.end()
	if p.streaming {
		p.stopWatching()
	}
	g := p.guard
	g.gate.mu.Lock()
	g.running.remove(&p.link)
	g.outcomes[v.outcome]++
	g.runs.add(now-p.start, now)
	if !p.wouldRefuse {
		g.learnLocked(p, v, now)
	}
	// The limit first: a slot must not be handed on if it has just been taken away.
	g.applyLimitLocked()
	g.gate.release(p.class)
	g.unlock()
	p.report(&Attempt{Outcome: v.outcome, Started: true, Run: now - p.start, Budget: p.allowed})
}

func (g *Guard) learnLocked(p *Permit, v *verdict, now time.Duration) {
	if g.config.ObserveOnly && v.took > p.allowed && v.evidence == answered {
		v.evidence = cutShort
		outcome := BudgetExhausted
		if p.fairChance(p.allowed, g.usual.p99) {
			v.evidence, outcome = timedOut, Timeout
		}
		g.gate.wouldRefuse[outcome]++
	}
	switch v.evidence {
	case answered:
		g.breaker.succeeded(p.ticket, now)
		g.retryBudget.earn(g.config.Retry.Budget)
		if !p.unusual {
			g.usual.answered(v.took, now)
		}
	case failed, timedOut:
		g.breaker.failed(p.ticket, p.start, now, v.evidence == timedOut)
		g.usual.failures++
	default:
		g.breaker.giveBack(p.ticket)
	}
	if !g.config.FixedLimit {
		g.adaptive.observe(sample{era: p.era, evidence: v.evidence, took: v.took, allowed: p.allowed, unusual: p.unusual}, now)
	}
}

func (p *Permit) report(a *Attempt) {
	a.Class, a.Number, a.Wait = p.class.name, p.number, p.wait
	if p.timing != nil {
		p.timing.add(a)
	}
	p.guard.gate.observers.attempt(a)
}
