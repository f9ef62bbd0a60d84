package route

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// maxAnswering bounds the questions in hand. One more goes unanswered, and its asker says so.
const maxAnswering = 1024

// askTimeout covers the lookup, the question and the answer.
func (r *Router) askTimeout() time.Duration { return 3 * r.Timeout }

type calls struct {
	answering chan struct{}

	mu      sync.Mutex
	last    uint64
	waiting map[uint64]chan []byte
}

// Ask puts a question to the other nodes that hold name. It fails unless all that are running answer.
func (r *Router) Ask(ctx context.Context, name Name, question []byte) (answers [][]byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.askTimeout())
	defer cancel()
	lists, err := r.holders(ctx, []Name{name})
	nodes := slices.DeleteFunc(slices.Collect(nodesOf(lists[name])), func(node string) bool { return node == r.Node })
	if len(nodes) == 0 {
		return nil, err
	}
	number, arrivals := r.calls.open(len(nodes))
	defer r.calls.close(number)

	payload := fmt.Appendf(binary.AppendUvarint([]byte{questionTag}, number), "%s,%s", r.Node, question)
	var heard []*redis.IntCmd
	r.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		for _, node := range nodes {
			heard = append(heard, r.publish(ctx, p, node, payload))
		}
	})
	for _, listeners := range heard {
		if err = errors.Join(err, listeners.Err()); listeners.Val() == 0 {
			continue
		}
		select {
		case answer := <-arrivals:
			answers = append(answers, answer)
		case <-ctx.Done():
			return answers, &guard.Error{Outcome: guard.Timeout, Err: errors.New("a push node did not answer")}
		}
	}
	return answers, err
}

func (c *calls) open(nodes int) (uint64, chan []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last++
	c.waiting[c.last] = make(chan []byte, nodes)
	return c.last, c.waiting[c.last]
}

func (c *calls) close(number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, number)
}

func (c *calls) answered(message []byte) {
	number, n := binary.Uvarint(message)
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case c.waiting[number] <- message[max(n, 0):]:
	default: // its asker has left
	}
}

func (r *Router) startAnswer(ctx context.Context, message []byte, answering *sync.WaitGroup) {
	number, n := binary.Uvarint(message)
	asker, question, _ := bytes.Cut(message[max(n, 0):], []byte(","))
	select {
	case r.calls.answering <- struct{}{}:
	default:
		r.lost.Inc()
		return
	}
	answering.Go(func() {
		defer func() { <-r.calls.answering }()
		ctx, cancel := context.WithTimeout(ctx, r.askTimeout())
		defer cancel()
		payload := append(binary.AppendUvarint([]byte{answerTag}, number), r.Answer(ctx, question)...)
		r.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) { r.publish(ctx, p, string(asker), payload) })
	})
}
