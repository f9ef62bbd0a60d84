package hub

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/push/wire"
)

const (
	repairSpacing = time.Second
	repairChunk   = 128
	// repairRest keeps a repair to a fifth of one database connection's time.
	repairRest = 4
)

// keepRepaired finds what the other nodes' messages should have said. A gap in a
// channel's offsets shows by itself, but not the loss of its last message. So the
// node compares its channels with the inbox whenever the router has doubts, which
// is all the time while Redis is down, and now and then for what nobody noticed.
func (h *Hub) keepRepaired(ctx context.Context) {
	ticker := time.NewTicker(repairSpacing)
	defer ticker.Stop()
	for repaired, failed, revoked := time.Now(), false, false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// A tick late, so that the order which comes with a revocation is there first.
		if revoked {
			h.evictRevoked(ctx)
		}
		revoked = h.revocations.Swap(false)
		if h.router.Doubts() || failed || time.Since(repaired) >= h.cfg.RepairInterval {
			repaired, failed = time.Now(), h.repair(ctx) != nil
			h.metrics.repairs.Inc()
		}
	}
}

func (h *Hub) repair(ctx context.Context) error {
	var stored, latest []string
	h.channels.each(func(ch *channel) {
		if ch.stored() {
			stored = append(stored, ch.name)
		} else if ch.Delivery == Latest {
			latest = append(latest, ch.name)
		}
	})
	for chunk := range slices.Chunk(latest, repairChunk) {
		h.refreshValues(ctx, chunk...)
	}
	for chunk := range slices.Chunk(stored, repairChunk) {
		began := time.Now()
		heads, err := h.inbox.Heads(ctx, chunk)
		if err != nil {
			return err
		}
		for i, head := range heads {
			if head.Top > 0 {
				h.deliverRun([]*wire.Publication{{Channel: chunk[i], Offset: head.Top, Hint: true}})
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(repairRest * time.Since(began)):
		}
	}
	return nil
}

// evictRevoked ends what a revoked token still holds, because its order was lost
// or the client came back before this node had heard.
func (h *Hub) evictRevoked(ctx context.Context) {
	for s := range h.users.all {
		if s.evictRevoked(ctx) != nil {
			h.revocations.Store(true)
			return
		}
	}
}

func (s *session) evictRevoked(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.connected || s.spared {
		return nil
	}
	err := s.checkRevoked(ctx, "", s.issuedAt)
	if errors.Is(err, errRevoked) {
		s.disconnect(wire.DisconnectForced)
		return nil
	}
	for _, sub := range slices.Clone(s.subs) {
		if failure := s.checkRevoked(ctx, sub.channel.name, sub.issuedAt); errors.Is(failure, errRevoked) {
			s.unsubscribe(sub, wire.UnsubscribeServer)
		} else {
			err = errors.Join(err, failure)
		}
	}
	return err
}
