package cache

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	process, redis, sql tierCounts
	queries             prometheus.Counter
}

type tierCounts struct{ hit, miss, failed prometheus.Counter }

func (t tierCounts) count(hits, lookups int) {
	t.hit.Add(float64(hits))
	t.miss.Add(float64(lookups - hits))
}

func (c *Cache) registerMetrics(registerer prometheus.Registerer) {
	with := promauto.With(registerer)
	lookups := with.NewCounterVec(prometheus.CounterOpts{Name: "weir_links_lookups_total", Help: "Codes looked up in each tier."},
		[]string{"tier", "result"})
	tier := func(name string) tierCounts {
		return tierCounts{lookups.WithLabelValues(name, "hit"), lookups.WithLabelValues(name, "miss"), lookups.WithLabelValues(name, "failed")}
	}
	c.metrics = metrics{
		process: tier("process"), redis: tier("redis"), sql: tier("sql"),
		queries: with.NewCounter(prometheus.CounterOpts{Name: "weir_links_load_queries_total", Help: "SQL queries for links that no cache had."}),
	}
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("weir_links_cache_entries", "Links held in this process.", func() float64 { return float64(c.links.EstimatedSize()) })
	gauge("weir_links_cache_bytes", "Their share of links.cache.size.", func() float64 { return float64(c.links.WeightedSize()) })
	gauge("weir_links_loads_waiting", "Codes queued to be loaded.", func() float64 {
		c.mu.Lock()
		defer c.mu.Unlock()
		return float64(len(c.queue))
	})
}
