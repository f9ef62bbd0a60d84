package quota

import (
	"context"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	total = 40
	// Long enough for a busy machine to renew in, short enough to wait out.
	period = 2 * time.Second
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// background runs f until stop is called or the test ends.
func background(t *testing.T, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { f(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func connect(t *testing.T, addr string) *redis.Client {
	client := guardredis.NewClient(must(guard.New(guard.Config{Name: "redis", Timeout: testbed.Patience})), &redis.Options{Addr: addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// backend counts its own open requests.
type backend struct {
	mu         sync.Mutex
	open, peak int
}

func (b *backend) add(n int) (open, peak int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open += n
	b.peak = max(b.peak, b.open)
	return b.open, b.peak
}

func (b *backend) serve(ctx context.Context) error {
	b.add(1)
	defer b.add(-1)
	select {
	case <-time.After(150 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// load keeps more callers on g than the whole cluster has slots.
func (b *backend) load(t *testing.T, g *guard.Guard) (stop func()) {
	return background(t, func(ctx context.Context) {
		var callers sync.WaitGroup
		for range total + 10 {
			callers.Go(func() {
				for ctx.Err() == nil {
					if g.Do(ctx, b.serve) != nil {
						<-time.After(20 * time.Millisecond) // or refused callers would spin
					}
				}
			})
		}
		callers.Wait()
	})
}

func (b *backend) awaitBusy(t *testing.T) {
	t.Helper()
	testbed.Eventually(t, "34 open requests", func() bool { open, _ := b.add(0); return open >= 34 })
}

// steadily is for drills in which no lease may lapse by accident.
func steadily(t *testing.T, drill func(*testing.T, *testbed.Attempt)) {
	t.Helper()
	t.Parallel()
	testbed.Steadily(t, period/8, drill)
}

// capped returns a backend that fails the attempt if it ever has too many requests.
func capped(t *testing.T, attempt *testbed.Attempt) *backend {
	b := new(backend)
	t.Cleanup(func() {
		if _, peak := b.add(0); peak > total {
			attempt.Errorf("the backend had %d requests open", peak)
		}
	})
	return b
}

// acquire waits for a slot.
func (n node) acquire(t *testing.T) (permit *guard.Permit) {
	testbed.Eventually(t, "a slot", func() bool {
		var err error
		permit, err = n.guard.Acquire(t.Context())
		return err == nil
	})
	return permit
}

type node struct {
	guard *guard.Guard
	lease *Lease
	stop  func()
}

func join(t *testing.T, client redis.Scripter) node {
	g := must(guard.New(guard.Config{Name: "videos", Timeout: time.Minute, MaxWait: 300 * time.Millisecond}))
	lease := must(NewLease(client, g, Config{Total: total, Period: period, Margin: period / 4}))
	return node{g, lease, background(t, lease.Run)}
}

func awaitSlots(t *testing.T, least int, nodes ...node) {
	t.Helper()
	testbed.Eventually(t, strconv.Itoa(least)+" slots on each node", func() bool {
		for _, n := range nodes {
			if n.lease.Stats().Slots < least {
				return false
			}
		}
		return true
	})
}

// redisCluster is two primaries, and a replica of the one that holds the ledger.
type redisCluster struct {
	addrs            []string
	primary, replica *testbed.Redis
}

func startRedisCluster(t *testing.T) redisCluster {
	var c redisCluster
	var servers []*testbed.Redis
	var clients []*redis.Client
	ctx := t.Context()
	for range 3 {
		bus := testbed.FreePort(t)
		server := testbed.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus), "--repl-diskless-sync-delay", "0")
		client := redis.NewClient(&redis.Options{Addr: server.Addr})
		t.Cleanup(func() { _ = client.Close() })
		host, port, _ := net.SplitHostPort(server.Addr)
		for _, other := range clients {
			must(other.Do(ctx, "CLUSTER", "MEET", host, port, bus).Result())
		}
		servers, clients, c.addrs = append(servers, server), append(clients, client), append(c.addrs, server.Addr)
	}
	low, high := clients[0], clients[1]
	if must(low.ClusterKeySlot(ctx, "weir:quota:videos").Result()) >= 8192 {
		low, high = high, low
	}
	must(low.ClusterAddSlotsRange(ctx, 0, 8191).Result())
	must(high.ClusterAddSlotsRange(ctx, 8192, 16383).Result())
	id := must(clients[0].Do(ctx, "CLUSTER", "MYID").Text())
	testbed.Eventually(t, "the replica to meet its primary", func() bool { return clients[2].ClusterReplicate(ctx, id).Err() == nil })
	testbed.Eventually(t, "the cluster to form", func() bool {
		for _, client := range clients {
			if !strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok") {
				return false
			}
		}
		return strings.Contains(clients[2].Info(ctx, "replication").Val(), "master_link_status:up")
	})
	c.primary, c.replica = servers[0], servers[2]
	return c
}

func (c redisCluster) connect(t *testing.T) *redis.ClusterClient {
	client, _ := c.guarded(t)
	return client
}

func (c redisCluster) guarded(t *testing.T) (*redis.ClusterClient, *guard.Guard) {
	g := must(guard.New(guard.Config{Name: "redis", Timeout: testbed.Patience}))
	client := guardredis.NewClusterClient(g, &redis.ClusterOptions{Addrs: c.addrs})
	t.Cleanup(func() { _ = client.Close() })
	return client, g
}
