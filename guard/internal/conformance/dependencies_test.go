package conformance_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardgrpc"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

const forever = 10 * time.Minute

// dependency is a real server behind a guard.
type dependency struct {
	guard   *guard.Guard
	latency atomic.Int64
	relay   *testbed.Proxy // where the latency comes from, if not from the server

	call    func(context.Context) error
	working func() int // the calls that the server is at work on, by its own count
	busy    func() int // connections out of the pool; nil if it cannot tell

	handlers atomic.Int32
}

func (d *dependency) takes(latency time.Duration) {
	d.latency.Store(int64(latency))
	if d.relay != nil {
		d.relay.Heal()
		d.relay.Delay(latency)
	}
}

// work is the handler of the servers that run in this process.
func (d *dependency) work(ctx context.Context) {
	d.handlers.Add(1)
	defer d.handlers.Add(-1)
	select {
	case <-time.After(time.Duration(d.latency.Load())):
	case <-ctx.Done():
	}
}

type kind struct {
	name  string
	start func(testing.TB, *dependency)
}

var kinds = []kind{
	{"http1", func(t testing.TB, d *dependency) { startHTTP(t, d, false) }},
	{"http2", func(t testing.TB, d *dependency) { startHTTP(t, d, true) }},
	{"grpc", startGRPC},
	{"mysql", func(t testing.TB, d *dependency) {
		startSQL(t, d, "mysql", testbed.MySQLDatabase(t), "SELECT SLEEP(?)",
			"SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND STATE = 'User sleep'")
	}},
	{"postgres", func(t testing.TB, d *dependency) {
		startSQL(t, d, "pgx", testbed.PostgresDatabase(t), "SELECT pg_sleep($1)",
			"SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")
	}},
	{"redis", startRedis},
}

func (k kind) open(t testing.TB, config guard.Config) *dependency {
	t.Helper()
	config.Breaker.ProbeInterval = time.Minute
	d := &dependency{guard: guardtest.New(t, config)} // the callers' budgets are always shorter than its timeout
	d.working = func() int { return int(d.handlers.Load()) }
	k.start(t, d)
	if err := d.call(t.Context()); err != nil {
		t.Fatal(err)
	}
	return d
}

func startHTTP(t testing.TB, d *dependency, http2 bool) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { d.work(r.Context()) }))
	pool := guardhttp.NewPool(d.guard.Config().MaxInFlight)
	if http2 {
		pool.Protocols = new(http.Protocols)
		pool.Protocols.SetUnencryptedHTTP2(true)
		server.Config.Protocols = pool.Protocols
	}
	server.Start()
	t.Cleanup(server.Close)
	client := &http.Client{Transport: guardhttp.NewTransport(d.guard, pool)}
	t.Cleanup(client.CloseIdleConnections)
	d.call = func(ctx context.Context) error {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if (resp.ProtoMajor == 2) != http2 {
			t.Errorf("the protocol is %s", resp.Proto)
		}
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	}
}

type service struct {
	pb.UnimplementedTestServiceServer
	*dependency
}

func (s service) EmptyCall(ctx context.Context, empty *pb.Empty) (*pb.Empty, error) {
	s.work(ctx)
	return empty, ctx.Err()
}

func startGRPC(t testing.TB, d *dependency) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterTestServiceServer(server, service{dependency: d})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(),
		append(guardgrpc.DialOptions(d.guard), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	d.call = func(ctx context.Context) error {
		_, err := pb.NewTestServiceClient(conn).EmptyCall(ctx, new(pb.Empty))
		return err
	}
}

func startSQL(t testing.TB, d *dependency, driver string, database testbed.Database, sleep, sleepers string) {
	db, err := guardsql.Open(d.guard, driver, database.DSN)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	d.call = func(ctx context.Context) error {
		_, err := db.ExecContext(ctx, sleep, time.Duration(d.latency.Load()).Seconds())
		return err
	}
	d.busy = func() int { return inUse(guardsql.Stats(db)) }
	plain := database.Open(t)
	d.working = func() (count int) {
		if err := plain.QueryRow(sleepers).Scan(&count); err != nil {
			t.Error(err)
		}
		return count
	}
}

func inUse(stats guard.PoolStats) int { return stats.Open - stats.Idle }

// Redis runs one command at a time and cancels none, so its latency comes from
// the network, and the work that it can count is connections.
func startRedis(t testing.TB, d *dependency) {
	server := testbed.StartRedis(t)
	d.relay = testbed.StartProxy(t, server.Addr)
	client := guardredis.NewClient(d.guard, &redis.Options{Addr: d.relay.Addr, Protocol: 2, DisableIdentity: true})
	plain := redis.NewClient(&redis.Options{Addr: server.Addr})
	t.Cleanup(func() { _, _ = client.Close(), plain.Close() })
	d.call = func(ctx context.Context) error { return client.Incr(ctx, "calls").Err() }
	d.busy = func() int { return inUse(guardredis.Stats(client)) }
	d.working = func() int {
		_, after, _ := strings.Cut(plain.Info(t.Context(), "clients").Val(), "connected_clients:")
		count, err := strconv.Atoi(strings.Fields(after + " ?")[0])
		if err != nil {
			t.Error(err)
		}
		return count - 1
	}
}
