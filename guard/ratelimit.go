package guard

import (
	"cmp"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

const (
	keysPerSet     = 8
	maxRateKeys    = 1 << 26
	maxBurstPeriod = 10 * 365 * 24 * time.Hour
)

// RateLimitConfig describes a [RateLimiter].
type RateLimitConfig struct {
	// Rate is what each key may do. It is required.
	Rate Rate `yaml:"rate"`
	// Burst is how many calls a rested key may make at once. Default Rate.Count.
	Burst int `yaml:"burst"`
	// MaxKeys sizes the table, at 17 bytes a key. A rested key takes no room.
	// Default 65,536.
	MaxKeys int `yaml:"max_keys"`
	// ObserveOnly allows everything, and counts what would be refused.
	ObserveOnly bool `yaml:"observe_only"`
}

// WithDefaults returns c with each zero field set to its default.
func (c RateLimitConfig) WithDefaults() RateLimitConfig {
	c.Burst = cmp.Or(c.Burst, c.Rate.Count)
	c.MaxKeys = cmp.Or(c.MaxKeys, 1<<16)
	return c
}

// Validate returns nil, or the joined [ConfigError] of each wrong setting.
func (c RateLimitConfig) Validate() error { return joinFaults(c.Faults()) }

// Faults lists the wrong settings.
func (c RateLimitConfig) Faults() []*ConfigError {
	c = c.WithDefaults()
	var f faults
	f.require(c.MaxKeys > 0 && c.MaxKeys <= maxRateKeys, "must be between 1 and 67108864", "max_keys")
	if c.Rate.Count <= 0 || c.Rate.Per <= 0 {
		f.require(false, "is required, such as 20/s", "rate")
		return f
	}
	interval := c.Rate.Interval()
	f.require(interval > 0, "must be at most one a nanosecond", "rate")
	f.positive(c.Burst > 0, "burst")
	f.require(float64(interval)*float64(c.Burst) <= float64(maxBurstPeriod), "must refill within ten years", "burst")
	return f
}

// RateLimiter limits the rate of each key, such as a user or an address, in a
// fixed amount of memory. Out of room, it forgets a key that is nearly rested,
// so a flood of new keys does not free one that is being limited. It is safe
// for concurrent use.
type RateLimiter struct {
	interval, burst time.Duration // what one call costs, and the most a key may owe
	observeOnly     bool
	epoch           time.Time
	seed            maphash.Seed
	sets            []rateSet

	refused, forgotten atomic.Uint64
}

type rateSet struct {
	mu   sync.Mutex
	keys [keysPerSet]rateKey
}

type rateKey struct {
	hash     uint64
	restedAt time.Duration
}

// RateLimitStats are a rate limiter's counts since it was made.
type RateLimitStats struct {
	Refused   uint64 // or would have been, in observe-only mode
	Forgotten uint64 // keys dropped for want of room before they had rested
}

// NewRateLimiter returns a limiter, or the error of [RateLimitConfig.Validate].
func NewRateLimiter(config RateLimitConfig) (*RateLimiter, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.WithDefaults()
	interval := config.Rate.Interval()
	return &RateLimiter{
		interval: interval, burst: interval * time.Duration(config.Burst), observeOnly: config.ObserveOnly,
		epoch: time.Now(), seed: maphash.MakeSeed(), sets: make([]rateSet, (config.MaxKeys+keysPerSet-1)/keysPerSet),
	}, nil
}

// Allow counts one call by key. Past the rate it counts nothing and returns
// RateLimited, with the time until a call will be allowed as its RetryAfter.
func (l *RateLimiter) Allow(key string) error {
	now := time.Since(l.epoch)
	set, entry := l.lock(key, now)
	restedAt := max(entry.restedAt, now) + l.interval
	early := restedAt - now - l.burst
	if early <= 0 {
		entry.restedAt = restedAt
	}
	set.mu.Unlock()
	if early <= 0 {
		return nil
	}
	l.refused.Add(1)
	if l.observeOnly {
		return nil
	}
	return &Error{Outcome: RateLimited, RetryAfter: early}
}

// Owe puts the key at least so far from rested, for calls that it made
// elsewhere. Each call costs one [Rate.Interval].
func (l *RateLimiter) Owe(key string, debt time.Duration) {
	now := time.Since(l.epoch)
	set, entry := l.lock(key, now)
	defer set.mu.Unlock()
	entry.restedAt = max(entry.restedAt, now+min(debt, maxBurstPeriod))
}

// lock finds or makes the key's entry, and leaves its set locked.
func (l *RateLimiter) lock(key string, now time.Duration) (*rateSet, *rateKey) {
	hash := maphash.String(l.seed, key)
	set := &l.sets[hash%uint64(len(l.sets))]
	set.mu.Lock()
	mostRested := &set.keys[0]
	for i := range set.keys {
		entry := &set.keys[i]
		if entry.hash == hash {
			return set, entry
		}
		if entry.restedAt < mostRested.restedAt {
			mostRested = entry
		}
	}
	if mostRested.restedAt > now {
		l.forgotten.Add(1)
	}
	*mostRested = rateKey{hash: hash}
	return set, mostRested
}

// Stats returns the counts.
func (l *RateLimiter) Stats() RateLimitStats {
	return RateLimitStats{Refused: l.refused.Load(), Forgotten: l.forgotten.Load()}
}
