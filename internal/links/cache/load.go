package cache

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/link"
)

// Misses queue up, and a few loaders read many at a time. A query costs far
// more than one more code in it, so even a flood of unknown codes drains
// quickly, and a real miss only waits its turn.
const (
	loaders          = 3
	maxLoadsPerQuery = 256
	maxQueue         = 1 << 16
)

var (
	errQueueFull = &guard.Error{Outcome: guard.DependencyBusy, Err: errors.New("too many links are being loaded")}
	errStopped   = &guard.Error{Outcome: guard.DependencyUnavailable, Err: errors.New("the cache has stopped")}
)

// load is one read of one key. It belongs to no request, so none can cancel it.
type load struct {
	key      string
	stamp    int64 // of its bucket, before the read
	deadline time.Time

	// Set before done.
	creations uint64 // the cache's, before the read
	entry     Entry
	err       error
	done      sync.WaitGroup
}

// loadLocked joins the load of key, or queues one.
func (c *Cache) loadLocked(key string, now time.Time) (*load, error) {
	if l := c.loads[key]; l != nil {
		return l, nil
	}
	switch {
	case c.stopped:
		return nil, errStopped
	case len(c.queue) >= maxQueue:
		return nil, errQueueFull
	}
	l := &load{key: strings.Clone(key), stamp: c.stamps[catalog.Bucket(key)], deadline: now.Add(c.budget)}
	l.done.Add(1)
	c.loads[l.key] = l
	if c.queue = append(c.queue, l); len(c.queue) == 1 {
		c.wakeLoader()
	}
	return l, nil
}

func (c *Cache) wakeLoader() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Run loads misses until ctx ends, and fails those that are left.
func (c *Cache) Run(ctx context.Context) {
	var running sync.WaitGroup
	for range loaders {
		running.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-c.wake:
					runtime.Gosched() // requests that are ready to run join this query
					c.loadBatch(ctx, c.nextBatch())
				}
			}
		})
	}
	running.Wait()
	c.mu.Lock()
	left := c.queue
	c.queue, c.stopped = nil, true
	c.mu.Unlock()
	c.finish(left, errStopped)
}

func (c *Cache) nextBatch() []*load {
	c.mu.Lock()
	defer c.mu.Unlock()
	batch := c.queue[:min(len(c.queue), maxLoadsPerQuery)]
	// A query ends with its oldest load's budget, so much younger ones get their own.
	if i := slices.IndexFunc(batch, func(l *load) bool { return l.deadline.Sub(batch[0].deadline) > c.budget/4 }); i >= 0 {
		batch = batch[:i]
	}
	if c.queue = c.queue[len(batch):]; len(c.queue) > 0 {
		c.wakeLoader()
	} else {
		c.queue = nil
	}
	for _, l := range batch {
		l.creations = c.creations
	}
	return batch
}

func (c *Cache) loadBatch(ctx context.Context, batch []*load) {
	if len(batch) == 0 {
		return
	}
	if c.shared != nil {
		var found []*load
		found, batch = c.shared.read(ctx, batch)
		for _, l := range found {
			l.entry = l.entry.freshUntil(time.Now().Add(jitter(c.cfg.TTL)))
		}
		if c.finish(found, nil); len(batch) == 0 {
			return
		}
	}
	err := c.readSource(ctx, batch)
	c.finish(batch, err)
	if err == nil && c.shared != nil {
		c.shared.write(ctx, batch)
	}
}

func (c *Cache) readSource(ctx context.Context, batch []*load) error {
	ctx, cancel := context.WithDeadline(ctx, batch[0].deadline)
	defer cancel()
	keys := make([]link.Key, len(batch))
	for i, l := range batch {
		keys[i] = link.ParseKey(l.key)
	}
	c.metrics.queries.Inc()
	found, err := c.source.Find(ctx, keys)
	if err != nil {
		c.metrics.sql.failed.Add(float64(len(batch)))
		return err
	}
	now, hits := time.Now(), 0
	for i, l := range batch {
		if stored := found[keys[i]]; stored != nil {
			l.entry = newEntry(l.key, stored, now.Add(jitter(c.cfg.TTL)))
			hits++
		}
	}
	c.metrics.sql.count(hits, len(batch))
	return nil
}

func (c *Cache) finish(batch []*load, err error) {
	now := time.Now()
	c.mu.Lock()
	for _, l := range batch {
		if l.err = err; c.loads[l.key] == l {
			delete(c.loads, l.key)
			if err == nil {
				c.storeLocked(l, now)
			}
		}
	}
	c.mu.Unlock()
	for _, l := range batch {
		l.done.Done()
	}
}
