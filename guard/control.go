package guard

import (
	"maps"
	"time"
)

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

// ClassLimit returns how many calls of a class may run at present, if it is alone:
// the limit, less the headroom kept for other classes.
func (g *Guard) ClassLimit(class string) int {
	c := g.gate.class(class)
	g.gate.mu.Lock()
	defer g.gate.mu.Unlock()
	limit := g.gate.limit
	for _, other := range g.gate.classes {
		if other != c {
			limit -= other.maxHeadroom()
		}
	}
	return limit
}

// UsualLatency returns the dependency's latency when last healthy, or zeros
// until it has answered ten calls.
func (g *Guard) UsualLatency() (p50, p99 time.Duration) {
	g.gate.mu.Lock()
	defer g.gate.mu.Unlock()
	return g.usual.p50, g.usual.p99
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
	g.applyLimitLocked()
}

// SetQuota caps the limit at this process's share of a wider one, which may be
// zero, or [NoQuota]. Running calls go on; it returns how many there are.
func (g *Guard) SetQuota(slots int) (inFlight int) {
	g.gate.mu.Lock()
	defer g.gate.mu.Unlock()
	g.quota = max(slots, 0)
	g.applyLimitLocked()
	return g.gate.inFlight
}

// CancelRunning ends the contexts of all running calls but the oldest keep.
// They fail as DependencyBusy with the given cause, which is not held against
// the dependency. Each keeps its slot until it is released. In observe-only
// mode it does nothing.
func (g *Guard) CancelRunning(keep int, cause error) {
	if g.config.ObserveOnly {
		return
	}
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
	g.breaker.setForce(force, g.gate.now())
	g.applyLimitLocked()
}
