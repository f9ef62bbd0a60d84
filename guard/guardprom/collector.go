// Package guardprom exports guards, gates and their pools to Prometheus.
//
// One [Collector] serves any number of them. They may come and go while it is
// registered, as they do when a configuration is reloaded.
package guardprom

import (
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector is a [prometheus.Collector]. It is safe for concurrent use.
//
// Each Add method returns a function that removes what it added. Things of one
// kind that share a name share their series, so to replace one without a gap
// or a reset, add the new one before removing the old. The series go with the
// last.
type Collector struct {
	guardDescs, gateDescs gateDescs
	breakerDescs          breakerDescs
	poolDescs             poolDescs
	phases                *prometheus.Desc
	limited, forgotten    *prometheus.Desc
	all                   []*prometheus.Desc

	mu         sync.Mutex
	guards     table[guardSeries, *guardMember]
	gates      table[gateSeries, *gateMember]
	pools      table[poolSeries, *poolMember]
	transports table[phaseSeries, *phaseMember]
	limiters   table[limiterSeries, *limiterMember]
}

// NewCollector returns an empty collector, to be registered once.
func NewCollector() *Collector {
	c := new(Collector)
	c.guardDescs = c.newGateDescs("weir_guard_", "dependency")
	c.gateDescs = c.newGateDescs("weir_admission_", "gate")
	c.breakerDescs = c.newBreakerDescs()
	c.poolDescs = c.newPoolDescs()
	c.phases = c.desc("weir_guard_http_phase_seconds", "Time for DNS, connect, TLS and the first byte.", "dependency", "phase")
	c.limited = c.desc("weir_guard_rate_limited_total", "Calls that a rate limiter refused.", "limiter")
	c.forgotten = c.desc("weir_guard_rate_keys_forgotten_total", "Keys that a rate limiter dropped for want of room.", "limiter")
	return c
}

func (c *Collector) desc(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc(name, help, labels, nil)
	c.all = append(c.all, desc)
	return desc
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	for _, metric := range c.snapshot() {
		metrics <- metric
	}
}

func (c *Collector) snapshot() scrape {
	c.mu.Lock()
	defer c.mu.Unlock()
	var s scrape
	for name, row := range c.guards {
		c.collectGuard(&s, name, row)
	}
	for name, row := range c.gates {
		c.collectGate(&s, name, row)
	}
	for name, row := range c.pools {
		c.collectPool(&s, name, row)
	}
	for name, row := range c.transports {
		c.collectPhases(&s, name, row)
	}
	for name, row := range c.limiters {
		c.collectLimiter(&s, name, row)
	}
	return s
}

// scrape gathers the metrics of one collection.
type scrape []prometheus.Metric

func (s *scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
}

func (s *scrape) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...))
}

func (s *scrape) histogram(desc *prometheus.Desc, h *histogram, labels ...string) {
	*s = append(*s, h.metric(desc, labels...))
}

// label makes a name safe as a label's value.
func label(name string) string { return strings.ToValidUTF8(name, "?") }

// A table holds, by name, the series S that the members M of that name share.
type table[S any, M comparable] map[string]*row[S, M]

type row[S any, M comparable] struct {
	series  S
	members []M // the newest last
}

// add is called with mu held. remove takes it, and then calls leave, once.
func (t *table[S, M]) add(mu *sync.Mutex, name string, member M, leave func(*S)) (series *S, remove func()) {
	if *t == nil {
		*t = table[S, M]{}
	}
	name = label(name)
	r := (*t)[name]
	if r == nil {
		r = new(row[S, M])
		(*t)[name] = r
	}
	r.members = append(r.members, member)
	return &r.series, sync.OnceFunc(func() {
		mu.Lock()
		defer mu.Unlock()
		leave(&r.series)
		if r.members = slices.DeleteFunc(r.members, func(m M) bool { return m == member }); len(r.members) == 0 {
			delete(*t, name)
		}
	})
}
