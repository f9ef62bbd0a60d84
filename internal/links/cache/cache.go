// Package cache finds the link for a redirect: in this process, then in Redis
// where there is one, then in SQL.
//
// The change log keeps it right, not lifetimes. So an entry past its lifetime
// is still served while it is read again, also when that fails.
package cache

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/setting"
)

const (
	// entryOverhead is what otter spends on an entry, beside its bytes.
	entryOverhead = 100
	// maxUnknown bounds the unknown codes that are remembered. They are kept
	// apart from the links, so that a flood of them evicts none.
	maxUnknown = 1 << 14
)

// Config is the links.cache section.
type Config struct {
	Size       setting.Size  `yaml:"size"`        // of the links held in this process
	TTL        time.Duration `yaml:"ttl"`         // until one of those is read again
	RedisTTL   time.Duration `yaml:"redis_ttl"`   // zero keeps links out of Redis
	UnknownTTL time.Duration `yaml:"unknown_ttl"` // for a code that no link has
}

// DefaultConfig has room for about a million links.
func DefaultConfig() Config {
	return Config{Size: 200 * setting.MiB, TTL: 5 * time.Minute, RedisTTL: 24 * time.Hour, UnknownTTL: time.Minute}
}

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	setting.Positive(r, "size", c.Size)
	setting.Positive(r, "ttl", c.TTL)
	setting.Positive(r, "unknown_ttl", c.UnknownTTL)
	if c.RedisTTL < 0 {
		r.At("redis_ttl").Errorf("must not be negative")
	}
}

// Source is the truth behind a cache: a [catalog.Catalog], or one that a test holds up.
type Source interface {
	Find(context.Context, []link.Key) (map[link.Key]*link.Link, error)
	Stamps(context.Context) (*[catalog.Buckets]int64, error)
	Watch(catalog.Watcher)
}

// Cache is safe for concurrent use.
type Cache struct {
	cfg     Config
	budget  time.Duration
	source  Source
	links   *otter.Cache[string, Entry]
	shared  *sharedTier // nil without Redis
	metrics metrics
	wake    chan struct{}

	mu        sync.Mutex // also held to write to links, so that no load overtakes an edit
	stamps    [catalog.Buckets]int64
	unknown   map[string]time.Time // until when
	creations uint64               // counts the news of new links
	loads     map[string]*load
	queue     []*load
	stopped   bool
}

// Options are what a cache is built from.
type Options struct {
	Config
	Budget  time.Duration // bounds a miss, its time in the queue included
	Source  Source
	Redis   redis.UniversalClient // may be nil
	Epoch   string                // the store's, which keeps other histories' links out
	Metrics prometheus.Registerer
}

// New returns an empty cache. Its misses wait for [Cache.Run].
func New(ctx context.Context, o Options) (*Cache, error) {
	links, err := otter.New(&otter.Options[string, Entry]{
		MaximumWeight: uint64(o.Size),
		Weigher:       func(_ string, e Entry) uint32 { return uint32(len(e)) + entryOverhead },
	})
	if err != nil {
		return nil, err
	}
	c := &Cache{
		cfg: o.Config, budget: o.Budget, source: o.Source, links: links, wake: make(chan struct{}, 1),
		unknown: map[string]time.Time{}, loads: map[string]*load{},
	}
	c.registerMetrics(o.Metrics)
	if o.Redis != nil && o.RedisTTL > 0 {
		c.shared = &sharedTier{client: o.Redis, prefix: "weir:link:" + o.Epoch + ":", ttl: o.RedisTTL, counts: c.metrics.redis}
	}
	o.Source.Watch(catalog.Watcher{Created: c.created, Edited: c.edited, Missed: c.catchUp})
	return c, c.catchUp(ctx)
}

// Get returns the entry for a [link.Key] in its string form, or "" if no link
// has it. It keeps no reference to key.
func (c *Cache) Get(key string, now time.Time) (Entry, error) {
	entry, ok := c.links.GetIfPresent(key)
	if !ok {
		return c.miss(key, now)
	}
	c.metrics.process.hit.Inc()
	if entry.stale(now) {
		c.refresh(entry, now)
	}
	return entry, nil
}

func (c *Cache) miss(key string, now time.Time) (Entry, error) {
	for {
		c.mu.Lock()
		if known, ok := c.links.GetEntryQuietly(key); ok || now.Before(c.unknown[key]) {
			c.mu.Unlock()
			c.metrics.process.hit.Inc()
			return known.Value, nil
		}
		l, err := c.loadLocked(key, now)
		creations := c.creations
		c.mu.Unlock()
		c.metrics.process.miss.Inc()
		if err != nil {
			return "", err
		}
		l.done.Wait()
		// A load that began before the link was made cannot speak for a request made after.
		if l.entry != "" || l.err != nil || l.creations >= creations {
			return l.entry, l.err
		}
	}
}

// refresh reads an entry again in the background, unless misses are waiting.
func (c *Cache) refresh(entry Entry, now time.Time) {
	const retryAfter = 5 * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	if current, _ := c.links.GetEntryQuietly(entry.key()); current.Value == entry && len(c.queue) < maxLoadsPerQuery {
		entry = entry.freshUntil(now.Add(jitter(retryAfter)))
		c.links.Set(entry.key(), entry)
		_, _ = c.loadLocked(entry.key(), now) // the entry stays if it fails
	}
}

// Forget makes the next Get of key read it again.
func (c *Cache) Forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetLocked(key)
}

// forgetLocked also disowns a load under way, whose answer may be the old one.
func (c *Cache) forgetLocked(key string) {
	c.links.Invalidate(key)
	delete(c.loads, key)
}

func (c *Cache) edited(key string, stamp int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	bucket := catalog.Bucket(key)
	c.stamps[bucket] = max(c.stamps[bucket], stamp)
	c.forgetLocked(key)
}

func (c *Cache) created() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.creations++
	if len(c.unknown) > 0 {
		c.unknown = map[string]time.Time{}
	}
}

// catchUp forgets everything, but only once the database answers again.
func (c *Cache) catchUp(ctx context.Context) error {
	stamps, err := c.source.Stamps(ctx)
	if err != nil {
		return err
	}
	c.created()
	c.mu.Lock()
	defer c.mu.Unlock()
	for bucket, stamp := range stamps {
		c.stamps[bucket] = max(c.stamps[bucket], stamp)
	}
	clear(c.loads)
	c.links.InvalidateAll()
	return nil
}

// storeLocked keeps the answer of a load that no edit has overtaken.
func (c *Cache) storeLocked(l *load, now time.Time) {
	if l.entry != "" {
		c.links.Set(l.entry.key(), l.entry)
		return
	}
	c.links.Invalidate(l.key)
	if l.creations == c.creations {
		if len(c.unknown) >= maxUnknown {
			clear(c.unknown)
		}
		c.unknown[l.key] = now.Add(jitter(c.cfg.UnknownTTL))
	}
}

// jitter shortens a lifetime by up to a fifth, so that what was loaded together
// does not expire together.
func jitter(d time.Duration) time.Duration { return d - rand.N(d/5+1) }
