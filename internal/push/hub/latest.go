package hub

import (
	"cmp"
	"context"
	"slices"

	"github.com/weirproject/weir/internal/push/route"
	"github.com/weirproject/weir/internal/push/socket"
	"github.com/weirproject/weir/internal/push/wire"
)

// value is the current value of a latest channel. With several nodes Redis has
// it and numbers it, and this is a copy.
type value struct {
	channel string
	version uint64
	wire.Content
}

func (v value) publication() *wire.Publication {
	return &wire.Publication{Channel: v.channel, Content: v.Content}
}

// deliverLatestLocked keeps and sends the newest of a run. ch may be nil. A value
// without a version never left this node, and counts as the newest.
func (h *Hub) deliverLatestLocked(ch *channel, run []*wire.Publication) {
	p := run[len(run)-1]
	if p.Version != 0 {
		p = slices.MaxFunc(run, func(a, b *wire.Publication) int { return cmp.Compare(a.Version, b.Version) })
	}
	if kept, _ := h.latest.GetIfPresent(p.Channel); p.Version == 0 || p.Version > kept.version {
		h.latest.Set(p.Channel, value{p.Channel, max(p.Version, kept.version), p.Content})
	}
	if ch == nil || p.Version != 0 && p.Version <= ch.top {
		return
	}
	ch.top = max(ch.top, p.Version)
	h.metrics.coalesced.Add(float64((len(run) - 1) * len(ch.subs)))
	for _, sub := range ch.subs {
		if sub.state != joining {
			h.replaceLocked(sub, p)
		}
	}
}

func (h *Hub) replaceLocked(sub *subscription, p *wire.Publication) {
	switch m := p.Message(formatOf(sub.conn)); {
	case m == nil:
		sub.conn.Close(socket.Reason(wire.DisconnectInappropriateProtocol))
	case sub.conn.Replace(m):
		h.metrics.coalesced.Inc()
	default:
		h.metrics.queued.Inc()
	}
}

// shareValues stores values in Redis before they are sent, so a subscriber that
// comes too late for the message finds the value.
func (h *Hub) shareValues(ctx context.Context, publications []*wire.Publication, requests []*Publish) {
	if h.router == nil || len(publications) == 0 {
		return
	}
	values := make([]route.Value, len(publications))
	for i, parcel := range parcelsOf(publications) {
		values[i] = route.Value{Channel: parcel.To.Text, Body: parcel.Body}
	}
	h.router.SetValues(ctx, values)
	for i, v := range values {
		if publications[i].Version, requests[i].Err = v.Version, v.Err; v.Err != nil {
			h.passingKeys.forget(passingKey{v.Channel, requests[i].IdempotencyKey}) // the publisher will try again
		}
	}
}

// refreshValues brings this node's copies up to Redis's. Where that fails they stay.
func (h *Hub) refreshValues(ctx context.Context, channels ...string) {
	if h.router == nil || len(channels) == 0 || !h.router.Up() {
		return
	}
	before := make([]value, len(channels))
	for i, channel := range channels {
		before[i], _ = h.latest.GetIfPresent(channel)
	}
	for i, v := range h.router.Values(ctx, channels) {
		if p, _ := unpack(v.Body); p != nil && v.Err == nil {
			p.Version = v.Version
			h.deliverRun([]*wire.Publication{p})
		} else if v.Err == nil {
			h.forgetValue(v.Channel, before[i].version)
		}
	}
}

// forgetValue spares a value that has arrived since the one with version.
func (h *Hub) forgetValue(channel string, version uint64) {
	shard := h.channels.shard(channel)
	shard.Lock()
	defer shard.Unlock()
	if kept, _ := h.latest.GetIfPresent(channel); kept.version == version {
		h.latest.Invalidate(channel)
	}
}
