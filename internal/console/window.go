package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weirproject/weir/internal/cluster"
)

const (
	// Rates are over the span between two reports of a node, within these bounds.
	shortestSpan = 500 * time.Millisecond
	longestSpan  = 4 * time.Second
	// firstWait gives every node time for a second report.
	firstWait = 1200 * time.Millisecond
)

// window remembers the nodes' recent reports, to turn their counts into rates.
// It fills only while someone is looking.
type window struct {
	list func(context.Context) ([]cluster.Node, error)

	mu      sync.Mutex
	reports map[string][]cluster.Node // by node, the oldest first
}

// span is two reports of one node. They are the same while it has made only one.
type span struct{ before, now cluster.Node }

func (s span) length() time.Duration { return s.now.ReportedAt.Sub(s.before.ReportedAt) }

// rate turns two readings of a counter into events a second.
func (s span) rate(before, now float64) float64 {
	if s.length() <= 0 {
		return 0
	}
	if now < before { // a reload made it anew
		before = 0
	}
	return (now - before) / s.length().Seconds()
}

func (w *window) overview(ctx context.Context) Overview {
	spans, err := w.read(ctx)
	if spans[0].length() < shortestSpan {
		select {
		case <-ctx.Done():
		case <-time.After(firstWait):
			spans, err = w.read(ctx)
		}
	}
	return summarize(spans, err != nil)
}

func (w *window) read(ctx context.Context) ([]span, error) {
	// With the database down, this node's own state must still come promptly.
	ctx, cancel := context.WithTimeout(ctx, shortestSpan)
	defer cancel()
	nodes, err := w.list(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	kept := map[string][]cluster.Node{}
	spans := make([]span, len(nodes))
	for i, node := range nodes {
		reports := slices.DeleteFunc(w.reports[node.ID], func(old cluster.Node) bool {
			return !old.StartedAt.Equal(node.StartedAt) || node.ReportedAt.Sub(old.ReportedAt) > longestSpan
		})
		if len(reports) == 0 || node.ReportedAt.Sub(reports[len(reports)-1].ReportedAt) >= shortestSpan {
			reports = append(reports, node)
		}
		kept[node.ID], spans[i] = reports, span{reports[0], node}
	}
	w.reports = kept
	return spans, err
}
