package hub

import (
	"hash/maphash"
	"sync"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/socket"
)

const numShards = 256

var shardSeed = maphash.MakeSeed()

func shardOf(name string) uint64 { return maphash.String(shardSeed, name) % numShards }

// channelTable holds the channels that have a subscriber on this node.
type channelTable [numShards]channelShard

// channelShard's lock also guards its channels, and the delivery state of their
// subscriptions. It is taken after a session's lock, and before a connection's.
type channelShard struct {
	sync.Mutex
	channels map[string]*channel
}

type channel struct {
	*Namespace
	name  string
	shard *channelShard
	subs  []*subscription
	top   uint64 // the highest offset, or version of a value, heard of while it has had subscribers
}

type subState uint8

const (
	joining   subState = iota // the client has no reply yet, so it gets nothing
	following                 // it gets messages as they are published
	behind                    // its session feeds it from the inbox
)

type subscription struct {
	conn    *socket.Conn // the session's, kept here to spare a fan-out one cache miss
	session *session
	channel *channel

	// Under the shard's lock. While the state is not following, the session alone uses offset.
	offset   uint64 // of the last stored message that was queued
	resendAt int64  // Unix milliseconds; when unacknowledged notices are due again
	index    int32  // in channel.subs
	state    subState

	// Under the session's lock.
	serverSide bool
	resends    uint8  // rounds since the user last had nothing to acknowledge
	sentUpTo   uint64 // the last notice that an earlier round queued
	minOffset  uint64
	issuedAt   int64 // of the token that allows it, in Unix seconds
	expiresAt  int64 // Unix seconds; zero for never
	info       protocol.Raw
}

func (t *channelTable) shard(name string) *channelShard { return &t[shardOf(name)] }

func (h *Hub) addSubscription(a address, sub *subscription) {
	shard := h.channels.shard(a.name)
	shard.Lock()
	defer shard.Unlock()
	ch := shard.channels[a.name]
	if ch == nil {
		if shard.channels == nil {
			shard.channels = map[string]*channel{}
		}
		ch = &channel{Namespace: a.Namespace, name: a.name, shard: shard}
		shard.channels[a.name] = ch
		h.setRoute(channelRoute(a.name), true)
	}
	sub.channel, sub.index = ch, int32(len(ch.subs))
	ch.subs = append(ch.subs, sub)
}

func (h *Hub) removeSubscriptionLocked(sub *subscription) {
	ch := sub.channel
	last := len(ch.subs) - 1
	ch.subs[sub.index] = ch.subs[last]
	ch.subs[sub.index].index = sub.index
	ch.subs[last] = nil
	if ch.subs = ch.subs[:last]; last == 0 {
		delete(ch.shard.channels, ch.name)
		h.setRoute(channelRoute(ch.name), false)
	}
	if len(ch.shard.channels) == 0 {
		ch.shard.channels = nil // a map never shrinks
	}
}

// each calls visit with every channel, under its shard's lock.
func (t *channelTable) each(visit func(*channel)) {
	for i := range t {
		t[i].Lock()
		for _, ch := range t[i].channels {
			visit(ch)
		}
		t[i].Unlock()
	}
}
