package intake

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	records, errors *prometheus.CounterVec
	lag, up         *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	return metrics{
		records: with.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_push_input_records_total", Help: "Records taken from a queue, repeats included.",
		}, []string{"input", "result"}),
		errors: with.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_push_input_errors_total", Help: "Failures that were tried again.",
		}, []string{"input", "step"}),
		lag: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "weir_push_input_lag_records", Help: "Records not yet committed, by all nodes together.",
		}, []string{"input", "topic"}),
		up: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "weir_push_input_up", Help: "1 if the queue answered the last question about its lag.",
		}, []string{"input"}),
	}
}

// inputMetrics are the series of one input.
type inputMetrics struct {
	published, setAside prometheus.Counter
	errors              *prometheus.CounterVec
	lag                 *prometheus.GaugeVec
	up                  prometheus.Gauge
}

func (m metrics) of(input string) inputMetrics {
	label := prometheus.Labels{"input": input}
	of := inputMetrics{
		published: m.records.WithLabelValues(input, "published"), setAside: m.records.WithLabelValues(input, "set_aside"),
		errors: m.errors.MustCurryWith(label), lag: m.lag.MustCurryWith(label), up: m.up.With(label),
	}
	for _, step := range []string{"read", "store", "commit", "lag"} {
		of.errors.WithLabelValues(step)
	}
	return of
}

// setLag keeps the last known lag of a topic that is not in lags.
func (m inputMetrics) setLag(lags map[string]int64, up bool) {
	for topic, lag := range lags {
		m.lag.WithLabelValues(topic).Set(float64(lag))
	}
	if up {
		m.up.Set(1)
	} else {
		m.up.Set(0)
	}
}
