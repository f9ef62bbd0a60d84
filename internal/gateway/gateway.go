// Package gateway answers a request from several sources under one budget, and
// degrades part by part.
//
// A request goes from the router (router.go) through the door (door.go) to its
// route's parts (aggregate.go, part.go, answer.go) or its proxy (proxy.go).
package gateway

import (
	"log/slog"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/guard/guardprom"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/control"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/source"
	"github.com/weirproject/weir/internal/telemetry"
)

// Options is what a gateway is built from.
type Options struct {
	Sources  *source.Set
	Redis    redis.UniversalClient // the cluster's, or nil
	Verifier *auth.Verifier
	Controls *control.Controls
	Proxies  listen.Proxies
	Timeouts listen.Timeouts // of the listener
	Enqueue  call.Enqueue
	Metrics  prometheus.Registerer
	Log      *slog.Logger
	Tracer   *telemetry.Tracer
	// Collector exports the admission gate and the rate limits.
	Collector *guardprom.Collector
}

// Gateway is the handler of the gateway's listener.
type Gateway struct {
	Options
	metrics *metrics
	table   atomic.Pointer[table]
	closing sync.WaitGroup // replaced tables, and the upkeep of shared limits
}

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
	sources  []*source.Source

	holders atomic.Int64 // the requests, and one while it is in force
}

// New returns a gateway that serves once a config is applied.
func New(options Options) *Gateway {
	g := &Gateway{Options: options}
	g.metrics = newMetrics(g)
	return g
}

// Prepare compiles a config, and returns the function that puts it in force.
// Call that once the sources match. Until then, and after an error, nothing
// has changed. Only one config may be on its way at a time.
func (g *Gateway) Prepare(config Config, sources source.Configs) (apply func(), err error) {
	next, err := compileChecked(config, sources, g.Enqueue)
	if err != nil {
		return nil, err
	}
	return func() {
		old := g.table.Load()
		next.inherit(old)
		next.bind(g)
		g.table.Store(next)
		if old == nil || old.gate != next.gate {
			next.hideGate = g.Collector.AddGate(next.gate)
		}
		if old != nil {
			g.metrics.forgetRemoved(old, next)
			old.stopUnlessIn(next)
			g.release(old)
		}
	}, nil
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

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t := g.hold()
	if t == nil {
		guardhttp.NewProblem(guard.Overloaded, "the server is stopping").Write(w)
		return
	}
	defer g.release(t)
	t.handler.ServeHTTP(w, r)
}

// hold returns nil once the gateway is closed.
func (g *Gateway) hold() *table {
	for {
		t := g.table.Load()
		holders := t.holders.Load()
		if holders > 0 && t.holders.CompareAndSwap(holders, holders+1) {
			return t
		}
		if holders == 0 && g.table.Load() == t {
			return nil
		}
	}
}

// release closes a replaced table off the path of its last request.
func (g *Gateway) release(t *table) {
	if t.holders.Add(-1) > 0 {
		return
	}
	g.closing.Go(func() {
		for _, r := range t.routes {
			for _, p := range r.parts {
				p.flights.Wait()
			}
		}
		for _, s := range t.sources {
			s.Release()
		}
	})
}

// Close lets go of the sources. Call it after the listener has shut down.
func (g *Gateway) Close() {
	if t := g.table.Load(); t != nil {
		t.stopUnlessIn(&table{})
		g.release(t)
	}
	g.closing.Wait()
}
