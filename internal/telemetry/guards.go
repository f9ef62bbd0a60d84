package telemetry

import (
	"maps"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardprom"
)

// Guards is every dependency that a node calls: its metrics and its live state.
type Guards struct {
	// Metrics also takes gates, pools, transports and rate limiters.
	Metrics *guardprom.Collector

	mu    sync.Mutex
	shown []shownGuard
}

type shownGuard struct {
	*guard.Guard
	removeMetrics func()
}

// NewGuards returns an empty set whose metrics are registered.
func NewGuards(metrics prometheus.Registerer) *Guards {
	g := &Guards{Metrics: guardprom.NewCollector()}
	metrics.MustRegister(g.Metrics)
	return g
}

// Add shows a guard. Its state takes the place of any other with its name.
func (g *Guards) Add(added *guard.Guard) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shown = append(g.shown, shownGuard{added, g.Metrics.Add(added)})
}

// Remove stops showing a guard.
func (g *Guards) Remove(removed *guard.Guard) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i := slices.IndexFunc(g.shown, func(s shownGuard) bool { return s.Guard == removed }); i >= 0 {
		g.shown[i].removeMetrics()
		g.shown = slices.Delete(g.shown, i, i+1)
	}
}

// Dependencies returns each guard's state, by name.
func (g *Guards) Dependencies() []Dependency {
	g.mu.Lock()
	newest := map[string]*guard.Guard{}
	for _, s := range g.shown {
		newest[s.Name()] = s.Guard
	}
	g.mu.Unlock()
	var all []Dependency
	for _, name := range slices.Sorted(maps.Keys(newest)) {
		all = append(all, describe(newest[name]))
	}
	return all
}
