package inbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

// ErrGone says that the next message is no longer retained.
var ErrGone = errors.New("the message is no longer retained")

// Head is where a channel stands. One that was never published to is at zero.
type Head struct {
	Top     uint64 // the last offset
	cleared uint64
}

// floor returns the last offset that a removal or the count has put out of reach.
func (h Head) floor(r Retention) uint64 { return max(h.cleared, h.Top-min(h.Top, uint64(r.Count))) }

// cutoff returns the time before which messages are too old.
func (r Retention) cutoff() int64 { return time.Now().Add(-r.Age).UnixMilli() }

// Head returns a channel's head, with everything committed before the call.
func (in *Inbox) Head(ctx context.Context, channel string) (Head, error) {
	return in.heads.ask(ctx, channel)
}

func (in *Inbox) readHeads(ctx context.Context, channels []string) ([]Head, error) {
	in.queries.Inc()
	found, err := readHeads(ctx, in.db, slices.Compact(slices.Sorted(slices.Values(channels))))
	heads := make([]Head, len(channels))
	for i, channel := range channels {
		heads[i] = found[channel]
	}
	return heads, err
}

func readHeads(ctx context.Context, q store.Querier, channels []string) (map[string]Head, error) {
	heads := make(map[string]Head, len(channels))
	var channel string
	var top, cleared int64
	for list, args := range names(channels) {
		err := store.Each(ctx, q, `SELECT channel, top, cleared FROM push_inbox WHERE seq = 0 AND channel IN (`+list+`)`, args, func(row store.Row) error {
			err := row.Scan(&channel, &top, &cleared)
			heads[channel] = Head{uint64(top), uint64(cleared)}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return heads, nil
}

// Next returns the messages that directly follow an offset: at least one, unless
// the offset is head's top or above. They are shared, and must not be changed.
func (in *Inbox) Next(ctx context.Context, channel string, offset uint64, head Head, r Retention) ([]*wire.Publication, error) {
	if offset >= head.Top {
		return nil, nil
	}
	if offset < head.floor(r) {
		return nil, ErrGone
	}
	wanted := load{channel, offset + 1, head.Top}
	page := in.pages.from(wanted)
	if page == nil {
		var err error
		if page, err = in.loads.ask(ctx, wanted); err != nil {
			return nil, err
		}
	}
	if len(page) == 0 || page[0].Created < r.cutoff() {
		return nil, ErrGone
	}
	return page, nil
}

// Span selects history. A negative Limit is none.
type Span struct {
	First, Last     uint64
	Limit, MaxBytes int
	Reverse         bool
}

// History returns the retained messages of a span. It stops at the first that
// would pass MaxBytes, but returns one at least.
func (in *Inbox) History(ctx context.Context, channel string, head Head, r Retention, span Span) ([]*wire.Publication, error) {
	const rowsPerQuery = 256
	query := `SELECT channel, seq, created, body FROM push_inbox WHERE channel = ? AND seq BETWEEN ? AND ? AND created >= ? ORDER BY seq`
	if span.Reverse {
		query += ` DESC`
	}
	if span.First = max(span.First, head.floor(r)+1); span.Limit < 0 {
		span.Limit = r.Count
	}
	var messages []*wire.Publication
	for more := true; more && span.First <= span.Last && len(messages) < span.Limit; {
		limit, had := min(rowsPerQuery, span.Limit-len(messages)), len(messages)
		err := in.read(ctx, query+` LIMIT ?`, []any{channel, int64(span.First), int64(span.Last), r.cutoff(), limit}, func(row store.Row) error {
			p, err := scanMessage(row)
			if err != nil {
				return err
			}
			if span.MaxBytes -= p.Size(); span.MaxBytes < 0 && len(messages) > 0 {
				return nil
			}
			if messages = append(messages, p); span.Reverse {
				span.Last = p.Offset - 1
			} else {
				span.First = p.Offset + 1
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		more = len(messages)-had == limit
	}
	return messages, nil
}
