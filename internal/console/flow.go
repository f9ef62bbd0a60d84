package console

import (
	"maps"
	"slices"

	"github.com/weirproject/weir/internal/telemetry"
)

// Flow is the traffic of a service or a route. For push that is messages to
// clients and their lag; for the outbox, attempts and the time to a 2xx.
type Flow struct {
	Name string `json:"name"`
	Rates
	FallbacksPerSecond float64           `json:"fallbacks_per_second"`
	Latency            telemetry.Latency `json:"latency" doc:"Estimated from histogram buckets; zero without traffic"`

	bounds, within []float64
}

type flows map[string]*Flow

func (f flows) named(name string) *Flow {
	if f[name] == nil {
		f[name] = &Flow{Name: name}
	}
	return f[name]
}

func (f flows) sorted() []Flow {
	list := []Flow{}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		flow := *f[name]
		flow.Latency = telemetry.Latency{P50: flow.quantile(0.5), P99: flow.quantile(0.99)}
		list = append(list, flow)
	}
	return list
}

func flowsOf(spans []span) (services, routes []Flow) {
	byService, byRoute := flows{}, flows{}
	for _, s := range spans {
		for _, service := range s.now.Services {
			byService.named(service)
		}
		earlier := map[[2]string]telemetry.Traffic{}
		for _, traffic := range s.before.Traffic {
			earlier[[2]string{traffic.Service, traffic.Route}] = traffic
		}
		for _, now := range s.now.Traffic {
			before := earlier[[2]string{now.Service, now.Route}]
			byService.named(now.Service).add(s, before, now)
			if now.Route != "" {
				byRoute.named(now.Route).add(s, before, now)
			}
		}
	}
	return byService.sorted(), byRoute.sorted()
}

func (f *Flow) add(s span, before, now telemetry.Traffic) {
	for outcome, count := range now.Outcomes {
		f.Rates.add(outcome, s.rate(before.Outcomes[outcome], count))
	}
	f.FallbacksPerSecond += s.rate(before.Fallbacks, now.Fallbacks)
	if f.within == nil && now.Within != nil {
		f.bounds, f.within = now.Bounds, make([]float64, len(now.Within))
	}
	if !slices.Equal(f.bounds, now.Bounds) { // a node of another version
		return
	}
	for i, count := range now.Within {
		var was float64
		if i < len(before.Within) {
			was = before.Within[i]
		}
		f.within[i] += s.rate(was, count)
	}
}

// quantile returns milliseconds, interpolated within a bucket as Prometheus does.
func (f *Flow) quantile(q float64) float64 {
	if len(f.within) == 0 || f.within[len(f.bounds)] == 0 {
		return 0
	}
	rank := q * f.within[len(f.bounds)]
	var lower, below float64
	for i, bound := range f.bounds {
		if f.within[i] >= rank {
			return 1000 * (lower + (bound-lower)*(rank-below)/(f.within[i]-below))
		}
		lower, below = bound, f.within[i]
	}
	return 1000 * lower
}
