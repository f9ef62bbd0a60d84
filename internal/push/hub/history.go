package hub

import (
	"context"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/wire"
)

// maxClientHistory is the most messages in one reply to a client.
const maxClientHistory = 1000

// HistoryQuery selects stored messages. A Limit of zero asks only for the
// channel's position, and a negative one for all that fit in MaxBytes.
type HistoryQuery struct {
	Channel   string
	Since     *Position // excluded; nil starts at the oldest, or with Reverse at the newest
	Limit     int
	Reverse   bool
	MinOffset uint64
	MaxBytes  int
}

// History returns messages of a durable channel, or the value of a latest one,
// and the channel's position.
func (h *Hub) History(ctx context.Context, query HistoryQuery) ([]*wire.Publication, Position, error) {
	a, err := h.withHistory(query.Channel)
	if err != nil {
		return nil, Position{}, err
	}
	if a.Delivery == Latest {
		h.refreshValues(ctx, a.name)
		if current, ok := h.latest.GetIfPresent(a.name); ok && query.Limit != 0 {
			return []*wire.Publication{current.publication()}, Position{}, nil
		}
		return nil, Position{}, nil
	}
	head, err := h.inbox.Head(ctx, a.name)
	if err != nil {
		return nil, Position{}, err
	}
	span := inbox.Span{First: query.MinOffset, Last: head.Top, Limit: query.Limit, Reverse: query.Reverse, MaxBytes: query.MaxBytes}
	switch since := query.Since; {
	case since == nil:
	case since.Epoch != "" && since.Epoch != h.epoch:
		return nil, Position{}, wire.ErrUnrecoverable.Because("the position is of another epoch")
	case query.Reverse:
		span.Last = min(span.Last, max(since.Offset, 1)-1)
	default:
		span.First = max(span.First, min(since.Offset, head.Top)+1)
	}
	messages, err := h.inbox.History(ctx, a.name, head, a.Retention, span)
	return messages, Position{head.Top, h.epoch}, err
}

// RemoveHistory forgets a channel's messages. Its offsets go on from the top.
func (h *Hub) RemoveHistory(ctx context.Context, channel string) error {
	a, err := h.withHistory(channel)
	if err != nil {
		return err
	}
	if a.Delivery == Latest {
		if h.latest.Invalidate(a.name); h.router != nil {
			return h.router.DeleteValue(ctx, a.name)
		}
		return nil
	}
	return h.inbox.Clear(ctx, a.name)
}

func (h *Hub) withHistory(channel string) (address, error) {
	a, err := h.namespaces.parse(channel)
	if err == nil && a.Delivery != Durable && a.Delivery != Latest {
		err = wire.ErrNotAvailable.Because("%s channels have no history", a.Delivery)
	}
	return a, err
}

func (s *session) history(ctx context.Context, request *protocol.HistoryRequest) (*protocol.HistoryResult, error) {
	query := HistoryQuery{Channel: request.Channel, Limit: int(request.Limit), Reverse: request.Reverse, MaxBytes: s.hub.replyBytes}
	if query.Limit < 0 || query.Limit > maxClientHistory {
		query.Limit = maxClientHistory
	}
	if since := request.Since; since != nil {
		query.Since = &Position{since.Offset, since.Epoch}
	}
	var err error
	if query.MinOffset, err = s.mayRead(ctx, request.Channel); err != nil {
		return nil, err
	}
	messages, top, err := s.hub.History(ctx, query)
	result := &protocol.HistoryResult{Offset: top.Offset, Epoch: top.Epoch}
	for _, p := range messages {
		result.Publications = append(result.Publications, p.Proto())
	}
	return result, err
}

// mayRead guards the commands that have long replies. They need the same
// permission as subscribing, and a client that reads what it has been sent.
func (s *session) mayRead(ctx context.Context, channel string) (minOffset uint64, err error) {
	if s.conn.Room() == 0 {
		return 0, wire.ErrTooManyRequests.Because("earlier replies are still unread")
	}
	if sub := s.find(channel); sub != nil {
		return sub.minOffset, nil
	}
	a, err := s.hub.namespaces.parse(channel)
	if err == nil {
		_, err = s.permit(ctx, a, "")
	}
	return 0, err
}
