package route

import (
	"context"
	"sync"
)

const (
	maxQueuedBytes = 64 << 20
	// batchBytes bounds a round, so that no node's Pub/Sub buffer in Redis overflows at once.
	batchBytes     = 1 << 20
	parcelOverhead = 100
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

	mu      sync.Mutex
	queue   []Parcel
	queued  int
	sending bool // a round is under way; there is one at a time, which keeps the order
}

// Send queues parcels for the other nodes.
func (r *Router) Send(parcels ...Parcel) { r.enqueue(parcels) }

// Deliver sends parcels to every node that holds them, and waits until Redis has
// passed them on. This node's own go through Redis too, so they cannot overtake
// what another node sent before; if Redis fails, they go straight to Receive.
func (r *Router) Deliver(ctx context.Context, parcels []Parcel) {
	for i := range parcels {
		parcels[i].home = true
	}
	if len(parcels) == 1 && r.outbox.claimIfIdle() {
		// Handing one parcel to the sender and back costs more than sending it.
		r.sendRound(context.WithoutCancel(ctx), parcels)
		r.outbox.release()
		return
	}
	done := make(chan struct{})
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

func (o *outbox) claimIfIdle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	idle := !o.sending && len(o.queue) == 0
	o.sending = o.sending || idle
	return idle
}

// release ends the round that claimIfIdle or take began.
func (o *outbox) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sending = false; len(o.queue) > 0 {
		signal(o.wake)
	}
}

// take begins a round, unless it returns nothing.
func (o *outbox) take() []Parcel {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sending || len(o.queue) == 0 {
		return nil
	}
	o.sending = true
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

// sendQueued makes each round of what was queued during the last.
func (r *Router) sendQueued(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.outbox.wake:
		}
		for batch := r.outbox.take(); len(batch) > 0; batch = r.outbox.take() {
			r.sendRound(ctx, batch)
			r.outbox.release()
			for _, p := range batch {
				if p.done != nil {
					close(p.done)
				}
			}
		}
	}
}
