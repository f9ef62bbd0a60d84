package inbox

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/push/wire"
)

// ErrGone says that the next message is no longer retained.
var ErrGone = errors.New("the message is no longer retained")

// floor returns the last offset that a removal or the count has put out of reach.
func (h Head) floor(r Retention) uint64 { return max(h.cleared, h.Top-min(h.Top, uint64(r.Count))) }

// cutoff returns the time before which messages are too old.
func (r Retention) cutoff() int64 { return time.Now().Add(-r.Age).UnixMicro() }

// Next returns the messages that directly follow an offset: at least one, unless
// the offset is head's top or above. They are shared, and must not be changed.
func (in *Inbox) Next(ctx context.Context, channel string, offset uint64, head Head, r Retention) ([]*wire.Publication, error) {
	if offset >= head.Top {
		return nil, nil
	}
	if offset < head.floor(r) {
		return nil, ErrGone
	}
	wanted := load{channel, offset + 1, head.last()}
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
	span.First = max(span.First, head.floor(r)+1)
	if span.Limit < 0 {
		span.Limit = r.Count
	}
	if span.Limit == 0 || span.First > span.Last {
		return nil, nil
	}
	cutoff := r.cutoff()
	young, err := in.firstYoungPage(ctx, channel, head, span.First, cutoff)
	if err != nil {
		return nil, err
	}
	var messages []*wire.Publication
	for span.First = max(span.First, young); span.First <= span.Last; {
		next := load{channel, span.First, head.last()}
		if span.Reverse {
			next.first = max(span.First, pageStart(span.Last), span.Last+1-min(span.Last, uint64(span.Limit-len(messages))))
		}
		pages, err := in.fetch(ctx, []load{next})
		if err != nil {
			return nil, err
		}
		page := slices.DeleteFunc(pages[next.page()], func(p *wire.Publication) bool { return p.Offset > span.Last || p.Created < cutoff })
		if span.Reverse {
			slices.Reverse(page)
			span.Last = next.first - 1
		} else {
			span.First = next.last() + 1
		}
		for _, p := range page {
			if span.MaxBytes -= p.Size(); span.MaxBytes < 0 && len(messages) > 0 {
				return messages, nil
			}
			if messages = append(messages, p); len(messages) == span.Limit {
				return messages, nil
			}
		}
	}
	return messages, nil
}

// firstYoungPage returns the start of the first page, from an offset on, that may not all have expired.
func (in *Inbox) firstYoungPage(ctx context.Context, channel string, head Head, from uint64, cutoff int64) (uint64, error) {
	end := head.Top
	if pageStart(from) == pageStart(end) {
		return from, nil
	}
	in.queries.Inc()
	const query = `SELECT seq FROM push_marks WHERE channel = ? AND seq >= ? AND created >= ? ORDER BY seq LIMIT 1`
	err := in.db.QueryRow(ctx, query, channel, int64(from), cutoff).Scan(&end)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return pageStart(min(end, head.Top)), err
}
