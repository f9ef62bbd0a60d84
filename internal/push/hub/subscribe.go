package hub

import (
	"context"
	"errors"
	"slices"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/wire"
)

// Position is a place in a durable channel. The zero value is its start.
type Position struct {
	Offset uint64 `json:"offset"`
	Epoch  string `json:"epoch"`
}

func recoverFrom(request *protocol.SubscribeRequest) *Position {
	if !request.GetRecover() {
		return nil
	}
	return &Position{request.Offset, request.Epoch}
}

type joinRequest struct {
	address
	grant      Grant
	from       *Position // nil for only what is published from now on
	strict     bool      // fail if from cannot be recovered
	serverSide bool
	room       int // bytes of missed messages that the reply may carry; the rest follow it
}

func (s *session) subscribe(ctx context.Context, reply *protocol.Reply, request *protocol.SubscribeRequest) error {
	a, err := s.hub.namespaces.parse(request.Channel)
	switch {
	case err != nil:
		return err
	case request.Type != 0:
		return wire.ErrNotAvailable.Because("only stream subscriptions are supported")
	case request.Tf != nil:
		return wire.ErrNotAvailable.Because("tag filters are not supported")
	}
	join := joinRequest{address: a, from: recoverFrom(request), strict: request.Flag&wire.FlagRejectUnrecovered != 0}
	if join.grant, err = s.permit(ctx, a, request.Token); err != nil {
		return err
	}
	if join.from != nil {
		join.room = s.conn.Room()
	}
	if reply.Subscribe, err = s.join(ctx, join); err != nil {
		return err
	}
	s.start(reply, s.subs[len(s.subs)-1])
	return nil
}

// join appends a subscription to s.subs. It gets nothing until start.
func (s *session) join(ctx context.Context, request joinRequest) (*protocol.SubscribeResult, error) {
	switch {
	case s.find(request.name) != nil:
		return nil, wire.ErrAlreadySubscribed
	case len(s.subs) >= s.hub.cfg.MaxSubscriptions:
		return nil, wire.ErrLimitExceeded.Because("a connection may have %d subscriptions", s.hub.cfg.MaxSubscriptions)
	case request.Delivery == Acked && !request.names(s.user):
		return nil, wire.ErrPermissionDenied.Because("an acked channel is only for the users it names")
	case request.Binary && !s.conn.Binary():
		return nil, wire.ErrNotAvailable.Because("a binary channel needs the protobuf format")
	}
	sub := &subscription{
		conn: s.conn, session: s, serverSide: request.serverSide, issuedAt: request.grant.issuedAt,
		minOffset: request.grant.MinOffset, expiresAt: request.grant.expiresAt(), info: protocol.Raw(request.grant.Info),
	}
	// Listed before the inbox is read: whatever commits after that read then moves
	// channel.top, and start sees that the subscription is behind.
	s.hub.addSubscription(request.address, sub)
	s.subs = append(s.subs, sub)
	s.hub.metrics.subscriptions.Add(1)
	if s.hub.awaitRoutes(ctx); request.Delivery == Latest {
		s.hub.refreshValues(ctx, request.name)
	}

	result := &protocol.SubscribeResult{Data: protocol.Raw(request.grant.Data), WasRecovering: request.from != nil}
	if request.Delivery == Durable {
		if err := s.position(ctx, sub, request, result); err != nil {
			s.leave(sub)
			return nil, err
		}
	}
	result.Expires, result.Ttl = s.lifetime(sub.expiresAt)
	return result, nil
}

