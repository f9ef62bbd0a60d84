package hub

import (
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/socket"
	"github.com/weirproject/weir/internal/push/wire"
)

// deliver hands publications to this node's subscribers. It is the one way in
// for them, and never waits for a client. Stored ones must be committed; they
// may come twice, late or not at all, since a subscriber that sees a gap reads
// the inbox.
func (h *Hub) deliver(publications []*wire.Publication) {
	for len(publications) > 0 {
		n := 1
		for n < len(publications) && sameRun(publications[0], publications[n]) {
			n++
		}
		h.deliverRun(publications[:n])
		publications = publications[n:]
	}
}

func sameRun(a, b *wire.Publication) bool {
	return a.Channel == b.Channel && (a.Offset == 0) == (b.Offset == 0)
}

// deliverRun gives each subscriber all of one channel's run before the next
// gets any, so that each needs only one write.
func (h *Hub) deliverRun(run []*wire.Publication) {
	name := run[0].Channel
	namespace, shard := h.namespaces[namespaceOf(name)], h.channels.shard(name)
	shard.Lock()
	defer shard.Unlock()
	switch ch := shard.channels[name]; {
	case namespace != nil && namespace.Delivery == Latest:
		h.deliverLatestLocked(ch, run)
	case ch == nil:
	case run[0].Offset != 0:
		h.deliverStoredLocked(ch, run)
	default:
		h.deliverLiveLocked(ch, run)
	}
}

func (h *Hub) deliverLiveLocked(ch *channel, run []*wire.Publication) {
	var batches [2][]*socket.Message // by format
	var single [2][1]*socket.Message // spares a unicast the heap
	queued := 0
	for _, sub := range ch.subs {
		if sub.state == joining {
			continue
		}
		format := formatOf(sub.conn)
		if batches[format] == nil {
			batches[format] = appendMessages(single[format][:0], run, format)
		}
		switch batch := batches[format]; {
		case len(batch) < len(run):
			sub.conn.Close(socket.Reason(wire.DisconnectInappropriateProtocol))
		case sub.conn.Offer(batch...):
			queued += len(batch)
		default:
			h.metrics.full[Live].Inc()
			sub.conn.Close(socket.Slow)
		}
	}
	h.metrics.queued.Add(float64(queued))
}

func appendMessages(messages []*socket.Message, run []*wire.Publication, format wire.Format) []*socket.Message {
	for _, p := range run {
		if m := p.Message(format); m != nil {
			messages = append(messages, m)
		}
	}
	return messages
}

func (h *Hub) deliverStoredLocked(ch *channel, run []*wire.Publication) {
	for _, p := range run {
		ch.top = max(ch.top, p.Offset)
	}
	queued := 0
	for _, sub := range ch.subs {
		for _, p := range run {
			switch {
			case sub.state != following || p.Offset <= sub.offset:
			case p.Offset == sub.offset+1 && !p.Hint && h.offerStored(sub, p):
				queued++
				if p.Notice {
					sub.awaitAckLocked(ch.Redelivery.First)
				}
			default:
				h.fallBehindLocked(sub)
			}
		}
	}
	h.metrics.queued.Add(float64(queued))
}

// offerStored queues p and moves the subscription to it, if there is room.
func (h *Hub) offerStored(sub *subscription, p *wire.Publication) bool {
	switch m := p.Message(formatOf(sub.conn)); {
	case m == nil:
		sub.conn.Close(socket.Reason(wire.DisconnectInappropriateProtocol))
	case sub.conn.OfferStored(m):
		sub.offset = p.Offset
		return true
	default:
		h.metrics.full[sub.channel.Delivery].Inc()
	}
	return false
}

func (h *Hub) fallBehindLocked(sub *subscription) {
	sub.state = behind
	h.metrics.behind.Add(1)
	sub.conn.WakeWhenDrained()
}

// announceHereLocked sends a join or a leave. A full queue goes without it.
func (h *Hub) announceHereLocked(ch *channel, push *protocol.Push) {
	var messages [2]*socket.Message // by format
	for _, sub := range ch.subs {
		format := formatOf(sub.conn)
		if messages[format] == nil {
			messages[format] = format.Push(push, time.Time{})
		}
		if sub.state != joining && messages[format] != nil && !sub.conn.OfferStored(messages[format]) && sub.conn.Open() {
			h.metrics.announcementsDropped.Inc()
		}
	}
}
