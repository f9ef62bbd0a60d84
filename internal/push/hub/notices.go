package hub

import (
	"context"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/go-json-experiment/json"

	"github.com/weirproject/weir/internal/push/wire"
)

// An acked subscription goes through its user's unacknowledged notices in rounds:
// one when it starts, and another after each back-off. Every round reads the
// inbox, so an ack from any device, on any node, counts without being passed on.

// awaitAckLocked plans a round, unless one is planned.
func (sub *subscription) awaitAckLocked(wait time.Duration) {
	if sub.resendAt == 0 {
		at := time.Now().Add(wait)
		sub.resendAt = at.UnixMilli()
		sub.conn.WakeAt(at)
	}
}

// resendIfDueLocked begins a round if it is time, and the last one is through.
func (h *Hub) resendIfDueLocked(sub *subscription) {
	if sub.resendAt == 0 || sub.state != following {
		return
	}
	if at := time.UnixMilli(sub.resendAt); time.Until(at) > 0 {
		sub.conn.WakeAt(at)
		return
	}
	sub.sentUpTo, sub.offset, sub.resendAt, sub.state = sub.offset, 0, 0, behind
	sub.resends = min(sub.resends+1, maxDoublings)
	h.metrics.behind.Add(1)
}

const maxDoublings = 20

// feedNotices queues one page of notices, and reports whether it was the last.
// Everything up to top was committed before the call.
func (s *session) feedNotices(ctx context.Context, sub *subscription, top uint64) (done bool, err error) {
	ch := sub.channel
	page, more, err := s.hub.inbox.Notices(ctx, s.user, ch.name, sub.offset)
	if err != nil {
		return false, err
	}
	if len(page) == 0 && sub.offset == 0 {
		sub.resends = 0
	}
	if len(page) > 0 {
		ch.shard.Lock()
		sub.awaitAckLocked(ch.Redelivery.wait(sub.resends))
		ch.shard.Unlock()
	}
	fresh := time.Now().Add(-ch.Redelivery.First).UnixMicro()
	for _, p := range page {
		again := p.Offset <= sub.sentUpTo
		if again && p.Created > fresh {
			sub.offset = p.Offset // its ack may be on the way
			continue
		}
		if !s.hub.offerStored(sub, p) {
			return false, nil
		}
		if s.hub.metrics.queued.Inc(); again {
			s.hub.metrics.redeliveries.Inc()
		}
	}
	if !more {
		sub.offset = max(sub.offset, top, sub.sentUpTo)
	}
	return !more, nil
}

func (r Redelivery) wait(resends uint8) time.Duration {
	wait := r.First
	for ; resends > 0 && wait < r.Max; resends-- {
		wait *= 2
	}
	return min(wait, r.Max)
}

// call serves the one RPC method, ack. It needs no permission: a user can only
// acknowledge notices of their own.
func (s *session) call(ctx context.Context, request *protocol.RPCRequest) (*protocol.RPCResult, error) {
	if request.Method != "ack" {
		return nil, wire.ErrMethodNotFound.Because("the only method is ack")
	}
	var ack struct {
		Channel string `json:"channel"`
		ID      string `json:"id"`
	}
	if json.Unmarshal(request.Data, &ack) != nil || ack.ID == "" {
		return nil, wire.ErrBadRequest.Because("ack takes {channel, id}, with the text of the notice's tags.id")
	}
	a, err := s.hub.namespaces.parse(ack.Channel)
	switch {
	case err != nil:
		return nil, err
	case a.Delivery != Acked:
		return nil, wire.ErrNotAvailable.Because("%s messages are not acknowledged", a.Delivery)
	case !a.names(s.user):
		return nil, wire.ErrPermissionDenied.Because("an acked channel is only for the users it names")
	}
	if err := s.hub.inbox.Ack(ctx, s.user, a.name, ack.ID); err != nil {
		return nil, err
	}
	s.hub.metrics.acks.Inc()
	return &protocol.RPCResult{Data: protocol.Raw("{}")}, nil
}
