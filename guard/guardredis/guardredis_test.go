package guardredis_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

// deployment is one server, or a cluster of two.
type deployment struct {
	servers []*testbed.Redis
	plain   redis.UniversalClient
	// dropReplies has the guarded client's connections end after each write.
	dropReplies atomic.Bool
}

func (d *deployment) options() *redis.UniversalOptions {
	options := new(redis.UniversalOptions)
	for _, server := range d.servers {
		options.Addrs = append(options.Addrs, server.Addr)
	}
	return options
}

func (d *deployment) open(t testing.TB, config guard.Config) (redis.UniversalClient, *guard.Guard) {
	g, options := guardtest.New(t, config), d.options()
	options.ClientName = "test"
	options.OnConnect = func(ctx context.Context, conn *redis.Conn) error { return conn.Echo(ctx, "hello").Err() }
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &droppingConn{TCPConn: conn.(*net.TCPConn), drop: &d.dropReplies}, nil
	}
	client := guardredis.NewUniversalClient(g, options)
	t.Cleanup(func() { _ = client.Close() })
	return client, g
}

// droppingConn ends once the server has run an INCR, losing its reply.
type droppingConn struct {
	*net.TCPConn
	drop          *atomic.Bool
	doomed, ended atomic.Bool
}

func (c *droppingConn) Write(p []byte) (int, error) {
	if c.drop.Load() && strings.Contains(string(p), "incr") {
		c.doomed.Store(true)
	}
	return c.TCPConn.Write(p)
}

func (c *droppingConn) Read(p []byte) (int, error) {
	if c.ended.Load() {
		return 0, io.EOF
	}
	n, err := c.TCPConn.Read(p)
	if c.doomed.Load() && err == nil {
		c.ended.Store(true)
		return 0, io.EOF
	}
	return n, err
}

func single(t testing.TB) *deployment {
	d := &deployment{servers: []*testbed.Redis{testbed.StartRedis(t)}}
	d.plain = redis.NewUniversalClient(d.options())
	t.Cleanup(func() { _ = d.plain.Close() })
	return d
}

