// Package gateway answers a request from several sources under one budget, and
// degrades part by part.
//
// A request goes from the router (router.go) through the door (door.go) to its
// route's parts (aggregate.go, part.go, answer.go) or its proxy (proxy.go).
package gateway

import (
	"log/slog"
	"net/http"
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
