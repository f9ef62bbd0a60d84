package hub

import (
	"context"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/push/wire"
)

// Wake ends what has expired, and feeds the subscriptions that are behind.
func (s *session) Wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outlived(s.expiresAt) {
		s.disconnect(wire.DisconnectExpired)
		return
	}
	ctx, cancel := context.WithTimeout(s.hub.running, s.hub.cfg.CommandTimeout)
	defer cancel()
	subs := slices.Clone(s.subs)
	if len(s.subs) > 1 {
		// Take turns at being first, or one busy channel could have all the room.
		s.subs = append(s.subs[:copy(s.subs, s.subs[1:])], subs[0])
	}
	for _, sub := range subs {
		switch {
		case !s.connected:
			return
		case s.outlived(sub.expiresAt):
			s.dismiss(sub, wire.UnsubscribeExpired, wire.DisconnectSubscriptionExpired)
		case sub.channel.stored():
			s.feed(ctx, sub)
		}
	}
}

// outlived reports whether an expiry and its grace have passed. If they have
// not, it has the session woken when they do.
func (s *session) outlived(expiresAt int64) bool {
	if expiresAt == 0 {
		return false
	}
	end := time.Unix(expiresAt, 0).Add(s.hub.cfg.RefreshGrace)
	if time.Until(end) > 0 {
		s.conn.WakeAt(end)
		return false
	}
	return true
}
