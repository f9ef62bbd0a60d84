package cluster

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/weirproject/weir/internal/store"
)

// wakeSpacing bounds the polls and announcements that a stream of changes causes.
const wakeSpacing = 20 * time.Millisecond

// Run follows the other nodes' changes until ctx ends.
func (c *Changes) Run(ctx context.Context) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	if c.redis != nil {
		helpers.Go(func() { c.listenForWakes(ctx) })
		helpers.Go(func() { c.sendWakes(ctx) })
	}
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	failing := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-c.wake:
		}
		err := c.catchUp(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("cannot read the change log; changes from other nodes wait", "error", err)
		}
		failing = err != nil
		pause(ctx, wakeSpacing)
	}
}

// catchUp is bounded by the store's timeout on each query. One deadline for all
// would keep a node that has much to load again from ever finishing.
func (c *Changes) catchUp(ctx context.Context) error {
	if c.missed.Swap(false) {
		if err := c.restart(ctx); err != nil {
			c.missed.Store(true)
			return err
		}
	}
	for c.db.Shared() {
		if more, err := c.readPage(ctx); err != nil || !more {
			return err
		}
	}
	return nil
}

// readPage starts at the last entry seen, not after it: if that one is gone,
// the log was pruned past this node or the database was restored.
func (c *Changes) readPage(ctx context.Context) (more bool, err error) {
	var (
		batch       []change
		first, last int64
		rows        int
	)
	err = store.Each(ctx, c.db, `SELECT seq, origin, topic, subject FROM changes WHERE seq >= ? ORDER BY seq LIMIT ?`,
		[]any{c.seen, pollPage}, func(row store.Row) error {
			var entry change
			var origin int64
			if err := row.Scan(&last, &origin, &entry.topic, &entry.key); err != nil {
				return err
			}
			if rows++; rows == 1 {
				first = last
			}
			if last > c.seen && origin != c.origin {
				batch = append(batch, entry)
			}
			return nil
		})
	if err != nil {
		return false, err
	}
	if first != c.seen && (c.seen != 0 || first != 1) {
		return false, c.restart(ctx)
	}
	if err := c.deliver(ctx, batch); err != nil {
		return false, err
	}
	c.seen = last
	return rows == pollPage, nil
}

// restart skips to the end of the log and has every subscriber start afresh.
func (c *Changes) restart(ctx context.Context) error {
	var head int64
	if err := c.db.QueryRow(ctx, `SELECT seq FROM change_head`).Scan(&head); err != nil {
		return err
	}
	if err := c.reset(ctx); err != nil {
		return err
	}
	c.seen = head
	return nil
}

func (c *Changes) listenForWakes(ctx context.Context) {
	subscription := c.redis.Subscribe(ctx, wakeChannel)
	defer subscription.Close()
	for messages := subscription.Channel(); ; {
		select {
		case <-ctx.Done():
			return
		case <-messages:
			signal(c.wake)
		}
	}
}

func (c *Changes) sendWakes(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.announce:
			_ = c.redis.Publish(ctx, wakeChannel, "").Err() // the poll finds the change anyway
			pause(ctx, wakeSpacing)
		}
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
