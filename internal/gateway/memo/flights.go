package memo

import (
	"context"
	"sync"
)

// Flights lets identical reads that overlap share one call. The zero value is
// ready for use.
type Flights struct {
	running sync.WaitGroup

	mu    sync.Mutex
	byKey map[Key]*flight
}

type flight struct {
	cancel  context.CancelFunc
	waiters int // guarded by Flights.mu

	done  chan struct{}
	value []byte
	err   error
}

// Do returns the result of call, or of the same call already under way. The
// call has the first caller's deadline, and is cancelled only when every
// caller has left. The result must not be changed.
func (f *Flights) Do(ctx context.Context, key Key, call func(context.Context) ([]byte, error)) ([]byte, error) {
	shared := f.join(ctx, key, call)
	select {
	case <-shared.done:
		return shared.value, shared.err
	case <-ctx.Done():
		f.leave(key, shared)
		return nil, ctx.Err()
	}
}

func (f *Flights) join(ctx context.Context, key Key, call func(context.Context) ([]byte, error)) *flight {
	f.mu.Lock()
	defer f.mu.Unlock()
	if shared := f.byKey[key]; shared != nil {
		shared.waiters++
		return shared
	}
	shared := &flight{waiters: 1, done: make(chan struct{})}
	if deadline, ok := ctx.Deadline(); ok {
		ctx, shared.cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
	} else {
		ctx, shared.cancel = context.WithCancel(context.WithoutCancel(ctx))
	}
	if f.byKey == nil {
		f.byKey = map[Key]*flight{}
	}
	f.byKey[key] = shared
	f.running.Go(func() {
		defer shared.cancel()
		shared.value, shared.err = call(ctx)
		f.mu.Lock()
		f.forgetLocked(key, shared)
		f.mu.Unlock()
		close(shared.done)
	})
	return shared
}

func (f *Flights) leave(key Key, shared *flight) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if shared.waiters--; shared.waiters == 0 {
		f.forgetLocked(key, shared)
		shared.cancel()
	}
}

func (f *Flights) forgetLocked(key Key, shared *flight) {
	if f.byKey[key] == shared {
		delete(f.byKey, key)
	}
}

// Wait returns when no call is running.
func (f *Flights) Wait() { f.running.Wait() }
