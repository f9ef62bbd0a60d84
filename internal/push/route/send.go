package route

import (
	"context"
	_ "embed"
	"encoding/binary"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// What a message between nodes begins with.
const (
	parcelsTag  = 'p' // then each body, after its length
	questionTag = 'q' // then a number, the asker, a comma and the question
	answerTag   = 'a' // then the question's number and the answer
)

// bundle is a round's one message to a node.
type bundle struct {
	payload []byte
	parcels int
	heard   *redis.IntCmd
}

func (r *Router) sendRound(ctx context.Context, batch []Parcel) {
	// On a Redis Cluster a script cannot publish to another shard's channel.
	if len(batch) == 1 && !r.sharded {
		r.sendAlone(ctx, batch[0])
		return
	}
	names := make([]Name, len(batch))
	for i, p := range batch {
		names[i] = p.To
	}
	lists, _ := r.holders(ctx, names) // a name that it could not read is left out
	bundles, looped, hearing := map[string]*bundle{}, make([]bool, len(batch)), !r.deaf.Load()
	for i, p := range batch {
		list, known := lists[p.To]
		if !known {
			r.lose(1)
		}
		for node := range nodesOf(list) {
			if node == r.Node {
				if looped[i] = p.home && hearing; !looped[i] {
					continue
				}
			}
			b := bundles[node]
			if b == nil {
				b = &bundle{payload: []byte{parcelsTag}}
				bundles[node] = b
			}
			b.payload = appendBody(b.payload, p.Body)
			b.parcels++
		}
	}
	homeHeard := r.post(ctx, bundles)
	r.keepAtHome(batch, func(i int) bool { return !looped[i] || !homeHeard })
}

func appendBody(payload, body []byte) []byte {
	return append(binary.AppendUvarint(payload, uint64(len(body))), body...)
}

//go:embed send.lua
var sendSource string

// sendAlone has Redis look up and publish in one exchange. For a batch that would
// move the bundling from the many nodes to the one Redis.
func (r *Router) sendAlone(ctx context.Context, p Parcel) {
	field := p.To.field()
	payload := appendBody(append(make([]byte, 0, len(p.Body)+1+binary.MaxVarintLen32), parcelsTag), p.Body)
	counts, err := r.send.Run(guard.WithTimeout(ctx, r.Timeout), r.Redis, []string{r.routesKey(bucketOf(field))},
		field, r.channelOf(""), r.Node, p.home && !r.deaf.Load(), payload).Int64Slice()
	homeHeard := false
	if err != nil {
		r.lose(1)
	} else {
		r.sent.Add(float64(counts[0]))
		r.lost.Add(float64(counts[1]))
		homeHeard = counts[2] > 0
	}
	r.keepAtHome([]Parcel{p}, func(int) bool { return !homeHeard })
}

// post reports whether this node is going to hear its own bundle.
func (r *Router) post(ctx context.Context, bundles map[string]*bundle) (homeHeard bool) {
	if len(bundles) == 0 {
		return false
	}
	r.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		for node, b := range bundles {
			b.heard = r.publish(ctx, p, node, b.payload)
		}
	})
	for node, b := range bundles {
		switch listeners, err := b.heard.Result(); {
		case err != nil:
			r.lose(b.parcels)
		case listeners == 0: // it is dead, or will find out by itself when it listens again
			r.lost.Add(float64(b.parcels))
		default:
			r.sent.Add(float64(b.parcels))
			homeHeard = homeHeard || node == r.Node
		}
	}
	return homeHeard
}

func (r *Router) keepAtHome(batch []Parcel, unsent func(i int) bool) {
	var bodies [][]byte
	for i, p := range batch {
		if p.home && unsent(i) {
			bodies = append(bodies, p.Body)
		}
	}
	if bodies != nil {
		r.Receive(bodies)
	}
}

func (r *Router) publish(ctx context.Context, p redis.Pipeliner, node string, payload []byte) *redis.IntCmd {
	if r.sharded {
		return p.SPublish(ctx, r.channelOf(node), payload)
	}
	return p.Publish(ctx, r.channelOf(node), payload)
}
