package inbox

import (
	"context"
	"database/sql"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirproject/weir/internal/store"
)

const (
	// A fold begins at foldHeads, or after foldEvery. The more it holds, the more
	// heads share a page.
	foldHeads = 100_000
	foldEvery = 30 * time.Second
	// At maxRecentHeads, appends write their heads themselves.
	maxRecentHeads = 400_000
	headsPerCommit = 256
)

// recentHeads holds the heads that push_heads does not have yet. Writing a head
// with its message costs a random page each time, which is most of an append's
// work, and SQLite has no other writer who would need it. Nothing is at risk:
// the messages are committed, and a start finds the heads again from them.
//
// On a shared database there is none, and a nil one holds nothing.
type recentHeads struct {
	mu     sync.Mutex
	heads  map[string]stamp
	newest int64 // the created of the last commit
	folded int64 // as in push_folded
}

// now returns the time for a group's messages. With recent heads it never repeats
// or goes back, whatever the clock does, because push_folded is a time too.
func (r *recentHeads) now() int64 {
	now := time.Now().UnixMicro()
	if r == nil {
		return now
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(now, r.newest+1)
}

func (r *recentHeads) get(channels []string) map[string]Head {
	found := make(map[string]Head, len(channels))
	if r == nil {
		return found
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, channel := range channels {
		if last, ok := r.heads[channel]; ok {
			found[channel] = Head{Top: last.offset, created: last.created}
		}
	}
	return found
}

func (r *recentHeads) size() int {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.heads)
}

func (r *recentHeads) hasRoom() bool { return r != nil && r.size() < maxRecentHeads }

// prunable returns the time up to which no head depends on a message.
func (r *recentHeads) prunable() int64 {
	if r == nil {
		return math.MaxInt64
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.folded
}

// committed notes a transaction's heads: those it left out, and those it wrote.
func (r *recentHeads) committed(created int64, deferred, written []channelHead) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.newest = max(r.newest, created)
	for _, head := range deferred {
		if r.heads == nil {
			r.heads = map[string]stamp{}
		}
		r.heads[head.channel] = head.stamp
	}
	for _, head := range written {
		if r.heads[head.channel].offset <= head.offset {
			delete(r.heads, head.channel)
		}
	}
	if len(r.heads) == 0 {
		r.heads = nil // a map never shrinks
	}
}

// fold writes the recent heads to the table, in key order and short transactions.
func (in *Inbox) fold(ctx context.Context) error {
	r := in.recent
	if r == nil {
		return nil
	}
	r.mu.Lock()
	heads, upTo, done := make([]channelHead, 0, len(r.heads)), r.newest, r.newest == r.folded
	for channel, last := range r.heads {
		heads = append(heads, channelHead{channel, last})
	}
	r.mu.Unlock()
	if done {
		return nil
	}
	slices.SortFunc(heads, func(a, b channelHead) int { return strings.Compare(a.channel, b.channel) })
	for chunk := range slices.Chunk(heads, headsPerCommit) {
		if err := in.writeGently(ctx, func(ctx context.Context, tx *store.Tx) error { return writeHeads(ctx, tx, chunk) }); err != nil {
			return err
		}
		r.committed(0, nil, chunk)
	}
	return in.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE push_folded SET created = ?`, upTo)
		tx.AfterCommit(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.folded = upTo
		})
		return err
	})
}

// replay finds the heads that the last process had yet to fold.
func (in *Inbox) replay(ctx context.Context) error {
	r := &recentHeads{heads: map[string]stamp{}}
	if err := in.db.QueryRow(ctx, `SELECT created FROM push_folded`).Scan(&r.folded); err != nil {
		return err
	}
	in.recent, r.newest = r, r.folded
	for namespace := (sql.NullString{}); ; {
		err := in.db.QueryRow(ctx, `SELECT MIN(namespace) FROM push_messages WHERE namespace > ?`, namespace.String).Scan(&namespace)
		if err != nil {
			return err
		}
		if !namespace.Valid {
			return in.dropOvertaken(ctx)
		}
		if err := in.replayNamespace(ctx, namespace.String); err != nil {
			return err
		}
	}
}

func (in *Inbox) replayNamespace(ctx context.Context, namespace string) error {
	const rowsPerQuery = 20_000
	const query = `SELECT created, channel, seq FROM push_messages
		WHERE namespace = ? AND (created, channel, seq) > (?, ?, ?) ORDER BY created, channel, seq LIMIT ?`
	r := in.recent
	last := channelHead{stamp: stamp{created: r.folded + 1}}
	for rows := rowsPerQuery; rows == rowsPerQuery; {
		rows = 0
		err := store.Each(ctx, in.db, query, []any{namespace, last.created, last.channel, int64(last.offset), rowsPerQuery}, func(row store.Row) error {
			rows++
			err := row.Scan(&last.created, &last.channel, &last.offset)
			r.heads[last.channel], r.newest = last.stamp, max(r.newest, last.created)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// dropOvertaken forgets the replayed heads that the table has reached or passed,
// since an append trusts memory without asking.
func (in *Inbox) dropOvertaken(ctx context.Context) error {
	stored := map[string]Head{}
	err := selectHeads(ctx, in.db, slices.Sorted(maps.Keys(in.recent.heads)), "", stored)
	maps.DeleteFunc(in.recent.heads, func(channel string, last stamp) bool { return stored[channel].Top >= last.offset })
	return err
}
