package quota

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/testbed"
)

func startLimiter(t *testing.T, client redis.Scripter, config guard.RateLimitConfig) *RateLimiter {
	limiter := must(NewRateLimiter(client, RateConfig{RateLimitConfig: config, Name: "GET /videos/{id}"}))
	background(t, limiter.Run)
	return limiter
}

func allowed(limiter *RateLimiter, key string, calls int) (n int) {
	for range calls {
		if limiter.Allow(key) == nil {
			n++
		}
	}
	return n
}

var hourly = guard.RateLimitConfig{Rate: guard.Rate{Count: 1000, Per: 1000 * time.Hour}}

func TestTheRateHoldsOverAllNodes(t *testing.T) {
	t.Parallel()
	testbed.Steadily(t, 100*time.Millisecond, shareARate) // the burst makes up for no longer a stall
}

func shareARate(t *testing.T, attempt *testbed.Attempt) {
	const nodes, rate, burst, seconds = 4, 100, 10, 4
	server := testbed.StartRedis(t)
	var limiters []*RateLimiter
	for range nodes {
		limiters = append(limiters, startLimiter(t, connect(t, server.Addr), guard.RateLimitConfig{Rate: guard.Rate{Count: rate, Per: time.Second}, Burst: burst}))
	}
	sum, ticker := 0, time.NewTicker(2*time.Millisecond)
	defer ticker.Stop()
	for start := time.Now(); time.Since(start) < seconds*time.Second; <-ticker.C {
		for _, limiter := range limiters {
			sum += allowed(limiter, "42", burst)
		}
	}
	t.Logf("%d allowed", sum)
	// Nodes that did not share would allow four times the rate.
	if sum < rate*seconds/2 || sum > rate*seconds*2 {
		attempt.Errorf("%d allowed in %d s at %d a second", sum, seconds, rate)
	}
}

func TestNodesShareManyKeysOnRedisClusterInFewCalls(t *testing.T) {
	t.Parallel()
	const keys = 2500
	cluster := startRedisCluster(t)
	config := guard.RateLimitConfig{Rate: guard.Rate{Count: 4, Per: 24 * time.Hour}}
	client, redisGuard := cluster.guarded(t)
	first, second := startLimiter(t, client, config), startLimiter(t, cluster.connect(t), config)
	round, callsBefore := 0, uint64(0)
	useAll := func(limiter *RateLimiter, calls int) (n int) {
		for key := range keys {
			n += allowed(limiter, fmt.Sprint(round, "/", key), calls)
		}
		return n
	}
	// On a busy machine a report may time out, and is then rightly dropped.
	failures := func() uint64 { return first.Stats().Failures + second.Stats().Failures }
	testbed.Eventually(t, "a round with every report through", func() bool {
		round++
		callsBefore = redisGuard.Stats().Outcomes[guard.OK]
		before := failures()
		useAll(first, 3)
		awaitReported(t, first)
		useAll(second, 1)
		awaitReported(t, second)
		return failures() == before
	})
	if calls := redisGuard.Stats().Outcomes[guard.OK] - callsBefore; calls > keys/10 {
		t.Errorf("%d calls to Redis for %d requests", calls, 3*keys)
	}
	// A set of the local table can overflow, and then forgets a key.
	if more := useAll(second, 3); more > keys/100 {
		t.Errorf("%d calls were allowed past the shared burst: %+v", more, second.Stats())
	}
}

// awaitReported waits until the calls so far have been reported and answered:
// until a report that began after them has given way to the next.
func awaitReported(t *testing.T, limiter *RateLimiter) {
	for range 3 {
		marker := time.Now().String()
		allowed(limiter, marker, 1)
		testbed.Eventually(t, "a report", func() bool {
			for i := range limiter.shards {
				shard := &limiter.shards[i]
				shard.mu.Lock()
				waiting := len(shard.pending)
				shard.mu.Unlock()
				if waiting > 0 {
					return false
				}
			}
			return true
		})
	}
}

func TestWithRedisDownEachNodeLimitsAlone(t *testing.T) {
	t.Parallel()
	proxy := testbed.StartProxy(t, testbed.StartRedis(t).Addr)
	first, second := startLimiter(t, connect(t, proxy.Addr), hourly), startLimiter(t, connect(t, proxy.Addr), hourly)
	proxy.BlackHole()
	if a, b := allowed(first, "42", 1500), allowed(second, "42", 1500); a != 1000 || b != 1000 {
		t.Errorf("the nodes allowed %d and %d", a, b)
	}
	testbed.Eventually(t, "the loss to be counted", func() bool { return first.Stats().Unreported == 1000 && second.Stats().Unreported == 1000 })

	proxy.Heal()
	testbed.Eventually(t, "the nodes to share again", func() bool {
		key := "new at " + time.Now().String()
		allowed(first, key, 999)
		awaitReported(t, first)
		allowed(second, key, 1)
		awaitReported(t, second)
		return guard.OutcomeOf(second.Allow(key)) == guard.RateLimited
	})
}

func TestKeysWaitingToBeReportedAreBounded(t *testing.T) {
	config := hourly
	config.MaxKeys, config.ObserveOnly = 80, true
	limiter := must(NewRateLimiter(nil, RateConfig{RateLimitConfig: config, Name: "never run"}))
	if got := allowed(limiter, "42", 1200); got != 1200 || limiter.Stats().Refused != 200 {
		t.Errorf("observing, it allowed %d: %+v", got, limiter.Stats())
	}
	for key := range 10_000 {
		allowed(limiter, "key "+strconv.Itoa(key), 1)
	}
	if stats := limiter.Stats(); stats.Unreported < 9900 {
		t.Errorf("%+v", stats)
	}
}

func BenchmarkAllow(b *testing.B) {
	limiter := must(NewRateLimiter(nil, RateConfig{RateLimitConfig: guard.RateLimitConfig{Rate: guard.Rate{Count: 1e9, Per: time.Second}}, Name: "never run"}))
	b.ReportAllocs()
	for b.Loop() {
		_ = limiter.Allow("203.0.113.9")
	}
}
