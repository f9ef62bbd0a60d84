package hub

import (
	"context"
	"errors"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/google/uuid"

	"github.com/weirproject/weir/internal/push/wire"
)

func (s *session) connect(ctx context.Context, reply *protocol.Reply, request *protocol.ConnectRequest) error {
	t, err := s.identify(ctx, request.Token)
	if err != nil {
		return err
	}
	s.id, s.user, s.info, s.connectedAt = uuid.New(), t.user, protocol.Raw(t.Info), time.Now().Unix()
	s.issuedAt, s.expiresAt = t.issuedAt, t.expiresAt()
	// The session is listed before revocations and blocks are checked, so that one
	// made meanwhile either shows in the check or finds the session.
	if s.connected = s.hub.addSession(s); !s.connected {
		return wire.DisconnectConnectionLimit.Because("this user has too many connections")
	}
	s.hub.awaitRoutes(ctx)
	result := &protocol.ConnectResult{
		Client: s.id.String(), Version: s.hub.self.Version,
		Ping: uint32((s.hub.pingInterval + time.Second - 1) / time.Second), Pong: true,
	}
	if err = s.admit(ctx, t); err == nil {
		result.Subs, err = s.joinListed(ctx, t, request.Subs)
	}
	if err != nil {
		// Others may have seen the session, so it cannot take another identity: the client must reconnect.
		if _, final := errors.AsType[wire.Disconnect](err); !final {
			s.send(&protocol.Reply{Id: reply.Id, Error: wire.ErrorOf(err).Proto()})
			err = connectFailure(wire.ErrorOf(err))
		}
		return err
	}
	result.Expires, result.Ttl = s.lifetime(s.expiresAt)
	reply.Connect = result
	s.conn.Establish()
	s.start(reply, s.subs...)
	return nil
}

func connectFailure(cause *wire.Error) wire.Disconnect {
	if cause.Temporary {
		return wire.DisconnectInternal
	}
	return wire.DisconnectInvalidToken.Because("it lists a channel that cannot be subscribed")
}

func (s *session) identify(ctx context.Context, signed string) (*token, error) {
	switch {
	case signed != "":
		return s.login(ctx, signed)
	case s.hub.anonymous:
		return new(token), nil
	default:
		return nil, wire.DisconnectInvalidToken.Because("a token is needed")
	}
}

func (s *session) admit(ctx context.Context, t *token) error {
	if s.hub.blocked(s.conn.Client(), s.user) {
		return disconnectBlocked
	}
	return s.checkLogin(ctx, t)
}

// joinListed subscribes the channels that the login token lists, from the
// positions that the SDK remembers. It leaves out those revoked since.
func (s *session) joinListed(ctx context.Context, t *token, positions map[string]*protocol.SubscribeRequest) (map[string]*protocol.SubscribeResult, error) {
	if len(t.Channels)+len(t.Subs) == 0 {
		return nil, nil
	}
	if t.Subs == nil {
		t.Subs = make(map[string]Grant, len(t.Channels))
	}
	for _, name := range t.Channels {
		if _, granted := t.Subs[name]; !granted {
			t.Subs[name] = Grant{}
		}
	}
	if len(t.Subs) > s.hub.cfg.MaxSubscriptions {
		return nil, wire.DisconnectChannelLimit
	}
	results := make(map[string]*protocol.SubscribeResult, len(t.Subs))
	room := s.conn.Room() / len(t.Subs)
	for name, grant := range t.Subs {
		a, err := s.hub.namespaces.parse(name)
		if err == nil {
			err = s.checkRevoked(ctx, name, t.issuedAt)
		}
		if err == nil {
			grant.issuedAt, grant.ExpireAt = t.issuedAt, nil // it lasts as long as the connection
			results[name], err = s.join(ctx, joinRequest{address: a, grant: grant, from: recoverFrom(positions[name]), serverSide: true, room: room})
		}
		if err != nil && !errors.Is(err, errRevoked) {
			return nil, err
		}
	}
	return results, nil
}
