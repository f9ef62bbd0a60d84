package hub

import (
	"context"
	"maps"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/wire"
)

// eachPresent calls visit with a channel's subscribers, until it returns false.
func (h *Hub) eachPresent(channel string, visit func(*subscription) bool) error {
	a, err := h.namespaces.parse(channel)
	if err != nil {
		return err
	}
	if !a.Presence {
		return wire.ErrNotAvailable.Because("the namespace does not set presence")
	}
	shard := h.channels.shard(channel)
	shard.Lock()
	defer shard.Unlock()
	if ch := shard.channels[channel]; ch != nil {
		for _, sub := range ch.subs {
			if sub.state != joining && !visit(sub) {
				break
			}
		}
	}
	return nil
}

// Presence returns a channel's subscribers by client id. It refuses a list of
// more than about maxBytes from any one node.
func (h *Hub) Presence(ctx context.Context, channel string, maxBytes int) (map[string]*protocol.ClientInfo, error) {
	answers, err := h.ask(ctx, channelRoute(channel), question{Presence: channel, Limit: maxBytes})
	present := map[string]*protocol.ClientInfo{}
	for _, a := range answers {
		maps.Copy(present, a.Presence)
	}
	return present, err
}

func (h *Hub) presenceHere(channel string, maxBytes int) (map[string]*protocol.ClientInfo, error) {
	present := map[string]*protocol.ClientInfo{}
	err := h.eachPresent(channel, func(sub *subscription) bool {
		info := sub.session.clientInfo(sub)
		present[info.Client] = info
		maxBytes -= len(info.Client) + info.SizeCF()
		return maxBytes >= 0
	})
	if maxBytes < 0 {
		return nil, wire.ErrLimitExceeded.Because("too many subscribers to list; ask for presence_stats")
	}
	return present, err
}

// PresenceStats counts a channel's connections and users.
func (h *Hub) PresenceStats(ctx context.Context, channel string) (*protocol.PresenceStatsResult, error) {
	answers, err := h.ask(ctx, channelRoute(channel), question{Present: channel})
	users := sumCounts(answers)
	stats := &protocol.PresenceStatsResult{NumUsers: uint32(len(users))}
	for _, connections := range users {
		stats.NumClients += uint32(connections)
	}
	return stats, err
}

func (h *Hub) usersHere(channel string) (map[string]int, error) {
	users := map[string]int{}
	return users, h.eachPresent(channel, func(sub *subscription) bool { users[sub.session.user]++; return true })
}

func (s *session) presence(ctx context.Context, channel string) (*protocol.PresenceResult, error) {
	if _, err := s.mayRead(ctx, channel); err != nil {
		return nil, err
	}
	present, err := s.hub.Presence(ctx, channel, s.hub.replyBytes)
	return &protocol.PresenceResult{Presence: present}, err
}

func (s *session) presenceStats(ctx context.Context, channel string) (*protocol.PresenceStatsResult, error) {
	if _, err := s.mayRead(ctx, channel); err != nil {
		return nil, err
	}
	return s.hub.PresenceStats(ctx, channel)
}
