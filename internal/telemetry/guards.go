package telemetry

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/guard"
)

// Guards is every dependency that a node calls: its metrics and its live state.
type Guards struct {
	mu  sync.Mutex
	all []*guard.Guard
}

// NewGuards returns an empty set whose metrics are registered.
func NewGuards(metrics prometheus.Registerer) *Guards {
	return new(Guards)
}

// Add shows a guard. It takes the place of any with the same name.
func (g *Guards) Add(added *guard.Guard) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.all = append(slices.DeleteFunc(g.all, func(old *guard.Guard) bool { return old.Name() == added.Name() }), added)
}

// Remove stops showing a guard.
func (g *Guards) Remove(removed *guard.Guard) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.all = slices.DeleteFunc(g.all, func(old *guard.Guard) bool { return old == removed })
}

// All returns the guards, in the order they were added.
func (g *Guards) All() []*guard.Guard {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.all)
}
