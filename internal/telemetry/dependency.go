package telemetry

import (
	"math"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
)

// Dependency is the live state of one guard on one node. Times are in
// milliseconds, and counts are since the node started.
type Dependency struct {
	Name        string `json:"name"`
	SwitchedOff bool   `json:"switched_off"`
	Breaker     string `json:"breaker"`

	MaxInFlight int     `json:"max_in_flight"`
	Limit       int     `json:"limit" doc:"How many calls may run at present"`
	InFlight    int     `json:"in_flight"`
	Queued      int     `json:"queued"`
	Classes     []Class `json:"classes"`

	Wait             Latency `json:"wait" doc:"For a slot, over the last 10 to 20 s"`
	Run              Latency `json:"run" doc:"Holding a slot, over the last 10 to 20 s"`
	Timeout          float64 `json:"timeout_ms"`
	SuggestedTimeout float64 `json:"suggested_timeout_ms,omitempty" doc:"Three times the p99 when last healthy; absent until that is known"`

	Outcomes map[string]uint64 `json:"outcomes"`
}

// Class is the part of a dependency's slots that one traffic class uses.
type Class struct {
	Name     string `json:"name"`
	Reserve  int    `json:"reserve"`
	InFlight int    `json:"in_flight"`
	Queued   int    `json:"queued"`
}

// Latency is a spread of times.
type Latency struct {
	P50 float64 `json:"p50_ms"`
	P99 float64 `json:"p99_ms"`
}

func describe(g *guard.Guard) Dependency {
	s := g.Stats()
	d := Dependency{
		Name: s.Name, SwitchedOff: s.SwitchedOff, Breaker: s.Breaker.String(),
		MaxInFlight: s.MaxInFlight, Limit: s.Limit, InFlight: s.InFlight, Queued: s.Queued,
		Wait:     Latency{milliseconds(s.Wait.P50), milliseconds(s.Wait.P99)},
		Run:      Latency{milliseconds(s.Run.P50), milliseconds(s.Run.P99)},
		Timeout:  milliseconds(g.Config().Timeout),
		Outcomes: map[string]uint64{},
	}
	// Weir's own calls, from a look-up to an import, are too unlike for one p99 to speak for them.
	if !strings.HasPrefix(s.Name, "weir.") {
		d.SuggestedTimeout = suggestTimeout(s.HealthyP99)
	}
	for _, c := range s.Classes {
		d.Classes = append(d.Classes, Class{c.Name, c.Reserve, c.InFlight, c.Queued})
	}
	for outcome, count := range s.Outcomes {
		if count > 0 {
			d.Outcomes[guard.Outcome(outcome).String()] = count
		}
	}
	return d
}

// suggestTimeout rounds up to 10 ms, and leaves room for a pause in a fast dependency.
func suggestTimeout(healthyP99 time.Duration) float64 {
	if healthyP99 == 0 {
		return 0
	}
	return max(30, 10*math.Ceil(3*milliseconds(healthyP99)/10))
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
