package guardredis_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardredis"
)

func Example() {
	cache, err := guard.New(guard.Config{Name: "cache", MaxInFlight: 32, Timeout: 30 * time.Millisecond})
	if err != nil {
		log.Print(err)
		return
	}
	client := guardredis.NewClient(cache, &redis.Options{Addr: "127.0.0.1:6379"})
	defer client.Close()

	// Switched off, the guard refuses at once, so this runs without a server.
	cache.Switch().Set(false)

	name, err := client.Get(guard.Idempotent(context.Background()), "user:42").Result()
	switch outcome := guard.OutcomeOf(guardredis.Classify(err)); outcome {
	case guard.OK:
		fmt.Println("hit:", name)
	case guard.Declined:
		fmt.Println("miss")
	default:
		fmt.Println("going without the cache:", outcome)
	}
	// Output: going without the cache: switched_off
}
