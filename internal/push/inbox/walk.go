package inbox

import (
	"cmp"
	"context"
	"slices"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

// walk is a run of a channel's messages, found backwards from its last.
type walk struct {
	channelHead
	first uint64
}

// follow calls scan with the columns of m for every message of the walks, in no
// order. A walk ends early at a message that is gone.
func (in *Inbox) follow(ctx context.Context, q store.Querier, walks []walk, columns string, scan func(store.Row) error) error {
	bind := func(w walk, args []any) []any {
		return append(args, in.options.Namespace(w.channel), w.created, w.channel, int64(w.offset), int64(w.first))
	}
	// CROSS JOIN fixes the order of the tables for SQLite. The bodies are joined last,
	// because in the recursion they would put MySQL's temporary table on disk.
	const same = `m.namespace = w.namespace AND m.channel = w.channel`
	for starts, args := range lists(padded(walks), `SELECT ? AS namespace, ? AS created, ? AS channel, ? AS seq, ? AS lowest`, ` UNION ALL `, bind) {
		query := `WITH RECURSIVE walked (namespace, created, channel, seq, previous, lowest) AS (
				SELECT m.namespace, m.created, m.channel, m.seq, m.previous, w.lowest FROM (` + starts + `) AS w
				CROSS JOIN push_messages AS m WHERE ` + same + ` AND m.created = w.created AND m.seq = w.seq
			UNION ALL
				SELECT m.namespace, m.created, m.channel, m.seq, m.previous, w.lowest FROM walked AS w
				CROSS JOIN push_messages AS m WHERE w.seq > w.lowest AND ` + same + ` AND m.created = w.previous AND m.seq = w.seq - 1
			) SELECT ` + columns + ` FROM walked AS w CROSS JOIN push_messages AS m WHERE ` + same + ` AND m.created = w.created AND m.seq = w.seq`
		if err := store.Each(ctx, q, query, args, scan); err != nil {
			return err
		}
	}
	return nil
}

// padded ends in a walk that finds nothing, if lists is going to repeat the last.
func padded(walks []walk) []walk {
	if n := len(walks); n&(n-1) != 0 {
		return append(slices.Clip(walks), walk{})
	}
	return walks
}

// fetch reads loads that are on different pages. A page lacks what is gone from its start.
func (in *Inbox) fetch(ctx context.Context, loads []load) (map[pageKey][]*wire.Publication, error) {
	walks, err := in.walksOf(ctx, loads)
	if err != nil || len(walks) == 0 {
		return nil, err
	}
	pages := make(map[pageKey][]*wire.Publication, len(loads))
	in.queries.Inc()
	err = in.follow(ctx, in.db, walks, `m.channel, m.seq, m.created, m.body`, func(row store.Row) error {
		p, err := scanMessage(row)
		if err == nil {
			key := pageKey{p.Channel, pageStart(p.Offset)}
			pages[key] = append(pages[key], p)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, page := range pages {
		slices.SortFunc(page, func(a, b *wire.Publication) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	return pages, nil
}

// walksOf starts each load at its channel's head, or else at its page's mark.
func (in *Inbox) walksOf(ctx context.Context, loads []load) (walks []walk, err error) {
	var marked []load
	firsts := map[pageKey]uint64{}
	for _, l := range loads {
		if l.last() == l.top.offset {
			walks = append(walks, walk{channelHead{l.channel, l.top}, l.first})
		} else {
			marked, firsts[l.page()] = append(marked, l), l.first
		}
	}
	bind := func(l load, args []any) []any { return append(args, l.channel, int64(l.last())) }
	for condition, args := range lists(marked, "(channel = ? AND seq = ?)", " OR ", bind) {
		err := in.read(ctx, `SELECT channel, seq, created FROM push_marks WHERE `+condition, args, func(row store.Row) error {
			var w walk
			err := row.Scan(&w.channel, &w.offset, &w.created)
			w.first = firsts[pageKey{w.channel, pageStart(w.offset)}]
			walks = append(walks, w)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return walks, nil
}
