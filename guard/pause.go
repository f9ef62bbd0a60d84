package guard

import "time"

// stopwatch measures the time for which an attempt waits for the dependency,
// in stretches between pauses.
type stopwatch struct {
	pauses  int
	resumed time.Duration // when the present stretch began
	took    time.Duration // of earlier stretches: their sum, or for a stream the longest

	stall   *time.Timer // a stream's timeout
	stalled bool
}

// Pause says that from now until [Permit.Resume] the work is waiting for our
// own side, such as a client's slow upload or slow read. That time is never
// held against the dependency. The deadline does not move, unless the call is
// [Streaming]. Pauses may overlap.
func (p *Permit) Pause() {
	p.ctx.mu.Lock()
	defer p.ctx.mu.Unlock()
	p.clock.took = p.tookLocked(p.guard.gate.now())
	p.clock.pauses++
}

// Resume ends one [Permit.Pause]. Without one it does nothing.
func (p *Permit) Resume() {
	p.ctx.mu.Lock()
	defer p.ctx.mu.Unlock()
	if p.clock.pauses > 0 {
		p.clock.pauses--
		p.clock.resumed = p.guard.gate.now()
	}
}

func (p *Permit) tookLocked(now time.Duration) time.Duration {
	switch stretch := max(now-p.clock.resumed, 0); {
	case p.clock.pauses > 0:
		return p.clock.took
	case p.streaming:
		return max(p.clock.took, stretch)
	default:
		return p.clock.took + stretch
	}
}

// timeSpent is a stopwatch's reading.
type timeSpent struct {
	took    time.Duration
	chance  time.Duration // the part of took that a timeout can be blamed on
	stalled bool
}

func (p *Permit) spent(now time.Duration) timeSpent {
	p.ctx.mu.Lock()
	defer p.ctx.mu.Unlock()
	spent := timeSpent{took: p.tookLocked(now), stalled: p.clock.stalled}
	switch {
	case p.clock.pauses > 0:
	case p.streaming || spent.took < (now-p.start)/2:
		// Our side used most of the time, so only this stretch can be too slow.
		spent.chance = now - p.clock.resumed
	default:
		spent.chance = spent.took
	}
	if !p.guard.config.ObserveOnly {
		spent.chance = min(spent.chance, p.allowed) // a driver may take a while to stop
	}
	return spent
}

// watchProgress ends a stream's context when one stretch reaches the timeout.
// Its timer wakes to look, so that a pause costs no timer operation.
func (p *Permit) watchProgress() {
	p.ctx.mu.Lock()
	defer p.ctx.mu.Unlock()
	p.clock.stall = time.AfterFunc(p.timeout, func() {
		p.ctx.mu.Lock()
		defer p.ctx.mu.Unlock()
		left := p.timeout
		if p.clock.pauses == 0 {
			left -= p.guard.gate.now() - p.clock.resumed
		}
		if left <= 0 {
			p.clock.stalled = true
			p.ctx.endLocked()
		} else if p.clock.stall != nil {
			p.clock.stall.Reset(left)
		}
	})
}

func (p *Permit) stopWatching() {
	p.ctx.mu.Lock()
	defer p.ctx.mu.Unlock()
	if p.clock.stall != nil {
		p.clock.stall.Stop()
		p.clock.stall = nil
	}
}
