package hub

import (
	"cmp"
	"slices"
	"time"
)

// Totals is what a node's tables hold.
type Totals struct {
	Users         int `json:"users"`
	Channels      int `json:"channels"`
	Subscriptions int `json:"subscriptions"`
	Behind        int `json:"subscriptions_behind" doc:"Subscriptions that are being fed from the inbox."`
}

// Stats returns the current figures.
func (h *Hub) Stats() Totals {
	stats := Totals{Users: h.users.count(), Subscriptions: int(h.metrics.subscriptions.Load()), Behind: int(h.metrics.behind.Load())}
	for i := range h.channels {
		h.channels[i].Lock()
		stats.Channels += len(h.channels[i].channels)
		h.channels[i].Unlock()
	}
	return stats
}

// Channels returns how many subscribers each matching channel has.
func (h *Hub) Channels(match func(name string) bool) map[string]int {
	counts := map[string]int{}
	h.channels.each(func(ch *channel) {
		if match(ch.name) {
			counts[ch.name] = len(ch.subs)
		}
	})
	return counts
}

// Connection describes one session.
type Connection struct {
	Client         string         `json:"client"`
	User           string         `json:"user"`
	Address        string         `json:"address"`
	Format         string         `json:"format" enum:"json,protobuf"`
	ConnectedAt    time.Time      `json:"connected_at"`
	Slow           bool           `json:"slow" doc:"Its socket is full."`
	QueuedMessages int            `json:"queued_messages"`
	QueuedBytes    int            `json:"queued_bytes"`
	Subscriptions  []Subscription `json:"subscriptions"`
}

// Subscription describes one channel of a Connection.
type Subscription struct {
	Channel    string   `json:"channel"`
	Delivery   Delivery `json:"delivery"`
	ServerSide bool     `json:"server_side"`
	Behind     uint64   `json:"behind" doc:"Durable messages that it has yet to be sent."`
}

// Connections describes a user's sessions, newest first.
func (h *Hub) Connections(user string, limit int) []Connection {
	return describe(h.users.sessions(user), limit)
}

// SlowConnections describes the sessions whose socket is full, longest queue first.
func (h *Hub) SlowConnections(limit int) []Connection {
	var slow []*session
	backlog := map[*session]int{}
	for s := range h.users.all {
		if _, bytes, blocked := s.conn.Backlog(); blocked {
			slow, backlog[s] = append(slow, s), bytes
		}
	}
	slices.SortFunc(slow, func(a, b *session) int { return cmp.Compare(backlog[b], backlog[a]) })
	return describe(slow, limit)
}

func describe(sessions []*session, limit int) []Connection {
	connections := []Connection{}
	for _, s := range sessions[:min(limit, len(sessions))] {
		connections = append(connections, s.describe())
	}
	return connections
}

func (s *session) describe() Connection {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := Connection{
		Client: s.id.String(), User: s.user, Address: s.conn.Client().String(), Format: formatOf(s.conn).String(),
		ConnectedAt: time.Unix(s.connectedAt, 0).UTC(), Subscriptions: []Subscription{},
	}
	c.QueuedMessages, c.QueuedBytes, c.Slow = s.conn.Backlog()
	for _, sub := range s.subs {
		ch := sub.channel
		described := Subscription{Channel: ch.name, Delivery: ch.Delivery, ServerSide: sub.serverSide}
		ch.shard.Lock()
		if ch.Delivery == Durable {
			described.Behind = ch.top - min(ch.top, sub.offset)
		}
		ch.shard.Unlock()
		c.Subscriptions = append(c.Subscriptions, described)
	}
	slices.SortFunc(c.Subscriptions, func(a, b Subscription) int { return cmp.Compare(a.Channel, b.Channel) })
	return c
}
