package outbox

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	depth, parked, bytes, oldestAge       *prometheus.GaugeVec
	accepted, refused, attempts, withheld *prometheus.CounterVec
	lag                                   *prometheus.HistogramVec
	pruned                                prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	const prefix = "weir_outbox_"
	factory := promauto.With(registry)
	gauge := func(name, help string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{"source", "lane"})
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	return &metrics{
		depth:     gauge("depth", "Deliveries that wait or are being attempted, over all nodes."),
		parked:    gauge("parked", "Deliveries that wait for an operator, over all nodes."),
		bytes:     gauge("backlog_bytes", "Bodies of the waiting and parked deliveries, over all nodes."),
		oldestAge: gauge("oldest_age_seconds", "Time since the oldest waiting delivery was accepted."),
		accepted:  counter("accepted_total", "New deliveries stored by this node.", "source", "lane"),
		refused:   counter("refused_total", "Well-formed deliveries that were not stored.", "source", "outcome"),
		attempts:  counter("attempts_total", "Attempts, by how they ended.", "source", "lane", "outcome"),
		withheld:  counter("withheld_total", "Attempts that the guard refused or Weir cut, which do not count.", "source", "lane", "outcome"),
		lag: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "lag_seconds", Help: "Time from acceptance to the target's 2xx.", Buckets: prometheus.ExponentialBuckets(0.005, 4, 12),
		}, []string{"source", "lane"}),
		pruned: factory.NewCounter(prometheus.CounterOpts{Name: prefix + "pruned_total", Help: "Finished deliveries removed."}),
	}
}

func (m *metrics) showDepths(depths []depth) {
	for _, d := range depths {
		m.depth.WithLabelValues(d.source, d.lane).Set(float64(d.waiting))
		m.parked.WithLabelValues(d.source, d.lane).Set(float64(d.parked))
		m.bytes.WithLabelValues(d.source, d.lane).Set(float64(d.kib << 10))
		m.oldestAge.WithLabelValues(d.source, d.lane).Set(d.oldestAge().Seconds())
	}
}

func (m *metrics) attempted(r *result) {
	m.attempts.WithLabelValues(r.source, r.lane, r.outcome.String()).Inc()
	if r.state == delivered {
		m.lag.WithLabelValues(r.source, r.lane).Observe(r.at.Sub(r.id.acceptedAt()).Seconds())
	}
}
