package app

import (
	"context"

	"github.com/weirproject/weir/internal/links"
)

func linksService() service {
	return service{name: "links", schemas: links.Schemas, start: (*App).startLinks}
}

func (a *App) startLinks(ctx context.Context) error {
	listener, err := a.listen("links", a.cfg.Links.Config)
	if err != nil {
		return err
	}
	service, err := links.New(ctx, a.cfg.Links, links.Dependencies{
		Listener: listener, Proxies: a.cfg.TrustedProxies, DB: a.db, Redis: a.redis,
		Changes: a.changes, Controls: a.controls, API: a.api, Metrics: a.metrics,
	})
	if err != nil {
		return err
	}
	a.serve("links", service.Serve, service.Shutdown)
	a.onFlush("clicks", service.Flush)
	a.onClose(service.Close)
	return nil
}