func cluster(t *testing.T) *deployment {
	d, ctx := new(deployment), t.Context()
	var nodes []*redis.Client
	var meet []any
	for i := range 2 {
		bus := strconv.Itoa(testbed.FreePort(t))
		server := testbed.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		node := redis.NewClient(&redis.Options{Addr: server.Addr})
		defer node.Close()
		err := errors.Join(node.ClusterAddSlotsRange(ctx, i*8192, i*8192+8191).Err(), node.Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		if meet != nil {
			err = errors.Join(err, node.Do(ctx, meet...).Err())
		}
		if err != nil {
			t.Fatal(err)
		}
		host, port, _ := net.SplitHostPort(server.Addr)
		meet = []any{"cluster", "meet", host, port, bus}
		d.servers, nodes = append(d.servers, server), append(nodes, node)
	}
	for _, node := range nodes {
		testbed.Eventually(t, "the cluster forms", func() bool { return strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok") })
	}
	d.plain = redis.NewUniversalClient(d.options())
	t.Cleanup(func() { _ = d.plain.Close() })
	return d
}

// TestClients shares its servers, since a cluster takes seconds to form.
func TestClients(t *testing.T) {
	for name, d := range map[string]*deployment{"single": single(t), "cluster": cluster(t)} {
		for _, c := range []struct {
			name string
			test func(*testing.T, *deployment)
		}{
			{"answers are declined", testAnswers},
			{"a pipeline is one call", testPipelines},
			{"watch is guarded", testWatch},
			{"waiting is left unguarded", testWaiting},
			{"only the guard retries", testRetries},
			{"a streamed reply is not written twice", testStreamedReply},
			{"a refused command does not repeat its pipeline", testPipelineRunsOnce},
			{"redirections are followed", testRedirection},
			{"the deadline holds", testDeadline},
			{"a caller can leave", testCallerLeaves},
			{"a dead server opens the breaker", testDeadServer},
		} {
			t.Run(name+"/"+c.name, func(t *testing.T) { c.test(t, d) })
		}
	}
}

func testAnswers(t *testing.T, d *deployment) {
	// With one slot, set-up commands that asked for another would be refused.
	client, g := d.open(t, guard.Config{MaxInFlight: 1, MaxWait: -1})
	ctx := t.Context()
	guardtest.WantOutcome(t, client.Set(ctx, "text", "x", 0).Err(), guard.OK)
	for i := range 60 {
		err := client.Get(ctx, "missing"+strconv.Itoa(i)).Err()
		if err != redis.Nil { //nolint:errorlint // programs compare it
			t.Fatalf("a miss = %v", err)
		}
		guardtest.WantOutcome(t, guardredis.Classify(err), guard.Declined)

		err = client.LPush(ctx, "text", 1).Err()
		guardtest.WantOutcome(t, err, guard.Declined)
		if _, ok := err.(redis.Error); !ok || !strings.HasPrefix(err.Error(), "WRONGTYPE") { //nolint:errorlint // as programs do
			t.Fatalf("the server's error became %T %v", err, err)
		}
	}
	if n, err := redis.NewScript("return 7").Run(ctx, client, []string{"text"}).Int(); n != 7 {
		t.Errorf("a script not yet loaded gave %d, %v", n, err)
	}
	guardtest.WantOutcome(t, client.Set(ctx, "text", struct{}{}, 0).Err(), guard.Invalid)
	if stats := g.Stats(); stats.BreakerChanges != 0 || stats.Outcomes[guard.Declined] != 121 {
		t.Errorf("%d breaker changes, outcomes %v", stats.BreakerChanges, stats.Outcomes)
	}
	if stats := guardredis.Stats(client); stats.Size != 17 || stats.Uses < 120 || stats.Opened > 8 {
		t.Errorf("pool = %+v", stats)
	}
}

func testPipelines(t *testing.T, d *deployment) {
	client, g := d.open(t, guard.Config{MaxInFlight: 1, MaxWait: -1})
	ctx := t.Context()
	fill := func(pipe redis.Pipeliner) error {
		pipe.Get(ctx, "{p}missing")
		pipe.Set(ctx, "{p}a", 1, 0)
		pipe.LPush(ctx, "{p}a", 1)
		return nil
	}
	for _, run := range []func(context.Context, func(redis.Pipeliner) error) ([]redis.Cmder, error){client.Pipelined, client.TxPipelined} {
		before := g.Stats().Outcomes[guard.Declined]
		cmds, err := run(ctx, fill)
		if !errors.Is(err, redis.Nil) || !errors.Is(cmds[0].Err(), redis.Nil) || cmds[1].Err() != nil || g.Stats().Outcomes[guard.Declined] != before+1 {
			t.Errorf("pipeline = %v, %v; outcomes %v", cmds, err, g.Stats().Outcomes)
		}
		guardtest.WantOutcome(t, cmds[2].Err(), guard.Declined)

		g.Switch().Set(false)
		cmds, err = run(ctx, fill)
		g.Switch().Set(true)
		guardtest.WantOutcome(t, err, guard.SwitchedOff)
		for _, cmd := range cmds {
			guardtest.WantOutcome(t, cmd.Err(), guard.SwitchedOff)
		}
	}
}

func testWatch(t *testing.T, d *deployment) {
	client, g := d.open(t, guard.Config{MaxInFlight: 1, MaxWait: -1})
	ctx := t.Context()
	err := client.Watch(ctx, func(tx *redis.Tx) error {
		d.plain.Set(ctx, "watched", "theirs", 0)
		_, err := tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Set(ctx, "watched", "ours", 0).Err() })
		return err
	}, "watched")
	if err != redis.TxFailedErr || g.Stats().Outcomes[guard.Declined] != 1 { //nolint:errorlint // programs compare it
		t.Errorf("Watch = %v; outcomes %v", err, g.Stats().Outcomes)
	}
}

func testWaiting(t *testing.T, d *deployment) {
	client, g := d.open(t, guard.Config{})
	ctx := t.Context()
	g.ForceBreaker(guard.ForcedOpen)

	sub := client.Subscribe(ctx, "news")
	defer sub.Close()
	if _, err := sub.Receive(ctx); err != nil {
		t.Errorf("subscribe: %v", err)
	}
	d.plain.RPush(ctx, "jobs", "a")
	guardtest.WantOutcome(t, client.BLPop(ctx, time.Second, "jobs").Err(), guard.OK)
	read := &redis.XReadArgs{Streams: []string{"block", "0"}, Block: time.Millisecond}
	if err := client.XRead(ctx, read).Err(); !errors.Is(err, redis.Nil) {
		t.Errorf("a blocking XREAD = %v", err)
	}
	read.Block = -1
	guardtest.WantOutcome(t, client.XRead(ctx, read).Err(), guard.DependencyUnavailable)
	guardtest.WantOutcome(t, client.Set(guardredis.Unguarded(ctx), "k", 1, 0).Err(), guard.OK)
}

func testRetries(t *testing.T, d *deployment) {
	d.dropReplies.Store(true)
	defer d.dropReplies.Store(false)
	for name, incr := range map[string]func(context.Context, redis.UniversalClient, string) error{
		"command": func(ctx context.Context, client redis.UniversalClient, key string) error {
			return client.Incr(ctx, key).Err()
		},
		"pipeline": func(ctx context.Context, client redis.UniversalClient, key string) error {
			_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(ctx, key).Err() })
			return err
		},
		"transaction": func(ctx context.Context, client redis.UniversalClient, key string) error {
			_, err := client.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Incr(ctx, key).Err() })
			return err
		},
	} {
		client, _ := d.open(t, guard.Config{Retry: guard.RetryConfig{Attempts: 2}})
		for want, ctx := range map[string]context.Context{"1": t.Context(), "2": guard.Idempotent(t.Context())} {
			guardtest.WantOutcome(t, incr(ctx, client, name+want), guard.DependencyFailed)
			if got := d.plain.Get(t.Context(), name+want).Val(); got != want {
				t.Errorf("the %s ran %s times, want %s", name, got, want)
			}
		}
	}
}

