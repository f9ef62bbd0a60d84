package hub

import (
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirproject/weir/internal/push/wire"
)

type metrics struct {
	subscriptions, behind atomic.Int64

	published, full map[Delivery]prometheus.Counter
	commandErrors   *prometheus.CounterVec

	queued, duplicates, coalesced, redeliveries, acks prometheus.Counter
	recovered, unrecovered, overtaken, feedErrors     prometheus.Counter
	announcementsDropped, latestEvicted, repairs      prometheus.Counter
}

func (m *metrics) register(h *Hub, registry prometheus.Registerer) {
	with := promauto.With(prometheus.WrapRegistererWithPrefix("weir_push_", registry))
	gauge := func(name, help string, value func() int) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	by := func(label, name, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	byDelivery := func(name, help string, kinds ...Delivery) map[Delivery]prometheus.Counter {
		vec, counters := by("delivery", name, help), map[Delivery]prometheus.Counter{}
		for _, kind := range kinds {
			counters[kind] = vec.WithLabelValues(string(kind))
		}
		return counters
	}
	gauge("users", "Users with a connection.", h.users.count)
	gauge("channels", "Channels with a subscriber.", func() int { return h.Stats().Channels })
	gauge("subscriptions", "Subscriptions.", func() int { return int(m.subscriptions.Load()) })
	gauge("subscriptions_behind", "Subscriptions that are being fed from the inbox.", func() int { return int(m.behind.Load()) })
	m.published = byDelivery("published_total", "Messages published.", Durable, Latest, Acked, Live)
	m.full = byDelivery("queue_full_total", "Messages that found a client's queue full.", Durable, Acked, Live)
	m.commandErrors = by("code", "command_errors_total", "Commands answered with an error.")
	m.queued = counter("deliveries_total", "Messages queued for a client.")
	m.duplicates = counter("duplicates_total", "Publishes that repeated an idempotency key.")
	m.coalesced = counter("coalesced_total", "Values that a newer one replaced before they were sent.")
	m.redeliveries = counter("redeliveries_total", "Notices sent again on one connection for want of an ack.")
	m.acks = counter("acks_total", "Acknowledgements.")
	recoveries := by("recovered", "recoveries_total", "Subscriptions that asked for what they had missed.")
	m.recovered, m.unrecovered = recoveries.WithLabelValues("true"), recoveries.WithLabelValues("false")
	m.overtaken = counter("overtaken_total", "Subscriptions that fell behind retention.")
	m.feedErrors = counter("catch_up_errors_total", "Failed reads for a subscription that is behind; they are tried again.")
	m.announcementsDropped = counter("join_leave_dropped_total", "Joins and leaves that a full queue went without.")
	m.repairs = counter("repairs_total", "Checks of this node's channels against the inbox.")
	m.latestEvicted = counter("latest_evicted_total", "Current values forgotten at push.latest_memory.")
}

func (m *metrics) commandFailed(err *wire.Error) {
	m.commandErrors.WithLabelValues(strconv.Itoa(int(err.Code))).Inc()
}
