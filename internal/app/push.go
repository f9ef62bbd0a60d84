package app

import (
	"context"

	"github.com/weirproject/weir/internal/push"
	"github.com/weirproject/weir/internal/push/intake"
	"github.com/weirproject/weir/internal/store"
)

func pushService() service {
	return service{name: "push", schemas: []store.Schema{push.Schema, intake.Schema}, start: (*App).startPush}
}

func (a *App) startPush(ctx context.Context) error {
	l, err := a.listen("push", a.cfg.Push.Config)
	if err != nil {
		return err
	}
	s, err := push.New(ctx, a.cfg.Push, push.Options{
		Listener: l, Proxies: a.cfg.TrustedProxies, DB: a.db, Changes: a.changes, Verifier: a.verifier,
		Controls: a.controls, API: a.api, Metrics: a.metrics, Version: a.options.Version,
		Redis: a.redis, NodeID: a.nodeID,
	})
	if err != nil {
		return err
	}
	a.onClose(s.Close)
	a.loops.Go(func() { s.Run(ctx) })
	a.loops.Go(func() { returnMemory(ctx) })
	a.serve("push", s.Serve, s.Shutdown)
	return a.startInputs(s)
}
