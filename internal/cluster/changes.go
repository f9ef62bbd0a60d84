// Package cluster is what the nodes of one Weir share: the change log and the
// list of members. With SQLite the cluster is the one node.
package cluster

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/internal/store"
)

const (
	pollInterval = 500 * time.Millisecond
	pollPage     = 2000
	// deliverTimeout bounds how long a commit's own node keeps its caller waiting.
	deliverTimeout = 2 * time.Second
	// keptChanges is how far a node may fall behind before it has to forget
	// everything it has cached.
	keptChanges = 100_000
	pruneEvery  = 1000
	wakeChannel = "weir:changes"
)

// Subscriber hears of the changes in one topic. Its functions may be called
// from several goroutines, and more than once for a change. After an error
// they are called again.
type Subscriber struct {
	// Changed gets the key of a committed change.
	Changed func(ctx context.Context, key string) error
	// Reset says that changes were missed, so anything may have changed.
	Reset func(ctx context.Context) error
}

// Changes is the log through which a committed change reaches every node. The
// node that commits one hears of it before Write returns. Others poll twice a
// second, and Redis only wakes them sooner.
type Changes struct {
	db     *store.DB
	redis  redis.UniversalClient // may be nil
	origin int64                 // tells this process's entries from the others'

	mu          sync.RWMutex
	subscribers map[string][]Subscriber
	reloads     map[string][]func(context.Context) error

	missed   atomic.Bool // a subscriber failed to take a change made here
	wake     chan struct{}
	announce chan struct{}
	seen     int64 // owned by Run
}

// OpenChanges starts at the end of the log: subscribe first, then load your state.
func OpenChanges(ctx context.Context, db *store.DB, redis redis.UniversalClient) (*Changes, error) {
	c := &Changes{
		db: db, redis: redis, origin: rand.Int64(),
		subscribers: map[string][]Subscriber{}, reloads: map[string][]func(context.Context) error{},
		wake: make(chan struct{}, 1), announce: make(chan struct{}, 1),
	}
	return c, db.QueryRow(ctx, `SELECT seq FROM change_head`).Scan(&c.seen)
}

// Subscribe tells s of each change in topic.
func (c *Changes) Subscribe(topic string, s Subscriber) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscribers[topic] = append(c.subscribers[topic], s)
}

// SubscribeReload calls reload after any changes in topic, once for many.
func (c *Changes) SubscribeReload(topic string, reload func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reloads[topic] = append(c.reloads[topic], reload)
}

type change struct{ topic, key string }

// Append records in tx that keys changed. Call it last: it takes a lock that
// every other appending transaction waits for. That lock is why entries commit
// in order and without gaps, which an auto-increment column does not promise.
func (c *Changes) Append(ctx context.Context, tx *store.Tx, topic string, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	if c.db.Shared() {
		if err := c.insert(ctx, tx, topic, keys); err != nil {
			return err
		}
	}
	batch := make([]change, len(keys))
	for i, key := range keys {
		batch[i] = change{topic, key}
	}
	tx.AfterCommit(func() {
		ctx, cancel := context.WithTimeout(context.Background(), deliverTimeout)
		defer cancel()
		if err := c.deliver(ctx, batch); err != nil {
			slog.Warn("a committed change is not in force yet", "topic", topic, "error", err)
			c.missed.Store(true)
		}
		signal(c.announce)
	})
	// The commit may have gone through with only its answer lost.
	tx.AfterDoubt(func() { c.missed.Store(true) })
	return nil
}

func (c *Changes) insert(ctx context.Context, tx *store.Tx, topic string, keys []string) error {
	if _, err := tx.Exec(ctx, `UPDATE change_head SET seq = seq + ?`, len(keys)); err != nil {
		return err
	}
	var head int64
	if err := tx.QueryRow(ctx, `SELECT seq FROM change_head`).Scan(&head); err != nil {
		return err
	}
	before := head - int64(len(keys))
	err := tx.InsertRows(ctx, `INSERT INTO changes (seq, origin, topic, subject)`, "", len(keys), func(i int, args []any) []any {
		return append(args, before+1+int64(i), c.origin, topic, keys[i])
	})
	if err == nil && before/pruneEvery != head/pruneEvery {
		_, err = tx.Exec(ctx, `DELETE FROM changes WHERE seq <= ?`, head-keptChanges)
	}
	return err
}

func (c *Changes) deliver(ctx context.Context, batch []change) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	topics := map[string]bool{}
	for _, change := range batch {
		topics[change.topic] = true
		for _, s := range c.subscribers[change.topic] {
			if err := s.Changed(ctx, change.key); err != nil {
				return err
			}
		}
	}
	for topic := range topics {
		for _, reload := range c.reloads[topic] {
			if err := reload(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Changes) reset(ctx context.Context) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, reloads := range c.reloads {
		for _, reload := range reloads {
			if err := reload(ctx); err != nil {
				return err
			}
		}
	}
	for _, subscribers := range c.subscribers {
		for _, s := range subscribers {
			if err := s.Reset(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
