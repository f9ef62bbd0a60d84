// Package guardredis makes go-redis clients whose commands go through a guard.
//
// A command, a pipeline or a transaction's pipeline is one guarded call. Pub/sub,
// blocking reads and connection set-up are left unguarded, since waiting is
// their job.
//
// The constructors copy the options and override those that would defeat the
// guard: deadlines are honoured, go-redis retries neither commands nor dials,
// and the pool is wider than the gate.
package guardredis

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// spareConnections is the room in the pool for blocking reads, beyond the gate's
// slots. For more, set a larger PoolSize.
const spareConnections = 16

// NewClient is [redis.NewClient] behind g.
func NewClient(g *guard.Guard, options *redis.Options) *redis.Client {
	o := *options
	settings{&o.ContextTimeoutEnabled, &o.MaxRetries, &o.DialerRetries, &o.PoolSize, &o.MaxActiveConns, &o.ReadTimeout, &o.OnConnect}.fit(g)
	client := redis.NewClient(&o)
	attach(g, client)
	return client
}

// NewClusterClient is [redis.NewClusterClient] behind g, which covers all the
// nodes. Redirections are followed within a call.
func NewClusterClient(g *guard.Guard, options *redis.ClusterOptions) *redis.ClusterClient {
	o := *options
	settings{&o.ContextTimeoutEnabled, &o.MaxRetries, &o.DialerRetries, &o.PoolSize, &o.MaxActiveConns, &o.ReadTimeout, &o.OnConnect}.fit(g)
	client := redis.NewClusterClient(&o)
	attach(g, client)
	return client
}

// NewUniversalClient is [redis.NewUniversalClient] behind g.
func NewUniversalClient(g *guard.Guard, options *redis.UniversalOptions) redis.UniversalClient {
	o := *options
	settings{&o.ContextTimeoutEnabled, &o.MaxRetries, &o.DialerRetries, &o.PoolSize, &o.MaxActiveConns, &o.ReadTimeout, &o.OnConnect}.fit(g)
	client := redis.NewUniversalClient(&o)
	attach(g, client)
	return client
}

// settings points at the options that go-redis's three structs have in common.
type settings struct {
	contextTimeout                           *bool
	retries, dials, poolSize, maxConnections *int
	readTimeout                              *time.Duration
	onConnect                                *func(context.Context, *redis.Conn) error
}

func (s settings) fit(g *guard.Guard) {
	config := g.Config()
	*s.contextTimeout, *s.retries, *s.dials = true, -1, 1
	*s.poolSize = max(*s.poolSize, config.MaxInFlight+spareConnections)
	if *s.maxConnections > 0 {
		*s.maxConnections = max(*s.maxConnections, *s.poolSize)
	}
	if *s.readTimeout >= 0 { // the guard's deadline must come first
		*s.readTimeout = max(*s.readTimeout, 5*time.Second, 2*config.Timeout)
	} else {
		*s.readTimeout = -1 // -2 would turn deadlines off altogether
	}
	if onConnect := *s.onConnect; onConnect != nil {
		*s.onConnect = func(ctx context.Context, conn *redis.Conn) error { return onConnect(Unguarded(ctx), conn) }
	}
}

func attach(g *guard.Guard, client redis.UniversalClient) {
	switch client := client.(type) {
	case *redis.Client:
		client.AddHook(&hook{guard: g, sockets: newSockets(client.Options().ReadTimeout)})
	case *redis.ClusterClient:
		sockets := newSockets(client.Options().ReadTimeout)
		client.AddHook(&hook{guard: g, sockets: sockets})
		// Nodes do the dialling, and Watch and ForEachShard hand out their clients.
		client.OnNewNode(func(node *redis.Client) { node.AddHook(&hook{guard: g, sockets: sockets, node: true}) })
	}
}

type unguardedKey struct{}

// Unguarded lets the commands made with ctx pass the guard by, as a module's
// blocking command needs to.
func Unguarded(ctx context.Context) context.Context {
	return context.WithValue(ctx, unguardedKey{}, true)
}

// Stats returns the statistics of a client's connections, without pub/sub's.
func Stats(client redis.UniversalClient) guard.PoolStats {
	var stats guard.PoolStats
	switch client := client.(type) {
	case *redis.Client:
		stats.Size = client.Options().PoolSize
	case *redis.ClusterClient:
		stats.Size = client.Options().PoolSize
	}
	for pool := client.PoolStats(); pool != nil; pool = (*redis.PoolStats)(pool.PipelineStats) {
		stats.Open += int(pool.TotalConns)
		stats.Idle += int(pool.IdleConns)
		stats.Uses += uint64(pool.Hits) + uint64(pool.Misses)
		stats.Opened += uint64(pool.Misses)
		stats.Stale += uint64(pool.StaleConns)
		stats.Waits += uint64(pool.WaitCount)
		stats.Waited += time.Duration(pool.WaitDurationNs)
	}
	return stats
}
