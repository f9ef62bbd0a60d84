package app

import (
	"context"

	"github.com/weirproject/weir/internal/gateway"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/outbox"
)

func gatewayService() service { return service{name: "gateway", start: (*App).startGateway} }

func (a *App) startGateway(context.Context) error {
	sources, err := a.openSources()
	if err != nil {
		return err
	}
	deliveries, err := a.openOutbox()
	if err != nil {
		return err
	}
	l, err := a.listen("gateway", a.cfg.Gateway.Config)
	if err != nil {
		return err
	}
	a.gateway = gateway.New(gateway.Options{
		Sources: sources, Redis: a.redis, Verifier: a.verifier, Controls: a.controls, Proxies: a.cfg.TrustedProxies, Timeouts: l.Config.Timeouts,
		Enqueue: func(ctx context.Context, d call.Delivery) (string, error) {
			return deliveries.Enqueue(ctx, outbox.Request(d))
		},
		Metrics: a.metrics, Collector: a.guards.Metrics, Log: a.log, Tracer: a.tracer,
	})
	a.onClose(a.gateway.Close)
	server := listen.NewHTTPServer(l, a.gateway)
	a.serve("gateway", server.Serve, server.Shutdown)
	return a.applySources(a.cfg)
}
