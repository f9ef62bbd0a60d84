package guard

import "time"

// Stats is a guard's state at one moment. Counts are since it was made.
type Stats struct {
	GateStats

	Quota          int // [NoQuota] unless one is set
	Breaker        BreakerState
	BreakerForce   Force
	BreakerChanges uint64
	SwitchedOff    bool

	Run        Quantiles     // how long slots were held
	HealthyP99 time.Duration // the dependency's p99 when last healthy; zero until known

	Outcomes      [NumOutcomes]uint64 // of attempts, refused ones too
	Retries       uint64              // attempts after the first that ran
	RetriesDenied uint64              // for want of retry budget
}

// GateStats is a gate's state at one moment.
type GateStats struct {
	Name        string
	MaxInFlight int
	Limit       int // how many may run at present
	InFlight    int
	Queued      int
	Classes     []ClassStats // highest priority first

	Wait        Quantiles     // of calls that got a slot
	LongestWait time.Duration // the longest of any class

	// WouldRefuse counts, in observe-only mode, the calls that would have been
	// refused or cut short. It includes those that would only have queued.
	WouldRefuse [NumOutcomes]uint64
}

// ClassStats is the part of a gate that one class uses.
type ClassStats struct {
	Name             string
	Reserve          int // at the present limit
	InFlight, Queued int
	Granted, Refused uint64
	LongestWait      time.Duration // in the last 10 to 20 s, counting calls that still wait
}

// Quantiles describe the last 10 to 20 s. Each is at most an eighth too high.
type Quantiles struct {
	Count         uint64
	P50, P90, P99 time.Duration
}

// Stats returns a snapshot.
func (g *Guard) Stats() Stats {
	g.gate.mu.Lock()
	defer g.gate.mu.Unlock()
	now := g.gate.now()
	return Stats{
		GateStats:      g.gate.statsLocked(now),
		Quota:          g.quota,
		Breaker:        g.breaker.state,
		BreakerForce:   g.breaker.force,
		BreakerChanges: g.breaker.changes,
		SwitchedOff:    !g.config.Switch.On(),
		Run:            g.runs.quantiles(now),
		HealthyP99:     g.usual.p99,
		Outcomes:       g.outcomes,
		Retries:        g.retryBudget.made,
		RetriesDenied:  g.retryBudget.denied,
	}
}

// Stats returns a snapshot.
func (g *Gate) Stats() GateStats {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.statsLocked(g.now())
}

func (g *Gate) statsLocked(now time.Duration) GateStats {
	stats := GateStats{
		Name: g.config.Name, MaxInFlight: g.maxInFlight, Limit: g.limit, InFlight: g.inFlight, Queued: g.queued,
		Classes: make([]ClassStats, len(g.classes)), Wait: g.waits.quantiles(now), WouldRefuse: g.wouldRefuse,
	}
	for i, c := range g.classes {
		longest := c.longestWait.value(now)
		if oldest := c.queue.oldest; oldest != nil {
			longest = max(longest, now-oldest.value.since)
		}
		stats.LongestWait = max(stats.LongestWait, longest)
		stats.Classes[i] = ClassStats{
			Name: c.name, Reserve: c.reserve, InFlight: c.inFlight, Queued: c.queue.len,
			Granted: c.granted, Refused: c.refused, LongestWait: longest,
		}
	}
	return stats
}
