package hub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/wire"
)

// Action is what an Order does.
type Action uint8

// The actions.
const (
	Subscribe Action = iota
	Unsubscribe
	Disconnect
)

// Order is something the backend does to a user's connections.
type Order struct {
	Action  Action
	User    string
	Client  string   // only this connection, unless empty
	Spare   []string // not these connections
	Channel string   // for Subscribe and Unsubscribe

	Grant  Grant           // for Subscribe
	From   *Position       // for Subscribe: send what came after this too
	Reason wire.Disconnect // for Disconnect
	Revoke bool            // also refuse the user's earlier tokens: for Channel, or with Disconnect for anything
}

var disconnectBlocked = wire.DisconnectPermissionDenied.Because("blocked")

// Give carries out an order, on every node.
func (h *Hub) Give(ctx context.Context, order Order) error {
	if order.User == "" && (order.Client == "" || order.Revoke) || len(order.User) > inbox.MaxNameBytes {
		return wire.ErrBadRequest.Because("user is needed, of at most %d bytes", inbox.MaxNameBytes)
	}
	if order.Action != Disconnect {
		if _, err := h.namespaces.parse(order.Channel); err != nil {
			return err
		}
	}
	if order.Revoke {
		if err := h.inbox.Revoke(ctx, order.User, order.Channel); err != nil {
			return err
		}
	}
	_, err := h.ask(ctx, userRoute(order.User), question{Order: &order})
	return err
}

// obey applies an order to this node's sessions. It is the one way in for
// orders, as deliver is for publications.
func (h *Hub) obey(ctx context.Context, order Order) error {
	if order.Revoke {
		h.inbox.Suspect(order.User, order.Channel) // the client may be back before the change log gets here
	}
	var failures []error
	for _, s := range h.users.sessions(order.User) {
		failures = append(failures, s.obey(ctx, order))
	}
	return errors.Join(failures...)
}

func (s *session) obey(ctx context.Context, order Order) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch sub, id := s.find(order.Channel), s.id.String(); {
	case !s.connected:
	case order.Client != "" && order.Client != id || slices.Contains(order.Spare, id):
		s.spared = s.spared || order.Revoke
	case order.Action == Disconnect:
		s.disconnect(order.Reason)
	case order.Action == Unsubscribe && sub != nil:
		s.unsubscribe(sub, wire.UnsubscribeServer)
	case order.Action == Subscribe && sub == nil:
		return s.subscribeByOrder(ctx, order)
	}
	return nil
}

func (s *session) subscribeByOrder(ctx context.Context, order Order) error {
	a, err := s.hub.namespaces.parse(order.Channel)
	if err != nil {
		return err
	}
	order.Grant.issuedAt = time.Now().Unix() + 1 // later than any revocation so far
	result, err := s.join(ctx, joinRequest{address: a, grant: order.Grant, from: order.From, strict: true, serverSide: true})
	if err != nil {
		return err
	}
	s.start(&protocol.Reply{Push: &protocol.Push{Channel: a.name, Subscribe: &protocol.Subscribe{
		Recoverable: result.Recoverable, Positioned: result.Positioned, Epoch: result.Epoch, Offset: result.Offset, Data: result.Data,
	}}}, s.subs[len(s.subs)-1])
	return nil
}

// DisconnectBlocked ends the sessions whose user or address is now blocked.
func (h *Hub) DisconnectBlocked() {
	for s := range h.users.all {
		if h.blocked(s.conn.Client(), s.user) {
			s.mu.Lock()
			s.disconnect(disconnectBlocked)
			s.mu.Unlock()
		}
	}
}
