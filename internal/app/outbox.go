package app

import (
	"context"

	"github.com/weirproject/weir/internal/outbox"
	"github.com/weirproject/weir/internal/store"
)

func outboxService() service {
	return service{name: "outbox", schemas: []store.Schema{outbox.Schema}, start: (*App).startOutbox}
}

func (a *App) startOutbox(context.Context) error {
	deliveries, err := a.openOutbox()
	if err != nil {
		return err
	}
	deliveries.Register(a.api)
	a.serve("outbox", func() error { deliveries.Run(); return nil }, deliveries.Shutdown)
	a.onFlush("outbox", deliveries.Flush)
	return nil
}

// openOutbox returns the node's outbox. Where that service does not run, it
// only stores deliveries, for another process to send.
func (a *App) openOutbox() (*outbox.Service, error) {
	if a.outbox == nil {
		sources, err := a.openSources()
		if err != nil {
			return nil, err
		}
		a.outbox = outbox.New(a.cfg.Outbox, a.db, sources, a.metrics)
	}
	return a.outbox, nil
}