// position finds where a durable subscription begins.
func (s *session) position(ctx context.Context, sub *subscription, request joinRequest, result *protocol.SubscribeResult) error {
	head, err := s.hub.inbox.Head(ctx, request.name)
	if err != nil {
		return err
	}
	sub.channel.shard.Lock()
	sub.channel.top = max(sub.channel.top, head.Top)
	sub.channel.shard.Unlock()

	result.Recoverable, result.Positioned, result.Epoch = true, true, s.hub.epoch
	if request.from != nil {
		err := s.recover(ctx, sub, request, head, result)
		switch {
		case err == nil:
			s.hub.metrics.recovered.Inc()
			return nil
		case !errors.Is(err, inbox.ErrGone):
			return err
		}
		s.hub.metrics.unrecovered.Inc()
		if request.strict {
			return wire.ErrUnrecoverable
		}
	}
	result.Offset, sub.offset = head.Top, sub.clamp(head.Top)
	return nil
}

func (s *session) recover(ctx context.Context, sub *subscription, request joinRequest, head inbox.Head, result *protocol.SubscribeResult) error {
	if !s.hub.knows(*request.from) || request.from.Offset > head.Top {
		return inbox.ErrGone
	}
	sub.offset = sub.clamp(request.from.Offset)
	missed, err := s.hub.inbox.Next(ctx, request.name, sub.offset, head, request.Retention)
	if err != nil {
		return err
	}
	for _, p := range missed {
		if request.room -= p.Size(); request.room < 0 {
			break
		}
		result.Publications = append(result.Publications, p.Proto())
		sub.offset = p.Offset
	}
	// The offset asked for, not the top: the SDK moves on from it with each message it gets.
	result.Recovered, result.Offset = true, request.from.Offset
	return nil
}

// knows reports whether a position's offset is one of this store's.
func (h *Hub) knows(p Position) bool { return p.Epoch == h.epoch || p == Position{} }

// clamp moves a position past what the subscriber may not read.
func (sub *subscription) clamp(offset uint64) uint64 { return max(offset+1, sub.minOffset) - 1 }

// start sends the reply that announces subs, and then lets messages through to
// them. The client sees neither until both are done, so that nothing published
// in answer to the reply can be missed.
func (s *session) start(reply *protocol.Reply, subs ...*subscription) {
	s.conn.Cork()
	defer s.conn.Uncork()
	s.send(reply)
	for _, sub := range subs {
		s.hub.activate(sub)
	}
}

func (h *Hub) activate(sub *subscription) {
	ch := sub.channel
	ch.shard.Lock()
	defer ch.shard.Unlock()
	sub.state = following
	switch ch.Delivery {
	case Durable:
		if sub.offset < ch.top {
			h.fallBehindLocked(sub)
		}
	case Acked:
		h.fallBehindLocked(sub)
	case Latest:
		if current, ok := h.latest.GetIfPresent(ch.name); ok {
			h.replaceLocked(sub, current.publication())
		}
	}
	if ch.JoinLeave {
		h.announceLocked(ch, &protocol.Push{Channel: ch.name, Join: &protocol.Join{Info: sub.session.clientInfo(sub)}})
	}
}

func (s *session) leave(sub *subscription) {
	s.subs = slices.DeleteFunc(s.subs, func(other *subscription) bool { return other == sub })
	s.hub.metrics.subscriptions.Add(-1)
	ch := sub.channel
	ch.shard.Lock()
	defer ch.shard.Unlock()
	s.hub.removeSubscriptionLocked(sub)
	if sub.state == behind {
		s.hub.metrics.behind.Add(-1)
	}
	if ch.JoinLeave && sub.state != joining {
		s.hub.announceLocked(ch, &protocol.Push{Channel: ch.name, Leave: &protocol.Leave{Info: s.clientInfo(sub)}})
	}
}

// dismiss ends a subscription so that the SDK makes it again. It does that only
// for its own; for one made by the server, the whole connection must start over.
func (s *session) dismiss(sub *subscription, own *protocol.Unsubscribe, serverSide wire.Disconnect) {
	if sub.serverSide {
		s.disconnect(serverSide)
	} else {
		s.unsubscribe(sub, own)
	}
}

func (s *session) unsubscribe(sub *subscription, why *protocol.Unsubscribe) {
	s.leave(sub)
	s.send(&protocol.Reply{Push: &protocol.Push{Channel: sub.channel.name, Unsubscribe: why}})
}
