// Package links is the short-link service. This package puts its parts together
// and holds its admin operations; a redirect goes from package redirect through
// cache to catalog, and its click to package clicks.
package links

import (
	"context"
	"fmt"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/control"
	"github.com/weirproject/weir/internal/links/cache"
	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/clicks"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/links/redirect"
	"github.com/weirproject/weir/internal/links/visitor"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/store"
)

// Schemas are the service's tables.
var Schemas = []store.Schema{catalog.Schema, clicks.Schema}

// Dependencies are what the node gives the service.
type Dependencies struct {
	Listener *listen.Listener
	Proxies  listen.Proxies
	DB       *store.DB
	Redis    redis.UniversalClient // may be nil
	Changes  *cluster.Changes
	Controls *control.Controls
	API      *admin.API
	Metrics  prometheus.Registerer
}

// Service is short links on one node.
type Service struct {
	*redirect.Server

	domains  link.Domains
	schemes  []string
	db       *store.DB
	catalog  *catalog.Catalog
	recorder *clicks.Recorder
	timeouts listen.Timeouts // of the admin listener
	imports  chan struct{}   // holds a token for each import under way

	stop  context.CancelFunc
	loops sync.WaitGroup
}

// New registers the admin operations and starts the background work, which
// lasts until [Service.Flush] or [Service.Close]. cfg has passed its check.
func New(ctx context.Context, cfg Config, d Dependencies) (*Service, error) {
	cfg.Config = d.Listener.Config // with the port that it got
	s := &Service{
		domains: cfg.domains(setting.NewReport()), schemes: cfg.Schemes, db: d.DB, catalog: catalog.New(d.DB, d.Changes),
		recorder: clicks.NewRecorder(d.DB, int(cfg.ClickBuffer), d.Metrics),
		timeouts: d.API.Timeouts(), imports: make(chan struct{}, maxImports),
	}
	if err := s.checkDefaultDomain(ctx); err != nil {
		return nil, err
	}
	links, err := cache.New(ctx, cache.Options{
		Config: cfg.Cache, Budget: cfg.Budget, Source: s.catalog, Redis: d.Redis, Epoch: d.DB.Epoch(), Metrics: d.Metrics,
	})
	if err != nil {
		return nil, fmt.Errorf("links: %w", err)
	}
	var atlas *visitor.Atlas
	if cfg.Country.File != "" {
		if atlas, err = visitor.OpenAtlas(string(cfg.Country.File)); err != nil {
			return nil, fmt.Errorf("links.country.file: %w", err)
		}
	}
	s.Server = redirect.NewServer(d.Listener, redirect.Options{
		Domains: s.domains, Cache: links, Catalog: s.catalog, Budget: cfg.Budget, Clicks: s.recorder, Controls: d.Controls,
		Proxies: d.Proxies, CountryHeader: cfg.Country.Header, Atlas: atlas, Metrics: d.Metrics,
	})
	s.register(d.API)

	ctx, s.stop = context.WithCancel(ctx)
	folder := clicks.NewFolder(d.DB, d.Metrics)
	s.loops.Go(func() { links.Run(ctx) })
	s.loops.Go(func() { s.recorder.Run(ctx) })
	s.loops.Go(func() { folder.Run(guard.WithClass(ctx, guard.Batch)) })
	return s, nil
}

// checkDefaultDomain refuses a base_url that would hide its host's own links
// behind those of the default domain.
func (s *Service) checkDefaultDomain(ctx context.Context) error {
	host := s.domains.Default().Host
	hidden, _, err := s.catalog.List(ctx, catalog.Filter{Domain: &link.Domain{Name: host}}, 0, 1)
	if len(hidden) > 0 {
		return fmt.Errorf("links.base_url: %s has links of its own, such as %q, which would stop working; keep it in links.domains", host, hidden[0].Code)
	}
	return err
}

// Flush stores the last clicks, after Shutdown. Its error says how many are lost.
func (s *Service) Flush(ctx context.Context) error {
	s.Close()
	return s.recorder.Close(ctx)
}

// Close ends the background work.
func (s *Service) Close() {
	s.stop()
	s.loops.Wait()
}
