package console

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/telemetry"
)

// Health is one dependency over all nodes: the sum of their slots and counts,
// and the worst of their times and breakers.
type Health struct {
	telemetry.Dependency
	Rates
	Trouble string `json:"trouble,omitempty" doc:"What is wrong, in words; absent if nothing is"`

	severity int
}

func healthOf(spans []span) []Health {
	byName := map[string]*Health{}
	for _, s := range spans {
		earlier := map[string]map[string]uint64{}
		for _, d := range s.before.Dependencies {
			earlier[d.Name] = d.Outcomes
		}
		for _, d := range s.now.Dependencies {
			h := byName[d.Name]
			if h == nil {
				h = &Health{Dependency: telemetry.Dependency{Name: d.Name, Breaker: d.Breaker, Timeout: d.Timeout, Outcomes: map[string]uint64{}}}
				byName[d.Name] = h
			}
			h.merge(d)
			for outcome, count := range d.Outcomes {
				h.Outcomes[outcome] += count
				h.add(outcome, s.rate(float64(earlier[d.Name][outcome]), float64(count)))
			}
		}
	}
	list := []Health{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		h := byName[name]
		h.Trouble, h.severity = h.diagnose()
		list = append(list, *h)
	}
	slices.SortStableFunc(list, func(a, b Health) int { return cmp.Compare(b.severity, a.severity) })
	return list
}

func (h *Health) merge(d telemetry.Dependency) {
	h.SwitchedOff = h.SwitchedOff || d.SwitchedOff
	if h.Breaker == guard.Closed.String() || d.Breaker == guard.Open.String() {
		h.Breaker = d.Breaker
	}
	h.MaxInFlight += d.MaxInFlight
	h.Limit += d.Limit
	h.InFlight += d.InFlight
	h.Queued += d.Queued
	h.Wait = telemetry.Latency{P50: max(h.Wait.P50, d.Wait.P50), P99: max(h.Wait.P99, d.Wait.P99)}
	h.Run = telemetry.Latency{P50: max(h.Run.P50, d.Run.P50), P99: max(h.Run.P99, d.Run.P99)}
	h.SuggestedTimeout = max(h.SuggestedTimeout, d.SuggestedTimeout)
	for _, class := range d.Classes {
		i := slices.IndexFunc(h.Classes, func(c telemetry.Class) bool { return c.Name == class.Name })
		if i < 0 {
			h.Classes = append(h.Classes, class)
			continue
		}
		h.Classes[i].Reserve += class.Reserve
		h.Classes[i].InFlight += class.InFlight
		h.Classes[i].Queued += class.Queued
	}
}

// diagnose uses few severities, so that rows do not swap places under the pointer.
func (h *Health) diagnose() (trouble string, severity int) {
	const noticeable = 0.02
	switch {
	case h.SwitchedOff:
		return "switched off", 1
	case h.Breaker != guard.Closed.String():
		return "its breaker is " + h.Breaker, 3
	case h.FailedPerSecond > noticeable*h.PerSecond:
		worst := ""
		for _, outcome := range slices.Sorted(maps.Keys(h.ByOutcome)) {
			if !isHarmless(outcome) && h.ByOutcome[outcome] > h.ByOutcome[worst] {
				worst = outcome
			}
		}
		return fmt.Sprintf("%.0f%% of calls fail, most as %s", 100*h.FailedPerSecond/h.PerSecond, worst), 3
	case h.Queued > 0 && h.Wait.P50 > max(h.Run.P50, 10):
		return "calls wait longer than they run", 2
	}
	return "", 0
}
