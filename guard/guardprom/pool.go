package guardprom

import (
	"database/sql"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/guard/guardsql"
)

type poolDescs struct {
	size, open, idle, uses, opened, stale, waits, waited, ended, abandoned *prometheus.Desc
}

func (c *Collector) newPoolDescs() poolDescs {
	desc := func(name, help string) *prometheus.Desc { return c.desc("weir_guard_pool_"+name, help, "dependency") }
	return poolDescs{
		size:      desc("size", "The most connections that may be open to one server."),
		open:      desc("open", "Open connections."),
		idle:      desc("idle", "Open connections that are not in use; 0 for HTTP."),
		uses:      desc("uses_total", "Times a call needed a connection."),
		opened:    desc("opened_total", "Connections made; all other uses were of a kept one."),
		stale:     desc("stale_total", "Kept connections that turned out to be closed."),
		waits:     desc("waits_total", "Calls that had a slot but waited for a connection."),
		waited:    desc("wait_seconds_total", "Time that calls with a slot waited for a connection."),
		ended:     desc("statements_ended_total", "Cancelled SQL statements that were ended on the server."),
		abandoned: desc("statements_abandoned_total", "Cancelled SQL statements that may still run on the server."),
	}
}

type (
	poolSeries guard.PoolStats // the counts of members that have left
	poolMember struct{ stats func() guard.PoolStats }
)

func (s *poolSeries) addCounts(stats guard.PoolStats) {
	s.Uses += stats.Uses
	s.Opened += stats.Opened
	s.Stale += stats.Stale
	s.Waits += stats.Waits
	s.Waited += stats.Waited
	s.Ended += stats.Ended
	s.Abandoned += stats.Abandoned
}

// AddPool exports the connections of the dependency called name. stats is called
// at each scrape; for Redis it wraps guardredis.Stats.
func (c *Collector) AddPool(name string, stats func() guard.PoolStats) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, remove = c.pools.add(&c.mu, name, &poolMember{stats}, func(s *poolSeries) { s.addCounts(stats()) })
	return remove
}

// AddDB is [Collector.AddPool] for a pool from guardsql.
func (c *Collector) AddDB(name string, db *sql.DB) (remove func()) {
	return c.AddPool(name, func() guard.PoolStats { return guardsql.Stats(db) })
}

func (c *Collector) collectPool(out *scrape, name string, r *row[poolSeries, *poolMember]) {
	d, sum := &c.poolDescs, r.series
	for _, member := range r.members {
		stats := member.stats()
		sum.addCounts(stats)
		sum.Size = stats.Size
		sum.Open += stats.Open
		sum.Idle += stats.Idle
	}
	out.gauge(d.size, float64(sum.Size), name)
	out.gauge(d.open, float64(sum.Open), name)
	out.gauge(d.idle, float64(sum.Idle), name)
	out.counter(d.uses, sum.Uses, name)
	out.counter(d.opened, sum.Opened, name)
	out.counter(d.stale, sum.Stale, name)
	out.counter(d.waits, sum.Waits, name)
	*out = append(*out, prometheus.MustNewConstMetric(d.waited, prometheus.CounterValue, sum.Waited.Seconds(), name))
	out.counter(d.ended, sum.Ended, name)
	out.counter(d.abandoned, sum.Abandoned, name)
}

type (
	phaseSeries [guardhttp.NumPhases]histogram
	phaseMember struct{ transport *guardhttp.Transport }
)

// AddTransport is [Collector.AddPool] for an HTTP transport, and also times its
// phases. It takes the place of the transport's observer.
func (c *Collector) AddTransport(name string, transport *guardhttp.Transport) (remove func()) {
	removePool := c.AddPool(name, transport.Stats)
	c.mu.Lock()
	defer c.mu.Unlock()
	series, removePhases := c.transports.add(&c.mu, name, &phaseMember{transport}, func(*phaseSeries) { transport.Observe(nil) })
	transport.Observe(func(phase guardhttp.Phase, took time.Duration) { series[phase].observe(took) })
	return func() {
		removePool()
		removePhases()
	}
}

func (c *Collector) collectPhases(out *scrape, name string, r *row[phaseSeries, *phaseMember]) {
	for phase := range r.series {
		out.histogram(c.phases, &r.series[phase], name, guardhttp.Phase(phase).String())
	}
}
