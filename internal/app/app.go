// Package app builds the services from the config, and runs, reloads and drains them.
package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/drain"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/config"
	"github.com/weirproject/weir/internal/control"
	"github.com/weirproject/weir/internal/datadir"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/telemetry"
)

// The percentages of the descriptor limit that clients may hold.
const publicShare, adminShare = 85, 5

// flushGrace fits in the 5 s that supervisors are told to allow past the grace period.
const flushGrace = 4 * time.Second

// Options is what the command line says.
type Options struct {
	ConfigFile string
	// ConfigAwaited starts from the defaults, and takes up ConfigFile once it exists.
	ConfigAwaited bool
	Data          datadir.Dir
	ListenHost    string   // empty: as configured
	Services      []string // empty: all
	Version       string
	Out, Log      io.Writer
}

// service is one of the things that `weir serve` can run.
type service struct {
	name string
	// schemas are migrated whether or not the service runs, so a store has one version.
	schemas []store.Schema
	// start builds the service and registers its hooks. ctx lasts until the app closes.
	start func(a *App, ctx context.Context) error
}

// services are in the order they start: the gateway needs the outbox.
func services() []service {
	return []service{linksService(), pushService(), outboxService(), gatewayService()}
}

// ServiceNames returns the names that `weir serve` takes.
func ServiceNames() (names []string) {
	for _, s := range services() {
		names = append(names, s.name)
	}
	return names
}

func schemas() []store.Schema {
	all := []store.Schema{cluster.Schema, admin.Schema, control.Schema}
	for _, s := range services() {
		all = append(all, s.schemas...)
	}
	return all
}

// App is one running node.
type App struct {
	options Options
	cfg     *config.Config // as it was at the start, with the generated secrets

	// What the services are built from.
	log      *slog.Logger
	metrics  *prometheus.Registry
	tracer   *telemetry.Tracer // nil, and still usable, unless configured
	nodeID   string
	guards   *telemetry.Guards
	db       *store.DB
	redis    redis.UniversalClient // nil unless configured
	changes  *cluster.Changes
	verifier *auth.Verifier
	controls *control.Controls
	keys     *admin.Keys
	api      *admin.API
	sourcing // what the gateway and the outbox share

	room      *listen.Room
	listeners []*listen.Listener
	servers   []server
	drainer   drain.Drainer
	closers   []func()
	loops     sync.WaitGroup
	reloader  reloader
	// stopDiagnostics comes after the drain, so probes and scrapes see it to its end.
	stopDiagnostics func()
}

type server struct {
	name  string
	serve func() error
}

// start builds a node whose listeners are open but not yet answering.
func (a *App) start(ctx context.Context) error {
	for _, name := range a.options.Services {
		if !slices.Contains(ServiceNames(), name) {
			return fmt.Errorf("no service is named %q; there are %s", name, strings.Join(ServiceNames(), ", "))
		}
	}
	for _, step := range []func(context.Context) error{a.loadConfig, a.openData, a.openShared, a.startAdmin, a.join} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	for _, s := range services() {
		if a.runs(s.name) {
			if err := s.start(a, ctx); err != nil {
				return err
			}
		}
	}
	a.loops.Go(func() { a.changes.Run(ctx) })
	return nil
}

func (a *App) runs(name string) bool {
	return len(a.options.Services) == 0 || slices.Contains(a.options.Services, name)
}

func (a *App) loadConfig(context.Context) error {
	source, err := a.readConfig()
	if err != nil {
		return err
	}
	cfg, problems := config.Load(source, a.options.ListenHost)
	if err := problems.Err(); err != nil {
		return err
	}
	a.cfg, a.reloader.tried, a.reloader.warnings = cfg, source.Text, problems
	a.drainer.Delay, a.drainer.Grace, a.drainer.FlushGrace = cfg.Shutdown.Delay, cfg.Shutdown.Grace, flushGrace
	a.log = telemetry.NewLogger(cfg.Log, a.options.Log)
	slog.SetDefault(a.log)
	cluster.QuietRedis()
	a.metrics = telemetry.NewRegistry(a.options.Version)
	a.guards = telemetry.NewGuards(a.metrics)
	a.room = listen.NewRoom(publicShare)
	return nil
}

func (a *App) openData(ctx context.Context) error {
	unlock, err := a.options.Data.Lock()
	if err != nil {
		return err
	}
	a.onClose(unlock)
	if err := a.cfg.FillSecrets(a.options.Data); err != nil {
		return err
	}
	if a.cfg.Database == "" {
		a.db, err = store.OpenSQLite(ctx, a.options.Data.Path(datadir.Store), a.cfg.Store, schemas()...)
	} else {
		a.db, err = store.OpenMySQL(ctx, a.cfg.Database, a.cfg.Store, schemas()...)
	}
	if err != nil {
		return err
	}
	a.onClose(a.db.Close)
	for _, pool := range a.db.Pools() {
		a.guards.Add(pool.Guard)
		a.guards.Metrics.AddDB(pool.Guard.Name(), pool.SQL)
	}
	return nil
}

func (a *App) openShared(ctx context.Context) (err error) {
	if a.cfg.Redis != "" {
		client, g, err := cluster.OpenRedis("weir.redis", a.cfg.Redis)
		if err != nil {
			return err
		}
		a.redis = client
		a.guards.Add(g)
		a.guards.Metrics.AddPool(g.Name(), func() guard.PoolStats { return guardredis.Stats(client) })
		a.onClose(func() { client.Close() })
	}
	if a.tracer, err = telemetry.NewTracer(ctx, a.cfg.Traces, a.options.Version, a.metrics); err != nil {
		return fmt.Errorf("traces: %w", err)
	}
	a.onClose(a.tracer.Close)
	if a.changes, err = cluster.OpenChanges(ctx, a.db, a.redis); err != nil {
		return err
	}
	if a.verifier, err = auth.NewVerifier(ctx, a.cfg.Auth); err != nil {
		return err
	}
	if a.controls, err = control.Open(ctx, a.db, a.changes, a.metrics); err != nil {
		return err
	}
	a.onClose(a.controls.Close)
	a.keys, err = admin.OpenKeys(ctx, a.db, a.changes, a.cfg.Admin.Key)
	return err
}

// listen opens a public listener, which closes with the app at the latest.
func (a *App) listen(name string, cfg listen.Config) (*listen.Listener, error) {
	return a.listenIn(a.room, name, cfg)
}

func (a *App) listenIn(room *listen.Room, name string, cfg listen.Config) (*listen.Listener, error) {
	l, err := listen.Open(name, cfg, room, a.metrics)
	if err == nil {
		a.listeners = append(a.listeners, l)
		a.onClose(func() { l.Close() })
	}
	return l, err
}

// serve runs serve once the node has started; it returns nil after shutdown.
// All shutdowns run side by side when the delay has passed. Each stops taking
// work and waits for what is in flight. If its context ends first it cuts that
// work at once, and its error says what was cut.
func (a *App) serve(name string, serve func() error, shutdown func(context.Context) error) {
	a.servers = append(a.servers, server{name, serve})
	a.drainer.AddServer(name, shutdown, nil)
}

// onFlush runs flush after every server has shut down, with the store still open.
func (a *App) onFlush(name string, flush func(context.Context) error) {
	a.drainer.AddFlush(name, flush)
}

// onClose runs release last of all, in reverse order, also when the start fails.
func (a *App) onClose(release func()) { a.closers = append(a.closers, release) }

func (a *App) close() {
	a.loops.Wait()
	for _, release := range slices.Backward(a.closers) {
		release()
	}
}

var errStoppedEarly = errors.New("stopped before it had started")
