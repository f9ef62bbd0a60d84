package hub

import (
	"context"
	"errors"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/wire"
)

// maxTTL is 24 days, the most that a JavaScript timer holds. A client whose token
// lasts longer refreshes early, which does no harm.
const maxTTL = 24 * 24 * 3600

// Grant is what comes with the right to a channel.
type Grant struct {
	Info      jsontext.Value `json:"info,omitzero"` // shown to others, as chan_info
	Data      jsontext.Value `json:"data,omitzero"` // sent to the client with the subscription
	MinOffset uint64         `json:"min_offset"`    // the first offset that may be read
	ExpireAt  *int64         `json:"expire_at"`     // Unix seconds, in place of exp; zero for never

	issuedAt int64 // Unix seconds; zero if the token does not say
}

// token holds the claims of a login or a subscription token that push reads.
type token struct {
	Grant
	Channels []string         `json:"channels"`
	Subs     map[string]Grant `json:"subs"`

	user string
}

func (g Grant) expiresAt() int64 {
	if g.ExpireAt == nil {
		return 0
	}
	return *g.ExpireAt
}

// badToken is a token that will never be right.
type badToken string

func (b badToken) Error() string { return string(b) }

// readToken takes the verifier's answer. Its error is a badToken,
// wire.ErrTokenExpired, or one that passes.
func readToken(claims *auth.Claims, err error) (*token, error) {
	switch {
	case errors.Is(err, auth.ErrExpired):
		return nil, wire.ErrTokenExpired
	case guard.OutcomeOf(err) == guard.Unauthenticated:
		return nil, badToken(err.Error())
	case err != nil:
		return nil, err
	case len(claims.Subject) > inbox.MaxNameBytes:
		return nil, badToken("sub is too long")
	}
	t := &token{user: claims.Subject}
	if json.Unmarshal(claims.Raw, t) != nil {
		return nil, badToken("channels, subs, min_offset or expire_at has the wrong type")
	}
	if !claims.IssuedAt.IsZero() {
		t.issuedAt = claims.IssuedAt.Unix()
	}
	if t.ExpireAt == nil && !claims.ExpiresAt.IsZero() {
		t.ExpireAt = new(claims.ExpiresAt.Unix())
	}
	if at := t.expiresAt(); at != 0 && at <= time.Now().Unix() {
		return nil, wire.ErrTokenExpired
	}
	return t, nil
}

func (s *session) login(ctx context.Context, signed string) (*token, error) {
	t, err := readToken(s.hub.verifier.Login(ctx, signed))
	if bad, ok := errors.AsType[badToken](err); ok {
		return nil, wire.DisconnectInvalidToken.Because(string(bad))
	}
	return t, err
}

func (s *session) checkLogin(ctx context.Context, t *token) error {
	revoked, err := s.hub.inbox.Revoked(ctx, t.user, "", t.issuedAt)
	if revoked {
		return wire.DisconnectInvalidToken.Because("revoked")
	}
	return err
}

// permit returns the session's right to a channel: by a subscription token, or
// without one by its login. Either must be younger than any revocation.
func (s *session) permit(ctx context.Context, a address, signed string) (Grant, error) {
	if signed == "" {
		if !a.openTo(s.user) {
			return Grant{}, wire.ErrPermissionDenied.Because("this channel needs a subscription token")
		}
		return Grant{issuedAt: s.issuedAt}, s.checkRevoked(ctx, a.name, s.issuedAt)
	}
	t, err := s.subscriptionToken(ctx, a.name, signed)
	if bad, ok := errors.AsType[badToken](err); ok {
		return Grant{}, wire.ErrPermissionDenied.Because("%s", bad)
	}
	if err != nil {
		return Grant{}, err
	}
	if err := s.checkRevoked(ctx, "", t.issuedAt); err != nil {
		return Grant{}, err
	}
	return t.Grant, s.checkRevoked(ctx, a.name, t.issuedAt)
}

func (s *session) subscriptionToken(ctx context.Context, channel, signed string) (*token, error) {
	claims, err := s.hub.verifier.Subscription(ctx, signed)
	if err == nil && (claims.Channel != channel || claims.Subject != s.user) {
		return nil, badToken("the token is for another user or channel")
	}
	return readToken(claims, err)
}

var errRevoked = wire.ErrPermissionDenied.Because("revoked")

func (s *session) checkRevoked(ctx context.Context, channel string, issuedAt int64) error {
	revoked, err := s.hub.inbox.Revoked(ctx, s.user, channel, issuedAt)
	if revoked {
		return errRevoked
	}
	return err
}

func (s *session) refresh(ctx context.Context, request *protocol.RefreshRequest) (*protocol.RefreshResult, error) {
	t, err := s.login(ctx, request.Token)
	switch {
	case errors.Is(err, wire.ErrTokenExpired):
		return nil, wire.DisconnectExpired
	case err != nil:
		return nil, err
	case t.user != s.user:
		return nil, wire.DisconnectInvalidToken.Because("the token is for another user")
	}
	if err := s.checkLogin(ctx, t); err != nil {
		return nil, err
	}
	s.issuedAt, s.expiresAt, s.spared = t.issuedAt, t.expiresAt(), false
	result := &protocol.RefreshResult{Client: s.id.String(), Version: s.hub.self.Version}
	result.Expires, result.Ttl = s.lifetime(s.expiresAt)
	return result, nil
}

func (s *session) refreshSubscription(ctx context.Context, request *protocol.SubRefreshRequest) (*protocol.SubRefreshResult, error) {
	sub := s.find(request.Channel)
	switch {
	case request.Type != 0:
		return nil, wire.ErrNotAvailable.Because("only stream subscriptions are supported")
	case sub == nil || sub.serverSide:
		return nil, wire.ErrPermissionDenied.Because("not subscribed")
	case request.Token == "":
		return nil, wire.ErrBadRequest.Because("a token is needed")
	}
	grant, err := s.permit(ctx, address{name: request.Channel}, request.Token)
	if err != nil {
		return nil, err
	}
	sub.issuedAt, sub.expiresAt, sub.minOffset = grant.issuedAt, grant.expiresAt(), grant.MinOffset
	result := new(protocol.SubRefreshResult)
	result.Expires, result.Ttl = s.lifetime(sub.expiresAt)
	return result, nil
}

// lifetime arms an expiry, and returns it as replies state it.
func (s *session) lifetime(expiresAt int64) (expires bool, ttl uint32) {
	if expiresAt == 0 {
		return false, 0
	}
	s.conn.WakeAt(time.Unix(expiresAt, 0).Add(s.hub.cfg.RefreshGrace))
	return true, uint32(min(max(1, expiresAt-time.Now().Unix()), maxTTL))
}
