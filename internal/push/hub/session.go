package hub

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/google/uuid"

	"github.com/weirproject/weir/internal/push/socket"
	"github.com/weirproject/weir/internal/push/wire"
)

// commandBurst is how much of its rate a connection may use at once.
const commandBurst = 10 * time.Second

// session is the protocol's state on one connection.
type session struct {
	hub  *Hub
	conn *socket.Conn

	older, newer *session // the user's other sessions

	// Set by connect, before the session is shared.
	id          uuid.UUID
	user        string
	info        protocol.Raw
	connectedAt int64 // Unix seconds

	mu        sync.Mutex // held for a whole command, so orders from the API fall between commands
	subs      []*subscription
	issuedAt  int64 // of the login token, in Unix seconds
	expiresAt int64 // Unix seconds; zero for never
	paidUntil int64 // Unix nanoseconds; where the commands so far would end at the allowed rate
	connected bool
	spared    bool // an order that revoked its tokens left it connected
}

// Open returns the session of a new connection.
func (h *Hub) Open(conn *socket.Conn) socket.Session { return &session{hub: h, conn: conn} }

func formatOf(conn *socket.Conn) wire.Format {
	if conn.Binary() {
		return wire.Protobuf
	}
	return wire.JSON
}

// Handle runs the commands of one message in order.
func (s *session) Handle(message []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for command, err := range formatOf(s.conn).Commands(message) {
		if err != nil {
			s.disconnect(wire.DisconnectBadRequest.Because("malformed command"))
			return
		}
		if err := s.run(command); err != nil && !s.fail(command, err) {
			return
		}
	}
}

// fail tells the client, and reports whether the connection goes on.
func (s *session) fail(command *protocol.Command, err error) bool {
	if d, ok := errors.AsType[wire.Disconnect](err); ok {
		s.disconnect(d)
		return false
	}
	answer := wire.ErrorOf(err)
	s.hub.metrics.commandFailed(answer)
	if answer.Temporary && command.Refresh != nil {
		s.disconnect(wire.DisconnectInternal) // centrifuge-go deadlocks on a temporary error here
		return false
	}
	s.send(&protocol.Reply{Id: command.Id, Error: answer.Proto()})
	return true
}

func (s *session) run(command *protocol.Command) error {
	// A pong among commands has no answer, but counts: one frame holds thousands.
	pong := command.SizeCF() == 0
	if err := s.pay(); err != nil && (!pong || errors.Is(err, wire.DisconnectTooMany)) {
		return err
	}
	switch {
	case pong:
		return nil
	case !s.conn.Open() && !s.isWrite(command):
		return nil // nobody is left to answer
	case command.Send != nil && command.Id == 0:
		return wire.DisconnectNotAvailable.Because("send is not supported") // it has no id to answer to
	case command.Id == 0:
		return wire.DisconnectBadRequest.Because("a command needs an id")
	case s.connected == (command.Connect != nil):
		return wire.DisconnectBadRequest.Because("connect comes first, and once")
	}
	ctx, cancel := context.WithTimeout(s.hub.running, s.hub.cfg.CommandTimeout)
	defer cancel()
	reply := &protocol.Reply{Id: command.Id}
	var err error
	switch {
	case command.Connect != nil:
		return s.connect(ctx, reply, command.Connect)
	case command.Subscribe != nil:
		return s.subscribe(ctx, reply, command.Subscribe)
	case command.Unsubscribe != nil:
		if sub := s.find(command.Unsubscribe.Channel); sub != nil {
			s.leave(sub)
		}
		reply.Unsubscribe = new(protocol.UnsubscribeResult)
	case command.Refresh != nil:
		reply.Refresh, err = s.refresh(ctx, command.Refresh)
	case command.SubRefresh != nil:
		reply.SubRefresh, err = s.refreshSubscription(ctx, command.SubRefresh)
	case command.Publish != nil:
		reply.Publish, err = s.publish(ctx, command.Publish)
	case command.History != nil:
		reply.History, err = s.history(ctx, command.History)
	case command.Presence != nil:
		reply.Presence, err = s.presence(ctx, command.Presence.Channel)
	case command.PresenceStats != nil:
		reply.PresenceStats, err = s.presenceStats(ctx, command.PresenceStats.Channel)
	case command.Rpc != nil:
		reply.Rpc, err = s.call(ctx, command.Rpc)
	case command.Ping != nil:
		reply.Ping = new(protocol.PingResult)
	case command.Send != nil:
		err = wire.ErrNotAvailable.Because("send is not supported")
	default:
		err = wire.ErrMethodNotFound
	}
	if err == nil {
		s.send(reply)
	}
	return err
}

// isWrite picks the commands that still count when the client left right after
// sending them. A session that the server has dismissed is no longer connected.
func (s *session) isWrite(command *protocol.Command) bool {
	return s.connected && (command.Publish != nil || command.Rpc != nil)
}

// pay charges one command. Refused ones count too, so a client that does not
// let up is soon sent away.
func (s *session) pay() error {
	now := time.Now().UnixNano()
	s.paidUntil = max(s.paidUntil, now) + int64(time.Second)/int64(s.hub.cfg.CommandRate)
	switch debt := time.Duration(s.paidUntil - now); {
	case debt > 2*commandBurst:
		return wire.DisconnectTooMany
	case debt > commandBurst:
		return wire.ErrTooManyRequests.Because("more than %d commands a second", s.hub.cfg.CommandRate)
	}
	return nil
}

func (s *session) send(reply *protocol.Reply) {
	if payload := formatOf(s.conn).Encode(reply); payload != nil {
		s.conn.Send(payload)
	} else {
		s.conn.Close(socket.Reason(wire.DisconnectInappropriateProtocol))
	}
}

// disconnect ends the session at once; the connection follows.
func (s *session) disconnect(why wire.Disconnect) {
	s.conn.Close(socket.Reason(why))
	s.end()
}

// Closed takes the session out of every table.
func (s *session) Closed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
}

func (s *session) end() {
	for len(s.subs) > 0 {
		s.leave(s.subs[len(s.subs)-1])
	}
	if s.connected {
		s.connected = false
		s.hub.removeSession(s)
	}
}

func (s *session) find(channel string) *subscription {
	if i := slices.IndexFunc(s.subs, func(sub *subscription) bool { return sub.channel.name == channel }); i >= 0 {
		return s.subs[i]
	}
	return nil
}

func (s *session) clientInfo(sub *subscription) *protocol.ClientInfo {
	return &protocol.ClientInfo{User: s.user, Client: s.id.String(), ConnInfo: s.info, ChanInfo: sub.info}
}
