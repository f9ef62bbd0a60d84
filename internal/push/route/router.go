// Package route carries messages between push nodes, on Redis. A table says which
// nodes hold each channel and user, and each node listens on one Pub/Sub channel of
// its own, so a message costs the same however many nodes there are.
//
// All of it may be lost. The router's duty then is to notice, and to say so.
package route

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// Kind tells apart the things that have routes.
type Kind byte

// The kinds. Every node holds the one name of AllNodes.
const (
	Channel  Kind = 'c'
	User     Kind = 'u'
	AllNodes Kind = 'n'
)

// Name is something that nodes hold.
type Name struct {
	Kind Kind
	Text string
}

func (n Name) field() string { return string(rune(n.Kind)) + n.Text }

// Options is what a router is built on.
type Options struct {
	Redis  redis.UniversalClient
	Prefix string // tells this cluster's keys from another's
	// Node has no comma, and is new with each process: one that took over its
	// predecessor's lease would keep that one's routes alive for ever.
	Node    string
	Timeout time.Duration // of one exchange with Redis, which may carry megabytes
	Metrics prometheus.Registerer

	// Receive gets the bodies of parcels, in the order that each node sent them. It must not block.
	Receive func(bodies [][]byte)
	// Answer serves another node's Ask.
	Answer func(ctx context.Context, question []byte) []byte
	// HoldAll calls Hold for everything the node holds. Redis has forgotten some of it.
	HoldAll func()
}

// Router is one node's link to the others.
type Router struct {
	Options
	prefix  string // of every key and Pub/Sub channel
	sharded bool   // Redis Cluster, where a plain PUBLISH would go to every shard

	send   *redis.Script
	table  table
	outbox outbox
	calls  calls

	down    atomic.Bool // the last update of the table failed
	deaf    atomic.Bool // it is not subscribed to its own channel
	doubt   atomic.Bool // this node may have missed something
	dropped atomic.Bool // others may have missed something of this node's

	sent, received, lost, registrations prometheus.Counter
}

// New returns a router, which works once it is Run.
func New(o Options) *Router {
	r := &Router{Options: o, prefix: "weir:" + o.Prefix + ":push:", send: redis.NewScript(sendSource)}
	_, r.sharded = o.Redis.(*redis.ClusterClient)
	r.table.wake, r.outbox.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	r.calls.waiting, r.calls.answering = map[uint64]chan []byte{}, make(chan struct{}, maxAnswering)
	r.deaf.Store(true)
	r.Hold(Name{Kind: AllNodes})

	with := promauto.With(prometheus.WrapRegistererWithPrefix("weir_push_route_", o.Metrics))
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	r.sent = counter("sent_total", "Messages sent to a node.")
	r.received = counter("received_total", "Messages received from a node.")
	r.lost = counter("lost_total", "Messages that could not be sent to a node; stored ones are repaired.")
	r.registrations = counter("registrations_total", "Times that this node found its routes gone from Redis, and made them again.")
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "up", Help: "1 while this node can keep its routes and hear the others."}, func() float64 {
		if r.Up() {
			return 1
		}
		return 0
	})
	return r
}

// Run keeps the routes and carries messages until ctx ends.
func (r *Router) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { r.keepTable(ctx) })
	loops.Go(func() { r.listen(ctx) })
	loops.Go(func() { r.sendQueued(ctx) })
	loops.Wait()
}

// Up reports whether the node's routes are in Redis and it hears the others.
func (r *Router) Up() bool { return !r.down.Load() && !r.deaf.Load() }

// Doubts reports whether this node may have missed a message since the last call.
func (r *Router) Doubts() bool { return r.doubt.Swap(false) || !r.Up() }

// channelOf returns the Pub/Sub channel on which a node listens.
func (r *Router) channelOf(node string) string { return r.prefix + "node:" + node }

// pipeline leaves the errors in the commands: on a Redis Cluster some may fail alone.
func (r *Router) pipeline(ctx context.Context, fill func(context.Context, redis.Pipeliner)) {
	ctx = guard.WithTimeout(ctx, r.Timeout)
	commands, err := r.Redis.Pipelined(ctx, func(p redis.Pipeliner) error { fill(ctx, p); return nil })
	for _, command := range commands {
		if command.Err() != nil {
			return
		}
	}
	for _, command := range commands {
		command.SetErr(err) // refused before anything was sent, unless nil
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
