// Package hub is push's logic: sessions that speak the client protocol, the
// channels they subscribe to, and the four kinds of delivery between them.
//
// A publish goes from publish.go, through the inbox if it is stored, to
// deliver.go, which queues it for the subscribers. One that has no room is left
// behind, and feed.go brings it up to date. With several nodes, nodes.go takes
// it to the others' deliver.go, and repair.go finds what was lost on the way.
package hub

import (
	"context"
	"crypto/rand"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/route"
	"github.com/weirproject/weir/internal/store"
)

// processNameLength gives 60 random bits. Every route in Redis repeats the name.
const processNameLength = 12

// Options is what a hub is built on.
type Options struct {
	DB       *store.DB
	Changes  *cluster.Changes
	Redis    redis.UniversalClient // nil on a lone node
	Verifier *auth.Verifier
	Metrics  prometheus.Registerer
	Blocked  func(client netip.Addr, user string) bool

	NodeID, Host, Version string
	PingInterval          time.Duration
	ReplyBytes            int // bounds the messages or clients listed in one reply
}

// Hub holds one node's sessions and channels.
type Hub struct {
	cfg        Config
	namespaces namespaces
	anonymous  bool // clients may connect without a token

	verifier     *auth.Verifier
	blocked      func(netip.Addr, string) bool
	pingInterval time.Duration
	replyBytes   int

	inbox       *inbox.Inbox
	epoch       string
	router      *route.Router // nil on a lone node
	revocations atomic.Bool   // there are new ones
	self        Node
	started     time.Time

	running context.Context // ends when commands are to give up
	stop    context.CancelFunc

	channels    channelTable
	users       userTable
	latest      *otter.Cache[string, value] // changed under the channel's shard lock
	passingKeys passingKeys
	metrics     metrics
}

// New returns a hub for a config that has passed its check.
func New(ctx context.Context, cfg Config, o Options) (*Hub, error) {
	h := &Hub{
		self: Node{ID: o.NodeID, Host: o.Host, Version: o.Version}, started: time.Now(),
		cfg: cfg, namespaces: newNamespaces(cfg.Namespaces), epoch: o.DB.Epoch(),
		verifier: o.Verifier, blocked: o.Blocked, pingInterval: o.PingInterval, replyBytes: o.ReplyBytes,
	}
	stored := inbox.Options{
		Committed: h.committed, Revoked: func() { h.revocations.Store(true) },
		Namespace: namespaceOf, Ages: map[string]time.Duration{}, KeyLifetime: cfg.IdempotencyTTL,
	}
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
	if o.Redis != nil {
		h.router = route.New(route.Options{
			Redis: o.Redis, Prefix: h.epoch, Node: rand.Text()[:processNameLength], Timeout: cfg.RedisTimeout, Metrics: o.Metrics,
			Receive: h.receive, Answer: h.answerNode, HoldAll: h.holdAll,
		})
	}
	h.running, h.stop = context.WithCancel(context.Background())
	return h, nil
}

// Run tidies the inbox, and keeps in touch with the other nodes, until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	if h.router != nil {
		loops.Go(func() { h.router.Run(ctx) })
		loops.Go(func() { h.keepRepaired(ctx) })
	}
	h.inbox.Run(ctx)
}

// Interrupt makes the commands in progress, and any later ones, give up.
func (h *Hub) Interrupt() { h.stop() }

// Close follows the end of the last session.
func (h *Hub) Close() { h.inbox.Close() }
