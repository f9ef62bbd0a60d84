package route

import (
	"context"
	"encoding/binary"
	"sync"

	"github.com/redis/go-redis/v9"
)

const (
	maxQueuedBytes = 64 << 20
	// batchBytes bounds a round, so that no node's Pub/Sub buffer in Redis overflows at once.
	batchBytes     = 1 << 20
	parcelOverhead = 100
)

// What a message between nodes begins with.
const (
	parcelsTag  = 'p' // then each body, after its length
	questionTag = 'q' // then a number, the asker, a comma and the question
	answerTag   = 'a' // then the question's number and the answer
)

// Parcel is a body for the nodes that hold a name.
type Parcel struct {
	To   Name
	Body []byte

	home bool          // for this node too
	done chan struct{} // closed once it is sent, unless nil
}

type outbox struct {
	wake chan struct{}

	mu     sync.Mutex
	queue  []Parcel
	queued int
}

// Send queues parcels for the other nodes.
func (r *Router) Send(parcels ...Parcel) { r.enqueue(parcels) }

// Deliver sends parcels to every node that holds them, and waits until Redis has
// passed them on. This node's own go through Redis too, so they cannot overtake
// what another node sent before; if Redis fails, they go straight to Receive.
func (r *Router) Deliver(ctx context.Context, parcels []Parcel) {
	done := make(chan struct{})
	for i := range parcels {
		parcels[i].home = true
	}
	parcels[len(parcels)-1].done = done
	if !r.enqueue(parcels) {
		r.keepAtHome(parcels, func(int) bool { return true })
		return
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (r *Router) enqueue(parcels []Parcel) bool {
	o := &r.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queued > maxQueuedBytes {
		r.lose(len(parcels))
		return false
	}
	for _, p := range parcels {
		o.queued += len(p.Body) + parcelOverhead
	}
	o.queue = append(o.queue, parcels...)
	signal(o.wake)
	return true
}

func (r *Router) lose(parcels int) {
	r.lost.Add(float64(parcels))
	r.dropped.Store(true)
}

func (o *outbox) take() []Parcel {
	o.mu.Lock()
	defer o.mu.Unlock()
	n, size := 0, 0
	for ; n < len(o.queue) && size < batchBytes; n++ {
		size += len(o.queue[n].Body) + parcelOverhead
	}
	batch := o.queue[:n:n]
	if o.queue, o.queued = o.queue[n:], o.queued-size; len(o.queue) == 0 {
		o.queue = nil
	}
	return batch
}

// sendQueued sends one round at a time, which keeps the order. What is queued
// meanwhile makes up the next.
func (r *Router) sendQueued(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.outbox.wake:
		}
		for batch := r.outbox.take(); len(batch) > 0; batch = r.outbox.take() {
			r.sendRound(ctx, batch)
			for _, p := range batch {
				if p.done != nil {
					close(p.done)
				}
			}
		}
	}
}

// bundle is a round's one message to a node.
type bundle struct {
	payload []byte
	parcels int
	heard   *redis.IntCmd
}

func (r *Router) sendRound(ctx context.Context, batch []Parcel) {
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
			b.payload = append(binary.AppendUvarint(b.payload, uint64(len(p.Body))), p.Body...)
			b.parcels++
		}
	}
	homeHeard := r.post(ctx, bundles)
	r.keepAtHome(batch, func(i int) bool { return !looped[i] || !homeHeard })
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
		return p.SPublish(ctx, r.key("node:%s", node), payload)
	}
	return p.Publish(ctx, r.key("node:%s", node), payload)
}
