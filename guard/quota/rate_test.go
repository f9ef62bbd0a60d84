package quota

import (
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
	if sum < rate*seconds*3/4 || sum > rate*seconds*3/2 {
		t.Errorf("%d allowed in %d s at %d a second", sum, seconds, rate)
	}
}

func TestNodesShareManyKeysOnRedisClusterInFewCalls(t *testing.T) {
	t.Parallel()
	const keys = 5000
	cluster := startRedisCluster(t)
	config := guard.RateLimitConfig{Rate: guard.Rate{Count: 4, Per: 24 * time.Hour}}
	client, redisGuard := cluster.guarded(t)
	first, second := startLimiter(t, client, config), startLimiter(t, cluster.connect(t), config)
	for key := range keys {
		allowed(first, strconv.Itoa(key), 3)
	}
	admin := cluster.connect(t)
	testbed.Eventually(t, "every key to be reported", func() bool { return admin.DBSize(t.Context()).Val() == keys })
	if calls := redisGuard.Stats().Outcomes[guard.OK]; calls > keys/10 {
		t.Errorf("%d calls to Redis for %d requests", calls, 3*keys)
	}
	for key := range keys {
		allowed(second, strconv.Itoa(key), 1)
	}
	awaitReported(t, second)
	more := 0
	for key := range keys {
		more += allowed(second, strconv.Itoa(key), 3)
	}
	// A set of the local table can overflow, and then forgets a key.
	if more > keys/100 {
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
	allowed(first, "43", 999)
	awaitReported(t, first)
	allowed(second, "43", 1)
	awaitReported(t, second)
	if err := second.Allow("43"); guard.OutcomeOf(err) != guard.RateLimited {
		t.Errorf("with Redis back: %v; %+v", err, first.Stats())
	}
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
