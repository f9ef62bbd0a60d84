package inbox

import (
	"context"
	"runtime"
	"sync"
)

// gather answers the questions of concurrent callers together, one query at a
// time, so a crowd of clients takes one connection and few queries. A question
// is only put to a query that begins after it was asked.
type gather[Q, A any] struct {
	size   int
	answer func(context.Context, []Q) ([]A, error)

	runner sync.WaitGroup

	mu      sync.Mutex
	waiting []*inquiry[Q, A]
	running bool
}

type inquiry[Q, A any] struct {
	question Q
	left     <-chan struct{}
	done     chan struct{}
	answer   A
	err      error
}

func (g *gather[Q, A]) ask(ctx context.Context, question Q) (A, error) {
	q := &inquiry[Q, A]{question: question, left: ctx.Done(), done: make(chan struct{})}
	g.mu.Lock()
	g.waiting = append(g.waiting, q)
	if !g.running {
		g.running = true
		g.runner.Go(g.run)
	}
	g.mu.Unlock()
	select {
	case <-q.done:
		return q.answer, q.err
	case <-ctx.Done():
		var none A
		return none, ctx.Err()
	}
}

func (g *gather[Q, A]) run() {
	for {
		runtime.Gosched() // callers that are about to ask get into this query
		batch := g.take()
		if len(batch) == 0 {
			return
		}
		questions := make([]Q, len(batch))
		for i, q := range batch {
			questions[i] = q.question
		}
		// The query serves many callers, so no one of them may cancel it.
		answers, err := g.answer(context.Background(), questions)
		for i, q := range batch {
			if q.err = err; err == nil {
				q.answer = answers[i]
			}
			close(q.done)
		}
	}
}

func (g *gather[Q, A]) take() (batch []*inquiry[Q, A]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.waiting) > 0 && len(batch) < g.size {
		select {
		case <-g.waiting[0].left:
		default:
			batch = append(batch, g.waiting[0])
		}
		g.waiting[0], g.waiting = nil, g.waiting[1:]
	}
	g.running = len(batch) > 0
	return batch
}

func (g *gather[Q, A]) wait() { g.runner.Wait() }
