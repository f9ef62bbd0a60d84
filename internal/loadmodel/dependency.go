// Package loadmodel offers overload to a policy such as a guard, and measures
// what still gets done. Tests and benchmarks share it. It runs in virtual time
// inside testing/synctest, and in real time outside.
package loadmodel

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Dependency has a fixed number of workers behind a first-in, first-out queue.
// Like most real ones, it finishes work that its caller has abandoned.
type Dependency struct {
	mu     sync.Mutex
	freeAt []time.Time // of each worker
}

// SetWorkers changes the number of workers for work that arrives from now on.
func (d *Dependency) SetWorkers(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.freeAt = append(d.freeAt, make([]time.Time, max(0, n-len(d.freeAt)))...)[:n]
}

// Serve returns when the work has been queued and done, or when ctx ends.
func (d *Dependency) Serve(ctx context.Context, work time.Duration) error {
	d.mu.Lock()
	worker := slices.Index(d.freeAt, slices.MinFunc(d.freeAt, time.Time.Compare))
	takes := max(time.Until(d.freeAt[worker]), 0) + work
	d.freeAt[worker] = time.Now().Add(takes)
	d.mu.Unlock()

	timer := time.NewTimer(takes)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
