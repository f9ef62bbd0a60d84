package guardprom

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/guard"
)

const numBreakerStates = guard.Recovering + 1

// breakerDescs are the metrics that a guard has beyond its gate's.
type breakerDescs struct {
	budget, state, changes, switchedOff, retries, retriesDenied *prometheus.Desc
}

func (c *Collector) newBreakerDescs() breakerDescs {
	const who = "dependency"
	return breakerDescs{
		budget:        c.desc("weir_guard_budget_seconds", "Time that an attempt had left when it started.", who),
		state:         c.desc("weir_guard_breaker_state", "1 for the state that the breaker is in.", who, "state"),
		changes:       c.desc("weir_guard_breaker_changes_total", "Changes of the breaker, by the state entered.", who, "state"),
		switchedOff:   c.desc("weir_guard_switched_off", "1 while the dependency is switched off.", who),
		retries:       c.desc("weir_guard_retries_total", "Attempts after the first that ran.", who),
		retriesDenied: c.desc("weir_guard_retries_denied_total", "Retries refused for want of retry budget.", who),
	}
}

type guardSeries struct {
	gateSeries
	budget  histogram
	changes [numBreakerStates]atomic.Uint64

	retries, retriesDenied uint64 // of members that have left
}

type guardMember struct {
	guard *guard.Guard
	stop  func()
}

// Add exports a guard, as weir_guard_* with its name as the label dependency.
func (c *Collector) Add(g *guard.Guard) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	member := &guardMember{guard: g}
	series, remove := c.guards.add(&c.mu, g.Name(), member, func(s *guardSeries) {
		member.stop()
		last := g.Stats()
		addCounts(&s.wouldRefuse, last.WouldRefuse)
		s.retries += last.Retries
		s.retriesDenied += last.RetriesDenied
	})
	record := series.recorder(g.Stats().GateStats)
	member.stop = g.Observe(guard.Observer{
		Attempt: func(a guard.Attempt) {
			record(a)
			if a.Started {
				series.budget.observe(a.Budget)
			}
		},
		BreakerChanged: func(_, to guard.BreakerState) { series.changes[to].Add(1) },
	})
	return remove
}

func (c *Collector) collectGuard(out *scrape, name string, r *row[guardSeries, *guardMember]) {
	d, series := &c.breakerDescs, &r.series
	retries, denied := series.retries, series.retriesDenied
	var newest guard.Stats
	var gates []guard.GateStats
	for _, member := range r.members {
		newest = member.guard.Stats()
		gates = append(gates, newest.GateStats)
		retries += newest.Retries
		denied += newest.RetriesDenied
	}
	series.collect(out, &c.guardDescs, name, gates, []guard.Outcome{
		guard.OK, guard.Declined, guard.Canceled, guard.BudgetExhausted, guard.DependencyBusy,
		guard.DependencyUnavailable, guard.SwitchedOff, guard.Timeout, guard.ConnectFailed, guard.DependencyFailed,
	})
	out.histogram(d.budget, &series.budget, name)
	out.counter(d.retries, retries, name)
	out.counter(d.retriesDenied, denied, name)
	out.gauge(d.switchedOff, truth(newest.SwitchedOff), name)
	for state := range numBreakerStates {
		out.gauge(d.state, truth(state == newest.Breaker), name, state.String())
		out.counter(d.changes, series.changes[state].Load(), name, state.String())
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

type (
	limiterSeries struct{ refused, forgotten uint64 } // of members that have left
	limiterMember struct{ limiter *guard.RateLimiter }
)

func (s *limiterSeries) add(stats guard.RateLimitStats) {
	s.refused += stats.Refused
	s.forgotten += stats.Forgotten
}

// AddRateLimiter exports a rate limiter, with name as the label limiter.
func (c *Collector) AddRateLimiter(name string, limiter *guard.RateLimiter) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, remove = c.limiters.add(&c.mu, name, &limiterMember{limiter}, func(s *limiterSeries) { s.add(limiter.Stats()) })
	return remove
}

func (c *Collector) collectLimiter(out *scrape, name string, r *row[limiterSeries, *limiterMember]) {
	sum := r.series
	for _, member := range r.members {
		sum.add(member.limiter.Stats())
	}
	out.counter(c.limited, sum.refused, name)
	out.counter(c.forgotten, sum.forgotten, name)
}