func testStreamedReply(t *testing.T, d *deployment) {
	d.dropReplies.Store(true)
	defer d.dropReplies.Store(false)
	client, g := d.open(t, guard.Config{})
	ctx := guard.Idempotent(t.Context())
	err := client.Process(ctx, redis.NewRawWriteToCmd(ctx, io.Discard, "incr", "streamed"))
	if guardtest.WantOutcome(t, err, guard.DependencyFailed); g.Stats().Retries != 0 {
		t.Error("it was retried")
	}
}

func testPipelineRunsOnce(t *testing.T, d *deployment) {
	client, _ := d.open(t, guard.Config{})
	ctx := t.Context()
	_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Eval(ctx, "return redis.error_reply('TRYAGAIN during a resharding')", []string{"once"})
		return pipe.Incr(ctx, "once").Err()
	})
	guardtest.WantOutcome(t, err, guard.DependencyBusy)
	if runs := d.plain.Get(ctx, "once").Val(); runs != "1" {
		t.Errorf("INCR ran %s times", runs)
	}
}

func testRedirection(t *testing.T, d *deployment) {
	plain, ok := d.plain.(*redis.ClusterClient)
	if !ok {
		return
	}
	ctx, key := t.Context(), "{moved}"
	one, g := d.open(t, guard.Config{MaxInFlight: 1, MaxWait: -1})
	many, _ := d.open(t, guard.Config{MaxInFlight: 1, MaxWait: -1})
	for _, client := range []redis.UniversalClient{one, many} { // they learn the slots as they are
		guardtest.WantOutcome(t, client.Exists(ctx, key).Err(), guard.OK)
	}
	slot := plain.ClusterKeySlot(ctx, key).Val()
	heir := redis.NewClient(&redis.Options{Addr: d.servers[1-slot/8192].Addr})
	defer heir.Close()
	id := heir.ClusterMyID(ctx).Val()
	err := errors.Join(heir.Do(ctx, "cluster", "bumpepoch").Err(), plain.ForEachShard(ctx, func(ctx context.Context, node *redis.Client) error {
		return node.Do(ctx, "cluster", "setslot", slot, "node", id).Err()
	}))
	if err != nil {
		t.Fatal(err)
	}

	guardtest.WantOutcome(t, one.Incr(ctx, key).Err(), guard.OK)
	_, err = many.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Incr(ctx, key)
		return pipe.Incr(ctx, key).Err()
	})
	if got := heir.Get(ctx, key).Val(); got != "3" || err != nil || g.Stats().Outcomes[guard.OK] != 2 {
		t.Errorf("the new node has %q, %v; outcomes %v", got, err, g.Stats().Outcomes)
	}
}

