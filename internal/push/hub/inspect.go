package hub

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weirproject/weir/internal/push/wire"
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

// Node describes a running node, in the words of Centrifugo's info call.
type Node struct {
	ID            string `json:"uid"`
	Host          string `json:"name"`
	Version       string `json:"version"`
	Clients       int    `json:"num_clients"`
	Users         int    `json:"num_users"`
	Channels      int    `json:"num_channels"`
	Subscriptions int    `json:"num_subs"`
	Uptime        int    `json:"uptime"`
}

// Nodes describes the push nodes, this one first.
func (h *Hub) Nodes(ctx context.Context) (nodes []Node, err error) {
	answers, err := h.ask(ctx, allNodes, question{Info: true})
	for _, a := range answers {
		nodes = append(nodes, a.Node)
	}
	return nodes, err
}

func (h *Hub) node() Node {
	node, totals := h.self, h.Stats()
	node.Users, node.Channels, node.Subscriptions, node.Uptime = totals.Users, totals.Channels, totals.Subscriptions, int(time.Since(h.started).Seconds())
	for range h.users.all {
		node.Clients++
	}
	return node
}

// Channels counts the subscribers of the channels that match a pattern with * and ?.
// It refuses a list of more than about maxBytes from any one node.
func (h *Hub) Channels(ctx context.Context, pattern string, maxBytes int) (map[string]int, error) {
	answers, err := h.ask(ctx, allNodes, question{Pattern: &pattern, Limit: maxBytes})
	return sumCounts(answers), err
}

var wildcards = strings.NewReplacer(`\*`, `.*`, `\?`, `.`)

func (h *Hub) channelsHere(pattern string, maxBytes int) (map[string]int, error) {
	matcher, err := regexp.Compile(`(?s)^` + wildcards.Replace(regexp.QuoteMeta(pattern)) + `$`)
	if err != nil {
		return nil, wire.ErrBadRequest.Because("the pattern is too long")
	}
	counts := map[string]int{}
	h.channels.each(func(ch *channel) {
		if maxBytes >= 0 && (pattern == "" || matcher.MatchString(ch.name)) {
			counts[ch.name] = len(ch.subs)
			maxBytes -= len(ch.name) + len(`"":{"num_clients":1},`)
		}
	})
	if maxBytes < 0 {
		return nil, wire.ErrLimitExceeded.Because("too many channels to list; narrow the pattern")
	}
	return counts, nil
}

// Connection describes one session.
type Connection struct {
	Client         string         `json:"client"`
	Node           string         `json:"node"`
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

// Connections describes a user's sessions, on every node.
func (h *Hub) Connections(ctx context.Context, user string, limit int) ([]Connection, error) {
	answers, err := h.ask(ctx, userRoute(user), question{Connections: user, Limit: limit})
	connections := []Connection{}
	for _, a := range answers {
		connections = append(connections, a.Connections...)
	}
	return connections[:min(limit, len(connections))], err
}

// SlowConnections describes this node's sessions whose socket is full, longest queue first.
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
		Client: s.id.String(), Node: s.hub.self.ID, User: s.user, Address: s.conn.Client().String(), Format: formatOf(s.conn).String(),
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
