package gateway

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirproject/weir/guard"
)

type metrics struct {
	requests, degraded, cached, unlogged, unshared *prometheus.CounterVec
	seconds                                        *prometheus.HistogramVec
}

func newMetrics(g *Gateway) *metrics {
	with := promauto.With(g.Metrics)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: "weir_gateway_" + name, Help: help}, append([]string{"route"}, labels...))
	}
	memory := func() (stats guard.StaleStats) {
		if t := g.table.Load(); t != nil {
			stats = t.memory.Stats()
		}
		return stats
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_gateway_memory_bytes", Help: "The size of the stale and cached results."},
		func() float64 { return float64(memory().Size) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "weir_gateway_memory_evicted_total", Help: "Results dropped for want of room."},
		func() float64 { return float64(memory().Evicted) })
	return &metrics{
		unshared: counter("rate_unshared_total", "Requests that a cluster-wide rate limit let in but could not tell the other nodes of."),
		requests: counter("requests_total", "Requests, by how they ended. A degraded answer is ok.", "outcome"),
		degraded: counter("degraded_total", "Parts, or as * whole pages, that fell back.", "part", "from"),
		cached:   counter("cache_hits_total", "Parts answered from their cache.", "part"),
		unlogged: counter("log_lines_dropped_total", "Slow or failed requests past the log's rate."),
		seconds: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "weir_gateway_request_seconds", Help: "From a request's arrival to the end of its answer.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
		}, []string{"route"}),
	}
}

// routeMetrics spares a request the look-up by label.
type routeMetrics struct {
	seconds  prometheus.Observer
	requests [guard.NumOutcomes]func() prometheus.Counter // a series begins with its first request
}

func (m *metrics) forRoute(pattern string) *routeMetrics {
	r := &routeMetrics{seconds: m.seconds.WithLabelValues(pattern)}
	for outcome := range r.requests {
		r.requests[outcome] = sync.OnceValue(func() prometheus.Counter {
			return m.requests.WithLabelValues(pattern, guard.Outcome(outcome).String())
		})
	}
	r.requests[guard.OK]()
	return r
}

func (m *metrics) forgetRemoved(old, next *table) {
	for pattern := range old.routes {
		if next.routes[pattern] == nil {
			for _, vector := range []*prometheus.MetricVec{m.requests.MetricVec, m.degraded.MetricVec, m.cached.MetricVec, m.unlogged.MetricVec, m.unshared.MetricVec, m.seconds.MetricVec} {
				vector.DeletePartialMatch(prometheus.Labels{"route": pattern})
			}
		}
	}
}
