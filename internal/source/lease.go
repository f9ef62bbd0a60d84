package source

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard/quota"
)

// leaseWait outlasts the time for which a new ledger grants nothing.
const leaseWait = 7 * time.Second

// shareCap holds the source to its part of cluster_max_in_flight: a lease on
// the cluster's Redis, or else a fixed share.
func (s *Source) shareCap(cluster redis.UniversalClient) (err error) {
	total := s.Config.ClusterMaxInFlight
	switch {
	case total == 0:
		return nil
	case cluster == nil || s.Config.ClusterReplicas > 0:
		share, err := s.Config.staticShare()
		s.Guard.SetQuota(share)
		return err
	}
	if s.lease, err = quota.NewLease(cluster, s.Guard, quota.Config{Total: total}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.lease.Run(ctx) })
	s.endLease = func() {
		cancel()
		running.Wait()
	}
	return nil
}

func (c Config) staticShare() (int, error) {
	return quota.StaticShare(c.ClusterMaxInFlight, max(c.ClusterReplicas, 1), 0)
}

// awaitLease holds a source back until it has slots, so that the one it replaces,
// or the other nodes, serve on meanwhile. A start does not wait out a new ledger.
func (s *Source) awaitLease(deadline time.Time, replacing bool) {
	for s.lease != nil && time.Now().Before(deadline) {
		if stats := s.lease.Stats(); stats.Slots > 0 || stats.Err != nil || stats.Rebuilding && !replacing {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func leaseDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("weir_source_lease_"+name, help, []string{"dependency"}, nil)
}

var (
	leaseSlots    = leaseDesc("slots", "This node's share of cluster_max_in_flight.")
	leaseFailures = leaseDesc("failures_total", "Renewals that failed.")
	leaseLapses   = leaseDesc("lapses_total", "Leases that ran out, which cancels their calls.")
)

// Describe implements [prometheus.Collector].
func (s *Set) Describe(descs chan<- *prometheus.Desc) {
	descs <- leaseSlots
	descs <- leaseFailures
	descs <- leaseLapses
}

// Collect implements [prometheus.Collector].
func (s *Set) Collect(metrics chan<- prometheus.Metric) {
	s.mu.RLock()
	sources := s.byName
	s.mu.RUnlock()
	for name, source := range sources {
		if source.lease != nil {
			stats := source.lease.Stats()
			metrics <- prometheus.MustNewConstMetric(leaseSlots, prometheus.GaugeValue, float64(stats.Slots), name)
			metrics <- prometheus.MustNewConstMetric(leaseFailures, prometheus.CounterValue, float64(stats.Failures), name)
			metrics <- prometheus.MustNewConstMetric(leaseLapses, prometheus.CounterValue, float64(stats.Lapses), name)
		}
	}
}
