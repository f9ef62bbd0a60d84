package guardprom

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/guard"
)

// gateDescs are the metrics that guards and bare gates have in common.
type gateDescs struct {
	attempts, wait, longestWait, run     *prometheus.Desc
	inFlight, queued, limit, maxInFlight *prometheus.Desc
	wouldRefuse                          *prometheus.Desc
}

func (c *Collector) newGateDescs(prefix, who string) gateDescs {
	return gateDescs{
		attempts:    c.desc(prefix+"attempts_total", "Attempts by outcome, refused ones too.", who, "class", "outcome"),
		wait:        c.desc(prefix+"queue_wait_seconds", "Time spent waiting for a slot.", who, "class"),
		longestWait: c.desc(prefix+"queue_wait_longest_seconds", "The longest wait for a slot in the last 10 to 20 s.", who, "class"),
		run:         c.desc(prefix+"run_seconds", "Time for which a slot was held.", who),
		inFlight:    c.desc(prefix+"in_flight", "Slots in use.", who, "class"),
		queued:      c.desc(prefix+"queued", "Calls waiting for a slot.", who, "class"),
		limit:       c.desc(prefix+"limit", "Slots that may be in use at present.", who),
		maxInFlight: c.desc(prefix+"max_in_flight", "The ceiling of the limit.", who),
		wouldRefuse: c.desc(prefix+"would_refuse_total", "Calls that observe-only mode let through.", who, "outcome"),
	}
}

type gateSeries struct {
	classes     map[string]*classSeries // under the collector's mutex
	run         histogram
	wouldRefuse [guard.NumOutcomes]uint64 // of members that have left
}

type classSeries struct {
	name     string
	outcomes [guard.NumOutcomes]atomic.Uint64
	wait     histogram
}

// recorder returns the function that counts a gate's attempts. It takes no lock,
// and looks through a few classes faster than a map could hash one.
func (s *gateSeries) recorder(stats guard.GateStats) func(guard.Attempt) {
	if s.classes == nil {
		s.classes = map[string]*classSeries{}
	}
	var classes []*classSeries
	for _, class := range stats.Classes {
		if s.classes[class.Name] == nil {
			s.classes[class.Name] = &classSeries{name: class.Name}
		}
		classes = append(classes, s.classes[class.Name])
	}
	return func(a guard.Attempt) {
		for _, class := range classes {
			if class.name == a.Class {
				class.outcomes[a.Outcome].Add(1)
				if a.Started || a.Wait > 0 {
					class.wait.observe(a.Wait)
				}
				break
			}
		}
		if a.Started {
			s.run.observe(a.Run)
		}
	}
}

func addCounts(sum *[guard.NumOutcomes]uint64, counts [guard.NumOutcomes]uint64) {
	for outcome, n := range counts {
		sum[outcome] += n
	}
}

// collect exports the series. Outcomes that can occur are there from the start,
// so that the first of a kind shows as an increase.
func (s *gateSeries) collect(out *scrape, d *gateDescs, name string, members []guard.GateStats, usual []guard.Outcome) {
	newest := members[len(members)-1]
	out.gauge(d.limit, float64(newest.Limit), name)
	out.gauge(d.maxInFlight, float64(newest.MaxInFlight), name)
	out.histogram(d.run, &s.run, name)

	wouldRefuse, now := s.wouldRefuse, map[string]guard.ClassStats{}
	for _, member := range members {
		addCounts(&wouldRefuse, member.WouldRefuse)
		for _, class := range member.Classes {
			sum := now[class.Name]
			sum.InFlight += class.InFlight
			sum.Queued += class.Queued
			sum.LongestWait = max(sum.LongestWait, class.LongestWait)
			now[class.Name] = sum
		}
	}
	for outcome, n := range wouldRefuse {
		if n > 0 {
			out.counter(d.wouldRefuse, n, name, guard.Outcome(outcome).String())
		}
	}

	var always [guard.NumOutcomes]bool
	for _, outcome := range usual {
		always[outcome] = true
	}
	for className, series := range s.classes {
		sum, present := now[className]
		if !present {
			delete(s.classes, className)
			continue
		}
		class := label(className)
		out.gauge(d.inFlight, float64(sum.InFlight), name, class)
		out.gauge(d.queued, float64(sum.Queued), name, class)
		out.gauge(d.longestWait, sum.LongestWait.Seconds(), name, class)
		out.histogram(d.wait, &series.wait, name, class)
		for outcome := range series.outcomes {
			if n := series.outcomes[outcome].Load(); n > 0 || always[outcome] {
				out.counter(d.attempts, n, name, class, guard.Outcome(outcome).String())
			}
		}
	}
}

type gateMember struct {
	gate *guard.Gate
	stop func()
}

// AddGate exports a server's own gate, as weir_admission_* with its name as the
// label gate.
func (c *Collector) AddGate(gate *guard.Gate) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	member := &gateMember{gate: gate}
	series, remove := c.gates.add(&c.mu, gate.Name(), member, func(s *gateSeries) {
		member.stop()
		addCounts(&s.wouldRefuse, gate.Stats().WouldRefuse)
	})
	member.stop = gate.Observe(guard.Observer{Attempt: series.recorder(gate.Stats())})
	return remove
}

func (c *Collector) collectGate(out *scrape, name string, r *row[gateSeries, *gateMember]) {
	var members []guard.GateStats
	for _, member := range r.members {
		members = append(members, member.gate.Stats())
	}
	r.series.collect(out, &c.gateDescs, name, members, []guard.Outcome{guard.OK, guard.Overloaded})
}
