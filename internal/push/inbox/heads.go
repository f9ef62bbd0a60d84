package inbox

import (
	"context"
	"slices"

	"github.com/weirproject/weir/internal/store"
)

// Head is where a channel stands. One that was never published to is at zero.
type Head struct {
	Top     uint64 // the last offset
	created int64  // of that message
	cleared uint64
}

func (h Head) last() stamp { return stamp{h.Top, h.created} }

type channelHead struct {
	channel string
	stamp
}

// Head returns a channel's head, with every publish that was handed on before the call.
func (in *Inbox) Head(ctx context.Context, channel string) (Head, error) {
	return in.heads.ask(ctx, channel)
}

// Heads is Head for many channels, in queries of its own.
func (in *Inbox) Heads(ctx context.Context, channels []string) ([]Head, error) {
	// Memory first: a head leaves it only once it is in the table.
	found := in.recent.get(channels)
	in.queries.Inc()
	err := selectHeads(ctx, in.db, slices.Compact(slices.Sorted(slices.Values(channels))), "", found)
	heads := make([]Head, len(channels))
	for i, channel := range channels {
		heads[i] = found[channel]
	}
	return heads, err
}

// selectHeads adds what the table says to heads, which may be ahead of it.
func selectHeads(ctx context.Context, q store.Querier, channels []string, locking string, heads map[string]Head) error {
	var channel string
	var top, created, cleared int64
	for list, args := range names(channels) {
		err := store.Each(ctx, q, `SELECT channel, top, created, cleared FROM push_heads WHERE channel IN (`+list+`) `+locking, args, func(row store.Row) error {
			err := row.Scan(&channel, &top, &created, &cleared)
			head := heads[channel]
			if head.cleared = uint64(cleared); uint64(top) > head.Top {
				head.Top, head.created = uint64(top), created
			}
			heads[channel] = head
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// lockHeads keeps other nodes from appending to channels, which are sorted, until tx ends.
func (in *Inbox) lockHeads(ctx context.Context, tx *store.Tx, channels []string) (map[string]Head, error) {
	heads := in.recent.get(channels)
	missing := func() []string {
		return slices.DeleteFunc(slices.Clone(channels), func(channel string) bool { _, found := heads[channel]; return found })
	}
	err := selectHeads(ctx, tx, missing(), tx.Dialect.ForUpdate(), heads)
	if err != nil || !in.db.Shared() {
		return heads, err
	}
	// A row that does not exist cannot be locked, and another node may be making it.
	fresh := missing()
	err = tx.InsertRows(ctx, `INSERT INTO push_heads (channel)`, `ON DUPLICATE KEY UPDATE top = top`, len(fresh), func(i int, args []any) []any {
		return append(args, fresh[i])
	})
	if err != nil {
		return nil, err
	}
	return heads, selectHeads(ctx, tx, fresh, tx.Dialect.ForUpdate(), heads)
}

// writeHeads moves heads forward, never back.
func writeHeads(ctx context.Context, tx *store.Tx, heads []channelHead) error {
	forward := tx.Dialect.Pick(`ON CONFLICT DO UPDATE SET top = excluded.top, created = excluded.created WHERE excluded.top > top`,
		`ON DUPLICATE KEY UPDATE created = IF(VALUES(top) > top, VALUES(created), created), top = GREATEST(top, VALUES(top))`)
	return tx.InsertRows(ctx, `INSERT INTO push_heads (channel, top, created)`, forward, len(heads), func(i int, args []any) []any {
		return append(args, heads[i].channel, int64(heads[i].offset), heads[i].created)
	})
}
