package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/internal/rawsocket"
)

// clusterSuffix ends the scheme of a Redis Cluster's URL.
const clusterSuffix = "+cluster://"

// errRedisURL does not repeat the URL, which may hold a password.
var errRedisURL = errors.New("must look like redis://host:6379, or redis+cluster://host:6379?addr=other:6379 for a Redis Cluster (rediss for TLS)")

// RedisURL opens clients of one Redis, or of a Redis Cluster.
type RedisURL func(*guard.Guard) redis.UniversalClient

// ParseRedisURL reads a redis:// or redis+cluster:// URL.
func ParseRedisURL(url string) (RedisURL, error) {
	if scheme, rest, ok := strings.Cut(url, clusterSuffix); ok {
		options, err := redis.ParseClusterURL(scheme + "://" + rest)
		if err != nil {
			return nil, errRedisURL
		}
		return func(g *guard.Guard) redis.UniversalClient { return guardredis.NewClusterClient(g, options) }, nil
	}
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, errRedisURL
	}
	options.DialTimeout = cmp.Or(options.DialTimeout, 5*time.Second) // go-redis's default, which its dialer here would miss
	dial := redis.NewDialer(options)
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		return rawsocket.Wrap(conn), err
	}
	return func(g *guard.Guard) redis.UniversalClient { return guardredis.NewClient(g, options) }, nil
}

// OpenRedis returns a client and its guard. It does not connect yet: Redis holds
// only what may be lost, so a node starts without it.
func OpenRedis(name, url string) (redis.UniversalClient, *guard.Guard, error) {
	open, err := ParseRedisURL(url)
	if err != nil {
		return nil, nil, err
	}
	g, err := guard.New(guard.Config{Name: name, Timeout: 250 * time.Millisecond, MaxInFlight: 64})
	if err != nil {
		return nil, nil, err
	}
	return open(g), g, nil
}

// QuietRedis moves go-redis's own lines, one for every failed dial, to the debug
// log. Call it before any client is made.
func QuietRedis() { redis.SetLogger(debugLog{}) }

type debugLog struct{}

func (debugLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
