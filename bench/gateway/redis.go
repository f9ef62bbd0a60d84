package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const redisConfig = `
sources:
  cache: {redis: "%s", ` + patient + `}
gateway:
  routes:
    GET /counters/{user}:
      public: true
      parts:
        a: {from: cache, command: [HGETALL, "counters:{path.user}"]}
`

func runRedisCases(b *harness.B) {
	for _, fields := range []int{3, 100} {
		b.Case(fmt.Sprintf("redis %d fields", fields), func(b *harness.B) {
			server := testbed.StartRedis(b)
			counters := map[string]string{}
			for i := range fields {
				counters[fmt.Sprintf("counter-%d", i)] = fmt.Sprint(i * 1000)
			}
			client := redis.NewClient(&redis.Options{Addr: server.Addr})
			defer client.Close()
			// Weir keeps a small hash's own order, and the peer sorts.
			for _, name := range slices.Sorted(maps.Keys(counters)) {
				b.Must(client.HSet(context.Background(), "counters:42", name, counters[name]).Err())
			}
			want, err := json.Marshal(page[map[string]string]{counters})
			b.Must(err)
			exchange{path: "/counters/42", want: string(want)}.
				besideHand(b, startWeir(b, redisConfig, server.URL), b.StartPeer(harness.ServerCore, "redis", server.Addr))
		})
	}
}

func serveRedisPeer(args []string) error {
	client := redis.NewClient(&redis.Options{Addr: args[1], PoolSize: 128, ContextTimeoutEnabled: true})
	mux := http.NewServeMux()
	mux.Handle("GET /counters/{user}", jsonHandler(func(ctx context.Context, r *http.Request) (page[map[string]string], error) {
		counters, err := client.HGetAll(ctx, "counters:"+r.PathValue("user")).Result()
		return page[map[string]string]{counters}, err
	}))
	return serve(args[0], mux)
}
