package socket

import (
	"net/netip"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	refused, disconnects, writeTimeouts *prometheus.CounterVec
	networks                            map[netip.Prefix]bool // that have a label; the timer's own
	shed                                prometheus.Counter
	lag                                 prometheus.Histogram

	lagNow, lagBefore atomic.Int64 // the worst in this window, and in the last
}

func newMetrics(s *Server, registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	gauge := func(name, help string, value func() int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	gauge("weir_push_connections", "Open connections.", func() int64 { return int64(s.listener.Connections()) })
	gauge("weir_push_slow_connections", "Connections whose socket is full.", s.blocked.Load)
	gauge("weir_push_queued_bytes", "Memory held by all queues.", s.queued.Load)
	gauge("weir_push_unparsed_bytes", "Memory held by requests and messages that are still arriving.", s.unparsed.Load)
	m := &metrics{
		refused: with.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_push_refused_total", Help: "Connections refused before the upgrade.",
		}, []string{"reason"}),
		disconnects: with.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_push_disconnects_total", Help: "Connections ended, by close code; 1006 is an end without a close frame.",
		}, []string{"code"}),
		writeTimeouts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "weir_push_write_timeouts_total", Help: "Connections cut because they accepted no byte in time, by the client's /16 or IPv6 /32.",
		}, []string{"network"}),
		networks: map[netip.Prefix]bool{},
		shed: with.NewCounter(prometheus.CounterOpts{
			Name: "weir_push_shed_total", Help: "Slow connections cut because all queues together were at their bound.",
		}),
		lag: with.NewHistogram(prometheus.HistogramOpts{
			Name: "weir_push_message_lag_seconds", Help: "From a publish to the socket, for the oldest message of each frame.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}),
	}
	m.writeTimeouts.WithLabelValues(otherNetwork)
	return m
}

// The first maxNetworks networks with a write timeout get a label of their own.
const (
	maxNetworks  = 64
	otherNetwork = "other"
)

func (m *metrics) timedOut(client netip.Addr) {
	bits, label := 32, otherNetwork
	if client.Is4() {
		bits = 16
	}
	if network, err := client.Prefix(bits); err == nil && (m.networks[network] || len(m.networks) < maxNetworks) {
		m.networks[network], label = true, network.String()
	}
	m.writeTimeouts.WithLabelValues(label).Inc()
}

// lagWindow is how long worstLag remembers, at least.
const lagWindow = 5 * ticksPerSecond

func (m *metrics) lagged(lag time.Duration) {
	m.lag.Observe(lag.Seconds())
	if int64(lag) > m.lagNow.Load() {
		m.lagNow.Store(int64(lag)) // losing a race with another flusher costs one sample
	}
}

func (m *metrics) nextLagWindow() { m.lagBefore.Store(m.lagNow.Swap(0)) }

func (m *metrics) worstLag() time.Duration {
	return time.Duration(max(m.lagNow.Load(), m.lagBefore.Load()))
}

// closed folds the codes that clients and applications make up into one label.
func (m *metrics) closed(why Reason) {
	code := "other"
	if why.Code < 1016 || why.Code >= 3000 && why.Code < 3016 || why.Code >= 3500 && why.Code < 3510 {
		code = strconv.Itoa(int(why.Code))
	}
	m.disconnects.WithLabelValues(code).Inc()
}
