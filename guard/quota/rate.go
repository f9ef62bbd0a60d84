package quota

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

//go:embed rate.lua
var rateSource string

const (
	// rateShards spread the keys over a Redis Cluster, and the callers over locks.
	rateShards = 8
	// keysPerScript keeps one script from holding Redis for more than a millisecond or so.
	keysPerScript = 256
	syncTimeout   = time.Second
)

// RateConfig describes a cluster-wide rate limit. Nodes that share it must
// agree on all of it.
type RateConfig struct {
	guard.RateLimitConfig
	// Name tells the limit from others on the same Redis. It is required.
	Name string
	// Sync is how often a node reports its calls. Default 100 ms.
	Sync time.Duration
}

// RateLimiter limits each key's rate over all nodes. A node decides by itself,
// reports what it allowed in batches, and learns in return what the key has
// used everywhere. What nodes allow in excess meanwhile is paid back by the key.
// While Redis is down, each node allows the whole rate. It is safe for
// concurrent use.
type RateLimiter struct {
	config RateConfig
	client redis.Scripter
	script *redis.Script
	local  *guard.RateLimiter
	shards [rateShards]rateShard

	unreported, failures atomic.Uint64
}

// digest stands for a key, so that memory does not depend on the keys' length
// and Redis holds no address or token.
type digest [16]byte

type rateShard struct {
	mu      sync.Mutex
	pending map[digest]usage
}

// usage is what a key was allowed since the last report.
type usage struct {
	calls int
	since time.Time
}

// RateStats are a rate limiter's counts since it was made.
type RateStats struct {
	guard.RateLimitStats
	Unreported uint64 // calls that other nodes never heard of: Redis failed, or MaxKeys were waiting
	Failures   uint64 // reports that failed
}

// NewRateLimiter returns a limiter that is local until [RateLimiter.Run] runs.
func NewRateLimiter(client redis.Scripter, config RateConfig) (*RateLimiter, error) {
	config.RateLimitConfig, config.Sync = config.WithDefaults(), cmp.Or(config.Sync, 100*time.Millisecond)
	if config.Name == "" || config.Sync < 0 {
		return nil, errors.New("quota: a rate limit needs a name, and a sync interval above zero")
	}
	enforcing := config.RateLimitConfig
	enforcing.ObserveOnly = false // calls that would be refused must not be reported as made
	local, err := guard.NewRateLimiter(enforcing)
	if err != nil {
		return nil, err
	}
	return &RateLimiter{config: config, client: client, script: redis.NewScript(rateSource), local: local}, nil
}

// Allow is [guard.RateLimiter.Allow] over all nodes. It never waits for Redis.
func (l *RateLimiter) Allow(key string) error {
	sum := sha256.Sum256([]byte(key))
	id := digest(sum[:len(digest{})])
	if err := l.local.Allow(string(id[:])); err != nil {
		if l.config.ObserveOnly {
			return nil
		}
		return err
	}
	shard := &l.shards[id[0]%rateShards]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	used, known := shard.pending[id]
	if !known {
		if len(shard.pending) > l.config.MaxKeys/rateShards {
			l.unreported.Add(1)
			return nil
		}
		if shard.pending == nil {
			shard.pending = map[digest]usage{}
		}
		used.since = time.Now()
	}
	used.calls++
	shard.pending[id] = used
	return nil
}

// Stats returns the counts.
func (l *RateLimiter) Stats() RateStats {
	return RateStats{RateLimitStats: l.local.Stats(), Unreported: l.unreported.Load(), Failures: l.failures.Load()}
}

// Run reports to Redis until ctx ends.
func (l *RateLimiter) Run(ctx context.Context) {
	ticker := time.NewTicker(l.config.Sync)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		// Together, so that one primary that hangs does not hold up the others' keys.
		var shards sync.WaitGroup
		for i := range l.shards {
			if pending := l.shards[i].take(); pending != nil {
				shards.Go(func() { l.report(ctx, i, pending) })
			}
		}
		shards.Wait()
	}
}

func (s *rateShard) take() map[digest]usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	pending := s.pending
	s.pending = nil
	return pending
}

// report drops what it cannot send: sent late, or twice, it would be charged
// against calls that the key has every right to make.
func (l *RateLimiter) report(ctx context.Context, shard int, pending map[digest]usage) {
	var err error
	for ids := range slices.Chunk(slices.Collect(maps.Keys(pending)), keysPerScript) {
		if err == nil {
			err = l.reportKeys(ctx, shard, ids, pending)
		}
		if err != nil {
			for _, id := range ids {
				l.unreported.Add(uint64(pending[id].calls))
			}
		}
	}
	if err != nil {
		l.failures.Add(1)
	}
}

func (l *RateLimiter) reportKeys(ctx context.Context, shard int, ids []digest, pending map[digest]usage) error {
	// The braces make Redis Cluster keep a shard's keys together.
	prefix := fmt.Sprintf("weir:rate:{%d:%s}:", shard, l.config.Name)
	interval, now := l.config.Rate.Interval(), time.Now()
	keys, args := make([]string, len(ids)), make([]any, 0, 2*len(ids))
	for i, id := range ids {
		used := pending[id]
		keys[i] = prefix + string(id[:])
		args = append(args, (time.Duration(used.calls) * interval).Microseconds(), now.Sub(used.since).Microseconds())
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	debts, err := l.script.Run(ctx, l.client, keys, args...).Int64Slice()
	if err != nil {
		return err
	}
	s := &l.shards[shard]
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, debt := range debts[:min(len(debts), len(ids))] {
		allowedSince := time.Duration(s.pending[ids[i]].calls) * interval
		l.local.Owe(string(ids[i][:]), time.Duration(debt)*time.Microsecond+allowedSince)
	}
	return nil
}
