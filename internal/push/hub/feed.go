package hub

import (
	"context"
	"errors"
	"time"

	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/wire"
)

const (
	// pagesPerTurn keeps one long catch-up from holding a worker.
	pagesPerTurn = 16
	feedRetry    = time.Second
)

// feed queues stored messages for a subscription that is behind, as far as its
// queue has room, and arranges the next turn.
func (s *session) feed(ctx context.Context, sub *subscription) {
	ch := sub.channel
	ch.shard.Lock()
	s.hub.resendIfDueLocked(sub)
	isBehind, top := sub.state == behind, ch.top
	ch.shard.Unlock()
	if !isBehind {
		return
	}
	if _, _, blocked := s.conn.Backlog(); blocked {
		s.conn.WakeWhenDrained()
		return
	}

	var done bool
	var err error
	if ch.Delivery == Acked {
		done, err = s.feedNotices(ctx, sub, top)
	} else {
		done, err = s.feedMessages(ctx, sub)
	}
	switch {
	case errors.Is(err, inbox.ErrGone):
		s.hub.metrics.overtaken.Inc()
		s.dismiss(sub, wire.UnsubscribeInsufficientState, wire.DisconnectInsufficientState)
	case err != nil:
		s.hub.metrics.feedErrors.Inc()
		s.conn.WakeAt(time.Now().Add(feedRetry))
	case done && sub.offset < top && ch.Delivery != Acked:
		// The store lacks what was announced before this read, as after a failover that lost writes.
		s.conn.WakeAt(time.Now().Add(feedRetry))
	case !done || !s.hub.follow(sub):
		s.conn.WakeWhenDrained()
	}
}

// feedMessages reports whether it reached what was the top when it began.
func (s *session) feedMessages(ctx context.Context, sub *subscription) (done bool, err error) {
	ch := sub.channel
	head, err := s.hub.inbox.Head(ctx, ch.name)
	if err != nil {
		return false, err
	}
	for range pagesPerTurn {
		page, err := s.hub.inbox.Next(ctx, ch.name, sub.offset, head, ch.Retention)
		if err != nil || len(page) == 0 {
			return true, err
		}
		if !s.offerAll(sub, page) {
			break
		}
	}
	return false, nil
}

func (s *session) offerAll(sub *subscription, page []*wire.Publication) bool {
	for _, p := range page {
		if !s.hub.offerStored(sub, p) {
			return false
		}
		s.hub.metrics.queued.Inc()
	}
	return true
}

// follow returns sub to the flow of new messages, unless more came while it was fed.
func (h *Hub) follow(sub *subscription) bool {
	sub.channel.shard.Lock()
	defer sub.channel.shard.Unlock()
	if sub.offset < sub.channel.top {
		return false
	}
	sub.state = following
	h.metrics.behind.Add(-1)
	if sub.resendAt != 0 {
		sub.conn.WakeAt(time.UnixMilli(sub.resendAt))
	}
	return true
}
