// Package push delivers messages to online users over WebSocket, in Centrifugo's
// protocol. It only puts its parts together:
//
//	api     the server API, through which a backend publishes
//	hub     sessions, channels and the four kinds of delivery
//	inbox   what is kept in SQL
//	route   what goes between nodes, on Redis
//	wire    the protocol's encodings and codes
//	socket  connections and their queues
package push

import (
	"context"
	"net/netip"
	"os"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/control"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/push/api"
	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/socket"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

// Schema holds the service's tables.
var Schema = inbox.Schema

// Options is what the service is built on.
type Options struct {
	Listener *listen.Listener
	Proxies  listen.Proxies
	DB       *store.DB
	Changes  *cluster.Changes
	Verifier *auth.Verifier
	Controls *control.Controls
	API      *admin.API
	Metrics  prometheus.Registerer
	Redis    redis.UniversalClient // nil on a lone node
	NodeID   string
	Version  string
}

// Service is one node's push service.
type Service struct {
	hub           *hub.Hub
	sockets       *socket.Server
	controlsMoved chan struct{}
}

// New builds the service and registers its operations. It must be closed.
func New(ctx context.Context, cfg Config, o Options) (*Service, error) {
	host, _ := os.Hostname() // only a label
	h, err := hub.New(ctx, cfg.Channels, hub.Options{
		DB: o.DB, Changes: o.Changes, Verifier: o.Verifier, Metrics: o.Metrics, Blocked: o.Controls.Blocks,
		Redis: o.Redis, NodeID: o.NodeID, Host: host,
		Version: o.Version, PingInterval: cfg.PingInterval, ReplyBytes: int(cfg.Queue.Size),
	})
	if err != nil {
		return nil, err
	}
	sockets, err := socket.NewServer(o.Listener, socket.Config{
		Path: wire.Path, TextProtocol: wire.JSONProtocol, BinaryProtocol: wire.ProtobufProtocol,
		Origins: cfg.AllowedOrigins, Proxies: o.Proxies, Open: h.Open,
		Allow: func(client netip.Addr) error {
			if refusal := o.Controls.Admit("push", client); refusal != nil {
				return refusal
			}
			return nil
		},
		AcceptRate: cfg.AcceptRate, MaxMessage: int(cfg.MaxFrameSize),
		QueueBytes: int(cfg.Queue.Size), QueueMessages: cfg.Queue.Messages, TotalBytes: int64(cfg.Queue.Total),
		AuthTimeout: cfg.AuthTimeout, PingInterval: cfg.PingInterval, PongTimeout: cfg.PongTimeout, WriteTimeout: cfg.Timeouts.Write,
	}, o.Metrics)
	if err != nil {
		return nil, err
	}
	s := &Service{hub: h, sockets: sockets, controlsMoved: make(chan struct{}, 1)}
	o.Controls.Watch(func() {
		select {
		case s.controlsMoved <- struct{}{}:
		default:
		}
	})
	(&api.Server{Hub: h, Sockets: sockets}).Register(o.API)
	return s, nil
}

// Publish publishes a batch, as the server API does.
func (s *Service) Publish(ctx context.Context, batch []hub.Publish) { s.hub.Publish(ctx, batch) }

// Serve accepts connections until Shutdown, and then returns nil.
func (s *Service) Serve() error { return s.sockets.Serve() }

// Run does the background work until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.hub.Run(ctx) })
	for {
		select {
		case <-s.controlsMoved:
			s.hub.DisconnectBlocked()
		case <-ctx.Done():
			return
		}
	}
}

// Shutdown sends the clients away, spread over the time that ctx leaves.
func (s *Service) Shutdown(ctx context.Context) error { return s.sockets.Drain(ctx) }

// Close cuts what is left.
func (s *Service) Close() {
	s.hub.Interrupt()
	s.sockets.Close()
	s.hub.Close()
}
