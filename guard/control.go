package guard

import "maps"

// Name returns [Config.Name].
func (g *Guard) Name() string { return g.config.Name }

// Config returns the settings in force, with defaults filled in.
func (g *Guard) Config() Config {
	config := g.config
	config.Classes = maps.Clone(config.Classes)
	g.gate.mu.Lock()
	defer g.gate.mu.Unlock()
	config.MaxInFlight = g.gate.maxInFlight
	return config
}

// Limit returns how many calls may run at present.
func (g *Guard) Limit() int {
	g.gate.mu.Lock()
	defer g.gate.mu.Unlock()
	return g.gate.limit
}

// Switch returns the switch that turns the dependency off.
func (g *Guard) Switch() *Switch { return g.config.Switch }

// Observe adds an observer, until stop is called.
func (g *Guard) Observe(observer Observer) (stop func()) { return g.gate.Observe(observer) }

// SetMaxInFlight moves the ceiling, to no less than 1. Running calls go on;
// none is admitted until they are fewer than n. Reserves scale with it.
func (g *Guard) SetMaxInFlight(n int) {
	g.gate.mu.Lock()
	defer g.gate.mu.Unlock()
	g.gate.maxInFlight = max(n, 1)
	g.adaptive.setCeiling(g.gate.maxInFlight)
	g.applyLimitLocked(g.gate.now())
}

// SetQuota caps the limit at this process's share of a wider one, which may be
// zero, or [NoQuota]. Running calls go on; it returns how many there are.
func (g *Guard) SetQuota(slots int) (inFlight int) {
	g.gate.mu.Lock()
	defer g.gate.mu.Unlock()
	g.quota = max(slots, 0)
	g.applyLimitLocked(g.gate.now())
	return g.gate.inFlight
}

// CancelRunning ends the contexts of all running calls but the oldest keep.
// They fail as DependencyBusy with the given cause, which is not held against
// the dependency. Each keeps its slot until it is released.
func (g *Guard) CancelRunning(keep int, cause error) {
	var canceled []*Permit
	g.gate.mu.Lock()
	for n := g.running.newest; n != nil && len(canceled) < g.running.len-keep; n = n.prev {
		canceled = append(canceled, n.value)
	}
	g.gate.mu.Unlock()
	for _, p := range canceled {
		p.revoked.Store(&cause)
		p.ctx.end()
	}
}

// ForceBreaker holds the breaker open or closed. [NotForced] hands it back,
// closed and with nothing remembered.
func (g *Guard) ForceBreaker(force Force) {
	g.gate.mu.Lock()
	defer g.unlock()
	now := g.gate.now()
	g.breaker.setForce(force, now)
	g.applyLimitLocked(now)
}
