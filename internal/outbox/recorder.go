package outbox

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirproject/weir/internal/store"
)

const (
	// recordDelay lets results share a commit. A kill -9 repeats the attempts
	// that ended within it.
	recordDelay    = 20 * time.Millisecond
	maxRecordBatch = 512
	// No attempt starts while this many results wait for SQL.
	maxUnrecorded = 1024
)

// recorder writes results to SQL in groups, and keeps them through an outage.
type recorder struct {
	s     *Service
	added chan struct{}

	flushing sync.Mutex
	mu       sync.Mutex
	results  []result
}

func newRecorder(s *Service) *recorder { return &recorder{s: s, added: make(chan struct{}, 1)} }

func (r *recorder) add(result result) {
	r.mu.Lock()
	r.results = append(r.results, result)
	r.mu.Unlock()
	r.wake()
}

func (r *recorder) wake() {
	select {
	case r.added <- struct{}{}:
	default:
	}
}

func (r *recorder) unrecorded() []result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.results
}

func (r *recorder) full() bool { return len(r.unrecorded()) >= maxUnrecorded }

func (r *recorder) run(ctx context.Context) {
	for {
		select {
		case <-r.added:
		case <-ctx.Done():
		}
		if !rest(ctx, recordDelay) {
			return
		}
		if err := r.flush(ctx); err != nil {
			r.s.warn("recording attempts", err)
			rest(ctx, pollInterval)
			r.wake()
		}
	}
}

// flush writes the results that are there when it starts.
func (r *recorder) flush(ctx context.Context) error {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	for batch := range slices.Chunk(r.unrecorded(), maxRecordBatch) {
		if err := r.s.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error { return r.s.record(ctx, tx, batch) }); err != nil {
			return fmt.Errorf("%d delivery attempts are not recorded, and may be made again: %w", len(r.unrecorded()), err)
		}
		r.mu.Lock()
		r.results = r.results[len(batch):]
		r.mu.Unlock()
	}
	return nil
}
