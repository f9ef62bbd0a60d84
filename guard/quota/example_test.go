package quota_test

import (
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/quota"
)

func ExampleStaticShare() {
	// 200 calls at once, over at most 20 replicas and 5 more during a rollout.
	fmt.Println(quota.StaticShare(200, 20, 5))
	// Output: 8 <nil>
}

// This needs a Redis server, so it is compiled but not run as a test.
func ExampleLease() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379", ContextTimeoutEnabled: true})
	videos, err := guard.New(guard.Config{Name: "videos", MaxInFlight: 200})
	if err != nil {
		log.Fatal(err)
	}
	lease, err := quota.NewLease(client, videos, quota.Config{Total: 200})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { lease.Run(ctx) })

	// Calls go through the guard as ever. Until it has slots, they are dependency_busy.
	fmt.Println(videos.Do(ctx, func(context.Context) error { return nil }))

	stop()
	running.Wait()
}

// This needs a Redis server, so it is compiled but not run as a test.
func ExampleRateLimiter() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379", ContextTimeoutEnabled: true})
	logins, err := quota.NewRateLimiter(client, quota.RateConfig{
		Name:            "logins",
		RateLimitConfig: guard.RateLimitConfig{Rate: guard.Rate{Count: 5, Per: time.Minute}},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { logins.Run(ctx) })

	fmt.Println(logins.Allow("203.0.113.9"))

	stop()
	running.Wait()
}
