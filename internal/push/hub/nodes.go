package hub

import (
	"context"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/route"
	"github.com/weirproject/weir/internal/push/wire"
)

// On one node h.router is nil, and everything here is a plain call to deliver.

// What a parcel begins with. A protobuf Push follows.
const (
	messageTag = 'm'
	noticeTag  = 'n'
	hintTag    = 'h'
	eventTag   = 'e' // a join or a leave
)

func channelRoute(name string) route.Name { return route.Name{Kind: route.Channel, Text: name} }

func userRoute(user string) route.Name { return route.Name{Kind: route.User, Text: user} }

func parcelOf(tag byte, push *protocol.Push) route.Parcel {
	body := make([]byte, 1+push.SizeCF())
	body[0] = tag
	_, _ = push.MarshalToSizedBufferCF(body[1:]) // it was sized just now
	return route.Parcel{To: channelRoute(push.Channel), Body: body}
}

func parcelsOf(publications []*wire.Publication) []route.Parcel {
	parcels := make([]route.Parcel, len(publications))
	for i, p := range publications {
		tag, sent := byte(messageTag), protocol.Publication{Data: p.Data, Tags: p.Tags, Info: p.Info, Offset: p.Offset, Version: p.Version}
		switch {
		case p.Hint:
			tag = hintTag
		case p.Notice:
			tag = noticeTag
		}
		if !p.Born.IsZero() {
			sent.Time = p.Born.UnixMicro()
		}
		parcels[i] = parcelOf(tag, &protocol.Push{Channel: p.Channel, Pub: &sent})
	}
	return parcels
}

// unpack returns a publication or an event. It skips what a later Weir may send.
func unpack(body []byte) (*wire.Publication, *protocol.Push) {
	push := new(protocol.Push)
	if len(body) == 0 || push.UnmarshalCF(body[1:]) != nil {
		return nil, nil
	}
	switch tag, sent := body[0], push.Pub; {
	case tag == eventTag:
		return nil, push
	case sent != nil && (tag == messageTag || tag == noticeTag || tag == hintTag):
		p := &wire.Publication{
			Content: wire.Content{Data: sent.Data, Tags: sent.Tags, Info: sent.Info}, Channel: push.Channel,
			Offset: sent.Offset, Version: sent.Version, Notice: tag == noticeTag, Hint: tag == hintTag,
		}
		if sent.Time != 0 {
			p.Born = time.UnixMicro(sent.Time)
		}
		return p, nil
	}
	return nil, nil
}

// committed hands on what is stored. Its offsets keep it in order, so nobody waits for Redis.
func (h *Hub) committed(publications []*wire.Publication) {
	if h.router != nil {
		h.router.Send(parcelsOf(publications)...)
	}
	h.deliver(publications)
}

// pass hands on what is not stored. It returns once a later publish, on any node,
// can no longer overtake it.
func (h *Hub) pass(ctx context.Context, publications []*wire.Publication) {
	if h.router != nil && len(publications) > 0 {
		h.router.Deliver(ctx, parcelsOf(publications))
	} else {
		h.deliver(publications)
	}
}

func (h *Hub) receive(bodies [][]byte) {
	publications := make([]*wire.Publication, 0, len(bodies))
	for _, body := range bodies {
		switch p, event := unpack(body); {
		case p != nil:
			publications = append(publications, p)
		case event != nil:
			shard := h.channels.shard(event.Channel)
			shard.Lock()
			if ch := shard.channels[event.Channel]; ch != nil {
				h.announceHereLocked(ch, event)
			}
			shard.Unlock()
		}
	}
	h.deliver(publications)
}

func (h *Hub) announceLocked(ch *channel, event *protocol.Push) {
	if h.router != nil {
		h.router.Send(parcelOf(eventTag, event))
	}
	h.announceHereLocked(ch, event)
}

// awaitRoutes comes between listing a session or a subscription and reading what
// it must not miss.
func (h *Hub) awaitRoutes(ctx context.Context) {
	if h.router != nil {
		h.router.Sync(ctx)
	}
}

// setRoute is called under the lock of the table that name has entered or left.
func (h *Hub) setRoute(name route.Name, held bool) {
	switch {
	case h.router == nil:
	case held:
		h.router.Hold(name)
	default:
		h.router.Drop(name)
	}
}

func (h *Hub) holdAll() {
	h.channels.each(func(ch *channel) { h.router.Hold(channelRoute(ch.name)) })
	h.users.each(func(user string) { h.router.Hold(userRoute(user)) })
}
