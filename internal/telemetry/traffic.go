package telemetry

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// Traffic is what a service, or one gateway route, has done since the node started.
type Traffic struct {
	Service         string             `json:"service"`
	Route           string             `json:"route,omitempty"`
	Outcomes        map[string]float64 `json:"outcomes"`
	Fallbacks       float64            `json:"fallbacks,omitempty"`
	Connections     float64            `json:"connections,omitempty" doc:"Of push, at present"`
	SlowConnections float64            `json:"slow_connections,omitempty"`
	Bounds          []float64          `json:"bounds" doc:"Of the latency buckets, in seconds"`
	Within          []float64          `json:"within" doc:"How many took at most each bound; the last entry counts all"`
}

// trafficMetrics says which metrics tell a service's traffic. Reading them back
// means that the hot paths count nothing twice.
var trafficMetrics = map[string]struct {
	service string
	add     func(*Traffic, *dto.Metric)
}{
	"weir_links_requests_total":     {"links", (*Traffic).addOutcome},
	"weir_links_request_seconds":    {"links", (*Traffic).addLatency},
	"weir_gateway_requests_total":   {"gateway", (*Traffic).addOutcome},
	"weir_gateway_request_seconds":  {"gateway", (*Traffic).addLatency},
	"weir_gateway_degraded_total":   {"gateway", func(t *Traffic, m *dto.Metric) { t.Fallbacks += m.GetCounter().GetValue() }},
	"weir_push_deliveries_total":    {"push", (*Traffic).addOutcome},
	"weir_push_refused_total":       {"push", func(t *Traffic, m *dto.Metric) { t.Outcomes["refused"] += m.GetCounter().GetValue() }},
	"weir_push_connections":         {"push", func(t *Traffic, m *dto.Metric) { t.Connections = m.GetGauge().GetValue() }},
	"weir_push_slow_connections":    {"push", func(t *Traffic, m *dto.Metric) { t.SlowConnections = m.GetGauge().GetValue() }},
	"weir_push_message_lag_seconds": {"push", (*Traffic).addLatency},
	"weir_outbox_attempts_total":    {"outbox", (*Traffic).addOutcome},
	"weir_outbox_lag_seconds":       {"outbox", (*Traffic).addLatency},
}

// ReadTraffic returns the traffic of each service and route in metrics.
func ReadTraffic(metrics prometheus.Gatherer) []Traffic {
	families, _ := metrics.Gather() // it returns what it could gather
	found := map[[2]string]Traffic{}
	for _, family := range families {
		source, ok := trafficMetrics[family.GetName()]
		if !ok {
			continue
		}
		for _, metric := range family.GetMetric() {
			key := [2]string{source.service, label(metric, "route")}
			traffic, ok := found[key]
			if !ok {
				traffic = Traffic{Service: key[0], Route: key[1], Outcomes: map[string]float64{}}
			}
			source.add(&traffic, metric)
			found[key] = traffic
		}
	}
	return slices.Collect(maps.Values(found))
}

func (t *Traffic) addOutcome(m *dto.Metric) {
	if count := m.GetCounter().GetValue(); count > 0 {
		t.Outcomes[cmp.Or(label(m, "outcome"), "ok")] += count
	}
}

func (t *Traffic) addLatency(m *dto.Metric) {
	buckets := m.GetHistogram().GetBucket()
	if t.Within == nil {
		t.Bounds, t.Within = make([]float64, len(buckets)), make([]float64, len(buckets)+1)
	}
	for i, bucket := range buckets {
		t.Bounds[i] = bucket.GetUpperBound()
		t.Within[i] += float64(bucket.GetCumulativeCount())
	}
	t.Within[len(buckets)] += float64(m.GetHistogram().GetSampleCount())
}

func label(m *dto.Metric, name string) string {
	for _, pair := range m.GetLabel() {
		if pair.GetName() == name {
			return pair.GetValue()
		}
	}
	return ""
}
