package app

import (
	"slices"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/internal/config"
	"github.com/weirproject/weir/internal/gateway"
	"github.com/weirproject/weir/internal/outbox"
	"github.com/weirproject/weir/internal/source"
)

// sourcing is what the gateway and the outbox share.
type sourcing struct {
	sources *source.Set      // nil until openSources
	gateway *gateway.Gateway // nil unless it runs here
	outbox  *outbox.Service  // nil until openOutbox
}

// openSources returns the sources, which follow reloads and switches. The
// first service that needs them opens them.
func (a *App) openSources() (*source.Set, error) {
	if a.sources != nil {
		return a.sources, nil
	}
	a.sources = source.NewSet(a.showSource)
	a.sources.Cluster = a.redis
	a.metrics.MustRegister(a.sources)
	a.onClose(a.sources.Close)
	a.controls.Watch(a.switchSources)
	a.onReload(a.applySources)
	return a.sources, a.applySources(a.cfg)
}

// applySources changes the sources and the routes on them together, or neither.
func (a *App) applySources(cfg *config.Config) (err error) {
	applyRoutes := func() {}
	if a.gateway != nil {
		if applyRoutes, err = a.gateway.Prepare(cfg.Gateway, cfg.Sources); err != nil {
			return err
		}
	}
	if err := a.sources.Apply(cfg.Sources); err != nil {
		return err
	}
	applyRoutes()
	a.controls.DeclareSwitches(slices.Concat(a.sources.Names(), cfg.Gateway.SwitchNames()))
	a.switchSources() // one may have been turned while it was opening
	return nil
}

func (a *App) showSource(s *source.Source) (retired func()) {
	s.Guard.Switch().Set(a.controls.On(s.Name))
	a.guards.Add(s.Guard)
	removePool := func() {}
	switch metrics := a.guards.Metrics; {
	case s.HTTP != nil:
		removePool = metrics.AddTransport(s.Name, s.HTTP.Transport)
	case s.SQL != nil:
		removePool = metrics.AddDB(s.Name, s.SQL.Reads)
	case s.Redis != nil:
		removePool = metrics.AddPool(s.Name, func() guard.PoolStats { return guardredis.Stats(s.Redis.Client) })
	}
	return func() {
		a.guards.Remove(s.Guard)
		removePool()
	}
}

func (a *App) switchSources() {
	for _, name := range a.sources.Names() {
		if s, ok := a.sources.Acquire(name); ok {
			s.Guard.Switch().Set(a.controls.On(name))
			s.Release()
		}
	}
}
