// Package hub is push's logic: sessions that speak the client protocol, the
// channels they subscribe to, and the four kinds of delivery between them.
//
// A publish goes from publish.go, through the inbox if it is stored, to
// deliver.go, which queues it for the subscribers. One that has no room is left
// behind, and feed.go brings it up to date.
package hub

import (
	"context"
	"net/netip"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

// maxPassingKeys bounds the remembered idempotency keys of messages that are not stored.
const maxPassingKeys = 100_000

// Options is what a hub is built on.
type Options struct {
	DB       *store.DB
	Changes  *cluster.Changes
	Verifier *auth.Verifier
	Metrics  prometheus.Registerer
	Blocked  func(client netip.Addr, user string) bool

	Version      string
	PingInterval time.Duration
	ReplyBytes   int // bounds the messages or clients listed in one reply
}

// Hub holds one node's sessions and channels.
type Hub struct {
	cfg        Config
	namespaces namespaces
	anonymous  bool // clients may connect without a token

	verifier     *auth.Verifier
	blocked      func(netip.Addr, string) bool
	version      string
	pingInterval time.Duration
	replyBytes   int

	inbox *inbox.Inbox
	epoch string

	running context.Context // ends when commands are to give up
	stop    context.CancelFunc

	channels    channelTable
	users       userTable
	latest      *otter.Cache[string, value] // changed under the channel's shard lock
	passingKeys *otter.Cache[passingKey, time.Time]
	metrics     metrics
}

// value is the current value of a latest channel.
type value struct {
	channel string
	wire.Content
}

func (v value) copy() *wire.Publication {
	return &wire.Publication{Channel: v.channel, Content: v.Content}
}

// New returns a hub for a config that has passed its check.
func New(ctx context.Context, cfg Config, o Options) (*Hub, error) {
	h := &Hub{
		cfg: cfg, namespaces: newNamespaces(cfg.Namespaces), epoch: o.DB.Epoch(),
		verifier: o.Verifier, blocked: o.Blocked, version: o.Version, pingInterval: o.PingInterval, replyBytes: o.ReplyBytes,
	}
	stored := inbox.Options{Committed: h.deliver, Namespace: namespaceOf, Ages: map[string]time.Duration{}, KeyLifetime: cfg.IdempotencyTTL}
	for name, n := range h.namespaces {
		h.anonymous = h.anonymous || n.Subscribe == Anyone
		if n.Delivery == Durable {
			stored.Ages[name] = n.Retention.Age
		}
	}
	var err error
	if h.inbox, err = inbox.Open(ctx, o.DB, o.Changes, stored, o.Metrics); err != nil {
		return nil, err
	}
	h.metrics.register(h, o.Metrics)
	h.latest = otter.Must(&otter.Options[string, value]{
		MaximumWeight: uint64(cfg.LatestMemory),
		Weigher: func(name string, v value) uint32 {
			const entryOverhead = 160
			return uint32(len(name) + v.Size() + entryOverhead)
		},
		OnAtomicDeletion: func(e otter.DeletionEvent[string, value]) {
			if e.WasEvicted() {
				h.metrics.latestEvicted.Inc()
			}
		},
	})
	h.passingKeys = otter.Must(&otter.Options[passingKey, time.Time]{MaximumSize: maxPassingKeys})
	h.running, h.stop = context.WithCancel(context.Background())
	return h, nil
}

// Run keeps the inbox within its retention until ctx ends.
func (h *Hub) Run(ctx context.Context) { h.inbox.Run(ctx) }

// Interrupt makes the commands in progress, and any later ones, give up.
func (h *Hub) Interrupt() { h.stop() }

// Close follows the end of the last session.
func (h *Hub) Close() { h.inbox.Close() }
