package route

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/internal/testbed"
)

// node is a running router that notes what it receives.
type node struct {
	*Router
	t    *testing.T
	stop func()

	mu   sync.Mutex
	held []Name
	got  []string
}

// eachRedis runs test on a Redis, and on a Redis Cluster of one shard.
func eachRedis(t *testing.T, test func(*testing.T, *testbed.Redis, redis.UniversalClient)) {
	t.Parallel()
	t.Run("single", func(t *testing.T) {
		t.Parallel()
		server := testbed.StartRedis(t)
		client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: testbed.Patience, MaxRetries: -1, DialerRetries: 1})
		t.Cleanup(func() { client.Close() })
		test(t, server, client)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		server := testbed.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(testbed.FreePort(t)), "--cluster-announce-ip", "127.0.0.1")
		shard := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: testbed.Patience})
		defer shard.Close()
		must(t, shard.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
		testbed.Eventually(t, "the cluster to form", func() bool { return strings.Contains(shard.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}, ReadTimeout: testbed.Patience, DialerRetries: 1})
		t.Cleanup(func() { client.Close() })
		test(t, server, client)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startNode returns once the node holds channels, and hears the others.
func startNode(t *testing.T, client redis.UniversalClient, name string, channels ...string) *node {
	n := &node{t: t}
	for _, channel := range channels {
		n.held = append(n.held, Name{Channel, channel})
	}
	n.Router = New(Options{
		Redis: client, Node: name, Timeout: testbed.Patience, Metrics: prometheus.NewRegistry(),
		Answer: func(_ context.Context, question []byte) []byte { return fmt.Appendf(nil, "%s:%s", name, question) },
		Receive: func(bodies [][]byte) {
			n.mu.Lock()
			defer n.mu.Unlock()
			for _, body := range bodies {
				n.got = append(n.got, string(body))
			}
		},
		HoldAll: func() {
			for _, held := range n.held {
				n.Hold(held)
			}
		},
	})
	n.HoldAll()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	n.stop = func() { cancel(); running.Wait() }
	t.Cleanup(n.stop)
	n.Sync(ctx)
	testbed.Eventually(t, name+" to be up", n.Up)
	return n
}

// parcels takes pairs of a channel and a body.
func parcels(pairs ...string) (all []Parcel) {
	for pair := range slices.Chunk(pairs, 2) {
		all = append(all, Parcel{To: Name{Channel, pair[0]}, Body: []byte(pair[1])})
	}
	return all
}

func (n *node) deliver(pairs ...string) { n.Deliver(n.t.Context(), parcels(pairs...)) }

// await returns what has come once there is so much, and forgets it.
func (n *node) await(count int) (got []string) {
	n.t.Helper()
	testbed.Eventually(n.t, fmt.Sprint(count, " bodies at ", n.Node), func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		got, n.got = append(got, n.got...), nil
		return len(got) >= count
	})
	return got
}

func (n *node) want(bodies ...string) {
	n.t.Helper()
	if got := n.await(len(bodies)); !slices.Equal(got, bodies) {
		n.t.Errorf("%s got %q, want %q", n.Node, got, bodies)
	}
}

func (n *node) holdersOf(channel string) string {
	lists, _ := n.holders(n.t.Context(), []Name{{Channel, channel}})
	return strings.Join(slices.Sorted(nodesOf(lists[Name{Channel, channel}])), " ")
}

func TestParcelsGoOnlyToTheNodesThatHoldTheirName(t *testing.T) {
	eachRedis(t, func(t *testing.T, _ *testbed.Redis, client redis.UniversalClient) {
		a, b, ab := startNode(t, client, "a", "all"), startNode(t, client, "b", "all", "b's"), startNode(t, client, "ab", "all", "b's")
		ab.Drop(Name{Channel, "b's"})
		ab.Sync(t.Context())

		a.Send(parcels("b's", "1")...)
		a.Send(parcels("all", "2", "nobody's", "3")...)
		a.deliver("all", "4")
		a.Send(parcels("all", "5")...)
		a.deliver("all", "6", "all", "\x00,\xff")
		a.deliver("all", "")
		a.want("4", "6", "\x00,\xff", "") // Send is for the others
		b.want("1", "2", "4", "5", "6", "\x00,\xff", "")
		ab.want("2", "4", "5", "6", "\x00,\xff", "")
	})
}

