package store

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
)

var errGroupFull = &guard.Error{Outcome: guard.DependencyBusy, Dependency: "database", Err: errors.New("too many writes are waiting")}

// Group commits the writes of concurrent callers in one transaction, so they
// share one sync. Unless Linger is set it adds no delay: a write that finds it idle goes at once,
// and those that arrive meanwhile form the next group. Groups run one at a
// time, in the order of arrival, on a caller's goroutine.
//
// Set the fields before the first Do.
type Group[T any] struct {
	DB *DB
	// Apply writes the items, and leaves each one's own result in it. It may run
	// again after a rollback. If a database constraint fails the transaction,
	// each item is tried alone, so that one cannot fail the others.
	Apply func(ctx context.Context, tx *Tx, items []T) error
	// Weight is how much an item counts towards the limits. Nil: 1.
	Weight func(T) int
	// MaxBatch bounds a transaction; a heavier item goes alone. MaxWaiting
	// bounds the queue; past it, Do fails with dependency_busy.
	MaxBatch, MaxWaiting int
	// Linger is the longest that a group waits to fill, which it does only on a
	// single core and while writes are arriving together.
	Linger time.Duration

	lastSize int // the running group's alone, as is lastTook
	lastTook time.Duration

	mu      sync.Mutex
	queue   []*write[T]
	waiting int // the queue's weight
	running bool
}

type write[T any] struct {
	item   T
	weight int
	// turn gets true when this caller is to run the next group, and false once
	// another has run the item and set err.
	turn chan bool
	err  error
}

// Do returns once item is committed, or has failed. If ctx ends while it still
// waits, it is withdrawn; once its transaction has begun, Do sees that through.
func (g *Group[T]) Do(ctx context.Context, item T) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &write[T]{item: item, weight: 1}
	if g.Weight != nil {
		w.weight = g.Weight(item)
	}
	g.mu.Lock()
	if !g.running {
		g.running = true
		g.mu.Unlock()
		return g.lead(w)
	}
	if len(g.queue) > 0 && g.waiting+w.weight > g.MaxWaiting {
		g.mu.Unlock()
		return errGroupFull
	}
	w.turn = make(chan bool, 1)
	g.queue = append(g.queue, w)
	g.waiting += w.weight
	g.mu.Unlock()

	var leads bool
	select {
	case leads = <-w.turn:
	case <-ctx.Done():
		if g.withdraw(w) {
			return ctx.Err()
		}
		leads = <-w.turn
	}
	if leads {
		return g.lead(w)
	}
	return w.err
}

func (g *Group[T]) withdraw(w *write[T]) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.queue, w)
	if i >= 0 {
		g.queue = slices.Delete(g.queue, i, i+1)
		g.waiting -= w.weight
	}
	return i >= 0
}

// lead commits first together with what waits behind it, and passes the turn on.
func (g *Group[T]) lead(first *write[T]) error {
	g.letOthersJoin()
	batch, weight := []*write[T]{first}, first.weight
	g.mu.Lock()
	for len(g.queue) > 0 && weight+g.queue[0].weight <= g.MaxBatch {
		weight += g.queue[0].weight
		batch = append(batch, g.popLocked())
	}
	g.mu.Unlock()
	for _, w := range batch {
		w.err = errAbandoned // what the others hear if Apply panics
	}
	defer func() {
		for _, w := range batch[1:] {
			w.turn <- false
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.running = len(g.queue) > 0; g.running {
			g.popLocked().turn <- true
		}
	}()
	started := time.Now()
	g.commit(batch)
	g.lastSize, g.lastTook = len(batch), time.Since(started)
	return first.err
}

// letOthersJoin is for a busy or single core, where a sync is too short for the
// runtime to switch to other callers. A yield lets in those that are ready to
// run; only a sleep also has it read the network.
func (g *Group[T]) letOthersJoin() {
	if g.Linger == 0 || g.lastSize <= 1 || runtime.GOMAXPROCS(0) > 1 {
		runtime.Gosched()
		return
	}
	const step = time.Millisecond
	limit := min(2*g.lastTook, g.Linger)
	// Once a step brings no one, the core would only be idle.
	for began, joined := time.Now(), -1; joined != g.Waiting() && time.Since(began) < limit; {
		joined = g.Waiting()
		time.Sleep(min(step, limit))
	}
}

var errAbandoned = errors.New("the transaction was abandoned")

func (g *Group[T]) popLocked() *write[T] {
	w := g.queue[0]
	g.queue[0] = nil
	g.queue = g.queue[1:]
	g.waiting -= w.weight
	return w
}

func (g *Group[T]) commit(batch []*write[T]) {
	items := make([]T, len(batch))
	for i, w := range batch {
		items[i] = w.item
	}
	// The transaction serves many callers, so no one of them may cancel it.
	err := g.DB.Write(context.Background(), func(ctx context.Context, tx *Tx) error { return g.Apply(ctx, tx, items) })
	for i, w := range batch {
		if len(batch) > 1 && guard.OutcomeOf(err) == guard.Declined {
			g.commit(batch[i : i+1])
		} else {
			w.err = err
		}
	}
}

// Waiting returns the weight of the writes in the queue.
func (g *Group[T]) Waiting() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waiting
}
