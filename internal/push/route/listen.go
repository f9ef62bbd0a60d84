package route

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const relistenIn = 200 * time.Millisecond

func (r *Router) listen(ctx context.Context) {
	var answering sync.WaitGroup
	defer answering.Wait()
	for {
		r.listenOnce(ctx, &answering)
		r.deaf.Store(true)
		select {
		case <-ctx.Done():
			return
		case <-time.After(relistenIn):
		}
	}
}

// listenOnce ends at the first fault. go-redis would reconnect by itself, but
// without a word, and to a shard that may no longer have the channel.
func (r *Router) listenOnce(ctx context.Context, answering *sync.WaitGroup) {
	subscribe := r.Redis.Subscribe
	if r.sharded {
		subscribe = r.Redis.SSubscribe
	}
	// A node sends itself a message with each renewal.
	silenceLimit := 2*renewEvery + r.Timeout
	dialing, cancel := context.WithTimeout(ctx, silenceLimit)
	subscription := subscribe(dialing, r.channelOf(r.Node))
	cancel()
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { subscription.Close() })()
	for {
		waiting, cancel := context.WithTimeout(ctx, silenceLimit)
		event, err := subscription.ReceiveTimeout(waiting, silenceLimit)
		if cancel(); err != nil {
			return
		}
		switch event := event.(type) {
		case *redis.Message:
			r.dispatch(ctx, []byte(event.Payload), answering)
		case *redis.Subscription:
			if event.Count == 0 {
				return // its slot has moved
			}
			r.doubt.Store(true)
			r.deaf.Store(false)
		}
	}
}

func (r *Router) dispatch(ctx context.Context, payload []byte, answering *sync.WaitGroup) {
	if len(payload) == 0 {
		return
	}
	switch tag, rest := payload[0], payload[1:]; tag {
	case parcelsTag:
		var bodies [][]byte
		for size, n := binary.Uvarint(rest); n > 0 && size <= uint64(len(rest)-n); size, n = binary.Uvarint(rest) {
			bodies, rest = append(bodies, rest[n:n+int(size)]), rest[n+int(size):]
		}
		r.received.Add(float64(len(bodies)))
		r.Receive(bodies)
	case questionTag:
		r.startAnswer(ctx, rest, answering)
	case answerTag:
		r.calls.answered(rest)
	}
}
