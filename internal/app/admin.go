package app

import (
	"cmp"
	"context"
	"net/http"
	"os"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/datadir"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/telemetry"
)

// adminConnections is the default cap, whatever the descriptor limit: each
// costs net/http a goroutine and its buffers.
const adminConnections = 4096

func (a *App) adminRoom() *listen.Room {
	return listen.NewRoom(adminShare).AtMost(cmp.Or(a.cfg.Admin.MaxConnections, adminConnections))
}

// startAdmin opens the two listeners that operators use. Neither takes from the
// public listeners' room, so both answer when those are full.
func (a *App) startAdmin(context.Context) error {
	l, err := a.listenIn(a.adminRoom(), "admin", a.cfg.Admin.Config)
	if err != nil {
		return err
	}
	a.api = admin.NewAPI(a.cfg.Admin, a.keys, a.options.Version)
	for _, gate := range a.api.Gates() {
		a.guards.Metrics.AddGate(gate)
	}
	a.controls.Register(a.api)
	a.registerReload()
	// Or a flood of publishes would shut out the operator who could stop it.
	api := listen.NewHTTPServer(l, l.TakeTurns(a.api))
	a.serve("admin", api.Serve, api.Shutdown)
	if err := a.options.Data.Write(datadir.AdminURL, l.Config.URL()); err != nil {
		return err
	}
	a.onClose(func() { os.Remove(a.options.Data.Path(datadir.AdminURL)) })

	if l, err = a.listenIn(nil, "diagnostics", a.cfg.Diagnostics.Config); err != nil {
		return err
	}
	hasKey := func(r *http.Request) bool { return a.keys.IsValid(r, admin.ScopeAdmin) }
	diagnostics := listen.NewHTTPServer(l, telemetry.NewDiagnostics(a.cfg.Diagnostics, a.metrics, &a.drainer, hasKey))
	a.servers = append(a.servers, server{"diagnostics", diagnostics.Serve})
	a.stopDiagnostics = diagnostics.Close
	return nil
}
