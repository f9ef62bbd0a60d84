// Package drain stops a server process without losing work.
//
// [Drainer.Drain] goes through four phases:
//
//  1. Readiness fails, so load balancers start to send traffic elsewhere.
//  2. The delay passes. Servers still answer, since balancers learn late.
//  3. The servers shut down side by side and finish what is in flight.
//  4. The flush steps run, in the order they were added.
//
// What is still running when the grace period ends is forced, and the error
// names it. The package handles no signals: call Drain from main when one
// arrives, and exit when it returns.
package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Defaults for the fields of [Drainer].
const (
	DefaultGrace      = 10 * time.Second
	DefaultFlushGrace = 2 * time.Second
)

// forceWait is how long a cut step gets to return once it has been told to.
const forceWait = 250 * time.Millisecond

// A Drainer holds a process's readiness and its shutdown steps. The zero value
// is ready and has no delay. Set the fields before calling Drain; the methods
// are safe for concurrent use.
type Drainer struct {
	// Delay is how long servers keep answering after readiness fails.
	Delay time.Duration

	// Grace bounds the servers and the flush steps together. It starts after
	// the delay. Zero means DefaultGrace.
	Grace time.Duration

	// FlushGrace is the least time the flush steps get, even when the servers
	// have used up Grace: one stuck request must not cost the buffered data of
	// all the others. Zero means DefaultFlushGrace.
	FlushGrace time.Duration

	draining atomic.Bool
	once     sync.Once
	err      error // written in once

	mu      sync.Mutex
	servers []step
	flushes []step
	skip    context.CancelFunc // ends the delay, once it has begun
	skipped bool
}

type step struct {
	name  string
	run   func(context.Context) error
	force func() // may be nil
}

// AddServer adds a server. shutdown stops accepting, waits for the work in
// flight, and returns early when its context ends. force, which may be nil, is
// then called to cut that work.
func (d *Drainer) AddServer(name string, shutdown func(context.Context) error, force func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.servers = append(d.servers, step{name, shutdown, force})
}

// AddHTTPServer adds a net/http server.
func (d *Drainer) AddHTTPServer(name string, server *http.Server) {
	d.AddServer(name, server.Shutdown, func() {
		_ = server.Close() // Shutdown has reported the listeners' errors
	})
}

// AddFlush adds a step that runs once the servers have stopped, after the
// steps added before it. It runs even if those failed or were cut.
func (d *Drainer) AddFlush(name string, flush func(context.Context) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flushes = append(d.flushes, step{name: name, run: flush})
}

// Ready reports whether the process wants traffic: true until Drain is called.
func (d *Drainer) Ready() bool { return !d.draining.Load() }

// ServeHTTP answers a readiness probe: 200, or 503 once Drain has been called.
func (d *Drainer) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if !d.Ready() {
		http.Error(w, "draining", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "ready\n") // a prober that left cannot be told
}

// SkipDelay ends the delay, or leaves it out if Drain has not been called yet.
// It suits Ctrl-C, where no load balancer is listening.
func (d *Drainer) SkipDelay() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.skipped = true
	if d.skip != nil {
		d.skip()
	}
}

// Drain runs the four phases and returns when they are over. If ctx ends
// first, the delay and the grace period end with it, so do not pass the context
// that the signal cancelled. The flush steps still get FlushGrace.
//
// The error joins those of the steps, with a [*ForcedError] if any was cut.
// Later calls wait for the first and return its result.
func (d *Drainer) Drain(ctx context.Context) error {
	d.once.Do(func() { d.err = d.drain(ctx) })
	return d.err
}

func (d *Drainer) drain(ctx context.Context) error {
	d.draining.Store(true)
	d.waitDelay(ctx)

	d.mu.Lock()
	servers, flushes := slices.Clone(d.servers), slices.Clone(d.flushes)
	d.mu.Unlock()

	var result report
	grace, cancel := context.WithTimeout(ctx, cmp.Or(d.Grace, DefaultGrace))
	defer cancel()

	errs := make([]error, len(servers))
	var running sync.WaitGroup
	for i, server := range servers {
		running.Go(func() { errs[i] = server.finish(grace) })
	}
	running.Wait()
	for i, server := range servers {
		result.add(server.name, errs[i])
	}

	flushing, stop := outlast(grace, cmp.Or(d.FlushGrace, DefaultFlushGrace))
	defer stop()
	for _, flush := range flushes {
		result.add(flush.name, flush.finish(flushing))
	}
	return result.err()
}

func (d *Drainer) waitDelay(ctx context.Context) {
	delay, skip := context.WithTimeout(ctx, d.Delay)
	defer skip()
	d.mu.Lock()
	d.skip = skip
	if d.skipped {
		skip()
	}
	d.mu.Unlock()
	<-delay.Done()
}

// outlast returns a context that ends when parent has ended and least has
// passed.
func outlast(parent context.Context, least time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	timer := time.AfterFunc(least, func() { context.AfterFunc(parent, cancel) })
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}

// cutError is the result of a step that ran out of time.
type cutError struct{ said error } // what the step returned, if it did

func (cutError) Error() string { return "cut" }

// finish runs the step and returns its error, or a cutError if ctx ended it. A
// step that ignores both ctx and force is left behind: the process is about to exit.
func (s step) finish(ctx context.Context) error {
	done := make(chan error, 1)
	go func() { done <- s.run(ctx) }()

	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return err
		}
		done <- err
	case <-ctx.Done():
	}

	forced := make(chan error, 1)
	go func() {
		if s.force != nil {
			s.force()
		}
		forced <- <-done
	}()
	select {
	case err := <-forced:
		if err == nil && s.force == nil {
			return nil // it finished by itself, if late
		}
		return cutError{err}
	case <-time.After(forceWait):
		return cutError{}
	}
}

// report gathers the results of the steps.
type report struct {
	forced ForcedError
	failed []error
}

func (r *report) add(name string, err error) {
	if cut, ok := errors.AsType[cutError](err); ok {
		r.forced.Cut, r.forced.said = append(r.forced.Cut, name), append(r.forced.said, cut.said)
	} else if err != nil {
		r.failed = append(r.failed, fmt.Errorf("%s: %w", name, err))
	}
}

func (r *report) err() error {
	if len(r.forced.Cut) > 0 {
		r.failed = append(r.failed, &r.forced)
	}
	return errors.Join(r.failed...)
}

// ForcedError reports a shutdown that ran out of time.
type ForcedError struct {
	Cut []string // the servers, then the flush steps, that had not finished

	said []error // what each of them returned; may be nil
}

func (e *ForcedError) Error() string {
	steps := slices.Clone(e.Cut)
	for i, said := range e.said {
		// A bare context error adds nothing.
		if said != nil && said != context.Canceled && said != context.DeadlineExceeded { //nolint:errorlint // a wrapped one does
			steps[i] += " (" + said.Error() + ")"
		}
	}
	return "shutdown forced after the grace period; cut: " + strings.Join(steps, ", ")
}
