package gateway

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/memo"
)

// fanOut runs the parts of one visit. Each starts when the last one that it
// needs has ended, on that one's goroutine where possible.
type fanOut struct {
	*visit
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	failure atomic.Pointer[partFailure]
}

// partFailure is the failure of a part that the answer cannot do without.
type partFailure struct {
	part   string
	passed bool // pass_errors lists it
	err    error
	// unavoidable says that every request of the route would have made this call.
	unavoidable bool
}

func (f *partFailure) Error() string { return f.part + ": " + f.err.Error() }
func (f *partFailure) Unwrap() error { return f.err }

func (v *visit) aggregate(ctx context.Context, cancel context.CancelFunc) error {
	route := v.route
	v.results, v.scope.Parts = make([]result, len(route.parts)), make([][]byte, len(route.parts))
	defer v.releaseBuffers()
	err := v.checkSwitch(route.config.Switch)
	if err == nil {
		err = (&fanOut{visit: v, ctx: ctx, cancel: cancel}).runAll()
	}
	var key memo.Key
	if route.fallback.stale > 0 {
		key = v.pageKey()
		if v.anyDeclined() {
			route.table.memory.Revoke(key)
		}
	}
	if err != nil {
		return v.answerFallback(key, err)
	}
	return v.answer(key)
}

func (f *fanOut) runAll() error {
	if refusal := f.route.crowd.enter(f.arrived); refusal != nil {
		return refusal
	}
	for _, p := range f.route.first[1:] {
		f.start(p)
	}
	f.run(f.route.first[0])
	f.running.Wait()
	failure := f.failure.Load()
	if f.route.crowd.leave(failure); failure != nil {
		return failure
	}
	return nil
}

func (f *fanOut) start(p *part) {
	f.running.Go(func() {
		growStack(p.index)
		f.run(p)
	})
}

// growStack makes room while the stack is still shallow. Left to itself it is
// copied twice from deep inside a call, at a twentieth of a small request's cost.
//
//go:noinline
func growStack(i int) byte {
	var room [5 << 10]byte
	return room[i%len(room)]
}

// run takes one part, and then those that it was the last to hold up.
func (f *fanOut) run(p *part) {
	defer func() {
		if bug := recover(); bug != nil {
			f.fail(&partFailure{part: p.name, err: fmt.Errorf("panic: %v\n%s", bug, debug.Stack())})
		}
	}()
	for p != nil {
		if failure := p.run(f.ctx, f.visit); failure != nil {
			f.fail(failure)
			return
		}
		var next *part
		for _, waiting := range p.unblocks {
			if int(f.results[waiting.index].needsMet.Add(1)) < len(waiting.needs) {
				continue
			}
			if next != nil {
				f.start(next)
			}
			next = waiting
		}
		p = next
	}
}

// fail ends the other calls. Where a stale page might stand in, they run on:
// one of them may yet say that the user has lost the right to it.
func (f *fanOut) fail(failure *partFailure) {
	final := f.route.fallback.stale == 0 || !failure.allowsFallback()
	if !f.failure.CompareAndSwap(nil, failure) && f.route.fallback.stale > 0 && guard.OutcomeOf(failure) == guard.Declined {
		f.failure.Store(failure)
	}
	if final {
		f.cancel()
	}
}

func (f *partFailure) allowsFallback() bool { return !f.passed && guard.OutcomeOf(f.err).Unanswered() }

func (v *visit) anyDeclined() bool {
	for i := range v.results {
		if guard.OutcomeOf(v.results[i].err) == guard.Declined {
			return true
		}
	}
	return false
}

// pageKey holds the user, and every value that the route takes from a request.
func (v *visit) pageKey() memo.Key {
	key := memo.Add(append(make(memo.KeyBuilder, 0, 256), v.route.pageID[:]...), v.scope.User)
	for _, input := range v.route.inputs {
		value := input.Find(&v.scope)
		key = memo.Add(memo.AddList(key, value.Texts), value.JSON)
	}
	return key.Key()
}

func (v *visit) releaseBuffers() {
	for i, p := range v.route.parts {
		putBuffer(&p.buffers, v.results[i].buffer)
	}
}

// Each part and route pools its own buffers, so they stay the size it needs.
const maxPooledBuffer = 4 << 20

func getBuffer(pool *sync.Pool) *[]byte {
	if buffer, ok := pool.Get().(*[]byte); ok {
		*buffer = (*buffer)[:0]
		return buffer
	}
	return new([]byte)
}

func putBuffer(pool *sync.Pool, buffer *[]byte) {
	if buffer != nil && cap(*buffer) <= maxPooledBuffer {
		pool.Put(buffer)
	}
}