func testDeadline(t *testing.T, d *deployment) {
	guardtest.Timed(t, func(t testing.TB, _ time.Duration) {
		client, g := d.open(t, guard.Config{Timeout: 100 * time.Millisecond})
		ctx := t.Context()
		guardtest.WantOutcome(t, client.Set(guard.WithTimeout(ctx, time.Minute), "k", 1, 0).Err(), guard.OK)
		defer d.freeze()()

		start := time.Now()
		guardtest.WantOutcome(t, client.Get(ctx, "k").Err(), guard.Timeout)
		_, err := client.Pipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Get(ctx, "k").Err() })
		guardtest.WantOutcome(t, err, guard.Timeout)
		if took := time.Since(start); took > 4*time.Second || g.Stats().InFlight != 0 {
			t.Errorf("took %v, with %d slots still in use", took, g.Stats().InFlight)
		}
	})
}

// freeze stops the servers' processes, and returns what lets them go on.
func (d *deployment) freeze() (thaw func()) {
	signal := func(signal syscall.Signal) {
		for _, server := range d.servers {
			server.Signal(signal)
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

func testCallerLeaves(t *testing.T, d *deployment) {
	client, g := d.open(t, guard.Config{})
	guardtest.WantOutcome(t, client.Set(t.Context(), "k", 1, 0).Err(), guard.OK)
	thaw := sync.OnceFunc(d.freeze())
	defer thaw()

	// Both calls have the same deadline, and only one of them is cancelled.
	shared, cancel := context.WithTimeout(t.Context(), 50*time.Second)
	defer cancel()
	leaving, leave := context.WithCancel(shared)
	left, stayed := make(chan error), make(chan error)
	go func() { left <- client.Get(leaving, "k").Err() }()
	testbed.Eventually(t, "the first call runs", func() bool { return g.Stats().InFlight == 1 })
	go func() { stayed <- client.Get(shared, "k").Err() }()
	testbed.Eventually(t, "both have a connection", func() bool { return guardredis.Stats(client).Uses >= 3 && g.Stats().InFlight == 2 })
	leave()
	guardtest.WantOutcome(t, <-left, guard.Canceled)
	thaw()
	guardtest.WantOutcome(t, <-stayed, guard.OK)
}

func testDeadServer(t *testing.T, d *deployment) {
	client, g := d.open(t, guard.Config{Breaker: guard.BreakerConfig{MinCalls: 5, ProbeInterval: time.Hour}})
	guardtest.WantOutcome(t, client.Set(t.Context(), "k", 1, 0).Err(), guard.OK)
	for _, server := range d.servers {
		server.Kill()
	}
	for range 4 {
		guardtest.WantOutcome(t, client.Get(t.Context(), "k").Err(), guard.ConnectFailed)
	}
	if state := g.Stats().Breaker; state != guard.Open {
		t.Errorf("the breaker is %v", state)
	}
}

// BenchmarkGet times a round trip under a plain timeout, and through the guard.
func BenchmarkGet(b *testing.B) {
	options := &redis.Options{Addr: testbed.StartRedis(b).Addr, ContextTimeoutEnabled: true}
	run := func(client *redis.Client, timed bool) func(*testing.B) {
		b.Cleanup(func() { _ = client.Close() })
		client.Set(b.Context(), "k", "v", 0)
		return func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				ctx, cancel := context.Background(), func() {}
				if timed {
					ctx, cancel = context.WithTimeout(ctx, time.Minute)
				}
				if value, err := client.Get(ctx, "k").Result(); value != "v" {
					b.Fatal(value, err)
				}
				cancel()
			}
		}
	}
	b.Run("timeout", run(redis.NewClient(options), true))
	b.Run("guarded", run(guardredis.NewClient(guardtest.New(b, guard.Config{}), options), false))
}
