package gateway

import (
	"net/http"
	"reflect"
	"sync/atomic"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/source"
)

// A table is one config, ready to serve. A request keeps the one it began with.
type table struct {
	config  Config
	routes  map[string]*route
	router  *router
	handler http.Handler // the router, behind CORS

	gate     *guard.Gate
	hideGate func()   // from the metrics
	limit    *limiter // nil for none
	memory   *memo.Store
	bodies   *listen.BodyRoom
	sources  []*source.Source

	holders atomic.Int64 // the requests, and one while it is in force
}

// inherit keeps the state of whatever did not change.
func (t *table) inherit(old *table) {
	if old == nil {
		return
	}
	if reflect.DeepEqual(t.config.Admission, old.config.Admission) {
		t.gate, t.hideGate = old.gate, old.hideGate
	}
	if t.config.Memory == old.config.Memory {
		t.memory = old.memory
	}
	t.limit.inherit(old.limit)
	for pattern, r := range t.routes {
		if before := old.routes[pattern]; before != nil {
			r.limit.inherit(before.limit)
		}
	}
}

func (t *table) bind(g *Gateway) {
	acquire := func(name string) *source.Source {
		s, ok := g.Sources.Acquire(name)
		if !ok {
			panic("gateway: a config was applied before its source " + name)
		}
		t.sources = append(t.sources, s)
		return s
	}
	for _, r := range t.routes {
		r.limit.start(g, r.pattern)
		r.gateway, r.table, r.metrics = g, t, g.metrics.forRoute(r.pattern)
		if r.proxy != nil {
			r.proxy.source = acquire(r.config.Proxy)
		}
		for _, p := range r.parts {
			p.source = acquire(p.config.From)
		}
	}
	t.limit.start(g, "gateway")
	t.router.gateway = g
	t.holders.Store(1)
}

// stopUnlessIn ends the upkeep of whatever next has not inherited.
func (t *table) stopUnlessIn(next *table) {
	if t.gate != next.gate {
		t.hideGate()
	}
	t.limit.stopUnlessIn(next.limit)
	for pattern, r := range t.routes {
		var heir *limiter
		if after := next.routes[pattern]; after != nil {
			heir = after.limit
		}
		r.limit.stopUnlessIn(heir)
	}
}