func TestEveryNodeSeesConcurrentPublishersInOneOrder(t *testing.T) {
	eachRedis(t, func(t *testing.T, _ *testbed.Redis, client redis.UniversalClient) {
		const publishers, each = 4, 100
		nodes := []*node{startNode(t, client, "a", "x"), startNode(t, client, "b", "x")}
		var publishing sync.WaitGroup
		for p := range publishers {
			publishing.Go(func() {
				for n := range each {
					nodes[(p+n)%2].deliver("x", fmt.Sprint(p, n))
				}
			})
		}
		publishing.Wait()
		got := nodes[0].await(publishers * each)
		nodes[1].want(got...)
		var next [publishers]int
		for _, body := range got {
			p := int(body[0] - '0')
			if body != fmt.Sprint(p, next[p]) {
				t.Fatalf("got %q in place of number %d", body, next[p])
			}
			next[p]++
		}
	})
}

func TestAfterAFlushTheRoutesComeBackAndTheNodeDoubts(t *testing.T) {
	eachRedis(t, func(t *testing.T, _ *testbed.Redis, client redis.UniversalClient) {
		a, b := startNode(t, client, "a"), startNode(t, client, "b", "x")
		testbed.Eventually(t, "the doubts of the start to pass", func() bool { return !b.Doubts() })
		must(t, client.FlushAll(t.Context()).Err())
		testbed.Eventually(t, "a doubt", b.Doubts)
		testbed.Eventually(t, "the route", func() bool { return a.holdersOf("x") == "b" })
		a.deliver("x", "1")
		b.want("1")
	})
}

func TestADeadNodeIsNotWaitedForAndItsRoutesAreSweptOut(t *testing.T) {
	eachRedis(t, func(t *testing.T, _ *testbed.Redis, client redis.UniversalClient) {
		a, dead := startNode(t, client, "a", "x"), startNode(t, client, "dead", "x", "y")
		startNode(t, client, "b", "x")
		ask := func() string {
			answers, err := a.Ask(t.Context(), Name{Channel, "x"}, []byte("a,b?"))
			must(t, err)
			slices.SortFunc(answers, bytes.Compare)
			return fmt.Sprintf("%s", answers)
		}
		if got := ask(); got != "[b:a,b? dead:a,b?]" {
			t.Errorf("the answers are %s", got)
		}
		dead.stop()
		testbed.Eventually(t, "Redis to see it go", func() bool {
			channel := a.channelOf("dead")
			return client.Publish(t.Context(), channel, "").Val()+client.SPublish(t.Context(), channel, "").Val() == 0
		})
		if got := ask(); got != "[b:a,b?]" {
			t.Errorf("without it, the answers are %s", got)
		}

		a.Doubts()
		testbed.Eventually(t, "the sweep", func() bool {
			for b := range uint32(numBuckets) { // spares the test the wait for its lease
				must(t, client.ZAddXX(t.Context(), a.bucketKey(b, "leases"), redis.Z{Member: "dead"}).Err())
			}
			return a.holdersOf("x") == "a b" && a.holdersOf("y") == ""
		})
		testbed.Eventually(t, "a doubt, since it may have died with something to send", a.Doubts)
	})
}

func TestWithoutRedisANodeKeepsWhatIsForItsOwnClients(t *testing.T) {
	eachRedis(t, func(t *testing.T, server *testbed.Redis, client redis.UniversalClient) {
		a := startNode(t, client, "a", "x")
		server.Kill()
		a.deliver("x", "1")
		a.deliver("x", "2", "x", "3")
		a.want("1", "2", "3")
		testbed.Eventually(t, "it knows that it is down", func() bool { return !a.Up() && a.Doubts() })
		if _, err := a.Ask(t.Context(), Name{Channel, "x"}, nil); err == nil {
			t.Error("a question that reached nobody passed for answered")
		}
	})
}

func TestAValuesVersionRisesEvenAcrossADeletion(t *testing.T) {
	eachRedis(t, func(t *testing.T, _ *testbed.Redis, client redis.UniversalClient) {
		a, ctx := startNode(t, client, "a"), t.Context()
		set := []Value{{Channel: "x", Body: []byte("1")}, {Channel: "x", Body: []byte("2")}, {Channel: "x", Body: []byte("3")}}
		a.SetValues(ctx, set[:2])
		if got := a.Values(ctx, []string{"x", "y"}); string(got[0].Body) != "2" || got[0].Version != set[1].Version || got[1].Version != 0 || got[1].Err != nil {
			t.Errorf("got %+v", got)
		}
		must(t, a.DeleteValue(ctx, "x"))
		if a.SetValues(ctx, set[2:]); set[0].Version >= set[1].Version || set[1].Version >= set[2].Version {
			t.Errorf("the versions are %+v", set)
		}
	})
}
