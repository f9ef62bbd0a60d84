package app

import (
	"slices"

	"github.com/weirproject/weir/internal/config"
	"github.com/weirproject/weir/internal/source"
)

// sourcing is what the gateway and the outbox share.
type sourcing struct {
	sources *source.Set // nil until openSources
}

// openSources returns the sources, which follow reloads and switches. The
// first service that needs them opens them.
func (a *App) openSources() (*source.Set, error) {
	if a.sources != nil {
		return a.sources, nil
	}
	a.sources = source.NewSet(func(s *source.Source) (retired func()) {
		s.Guard.Switch().Set(a.controls.On(s.Name))
		a.guards.Add(s.Guard)
		return func() { a.guards.Remove(s.Guard) }
	})
	a.onClose(a.sources.Close)
	a.controls.Watch(a.switchSources)
	a.onReload(a.applySources)
	return a.sources, a.applySources(a.cfg)
}

func (a *App) applySources(cfg *config.Config) error {
	if err := a.sources.Apply(cfg.Sources); err != nil {
		return err
	}
	a.controls.DeclareSwitches(slices.Concat(a.sources.Names()))
	a.switchSources() // one may have been turned while it was opening
	return nil
}

func (a *App) switchSources() {
	for _, name := range a.sources.Names() {
		if s, ok := a.sources.Acquire(name); ok {
			s.Guard.Switch().Set(a.controls.On(name))
			s.Release()
		}
	}
}
