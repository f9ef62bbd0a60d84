// Package intake publishes push messages that services put on Kafka or on Redis
// Streams.
//
// A reader takes a batch from its queue, has it stored, and only then moves the
// queue's position. Whatever happens in between, the batch comes again, and its
// idempotency keys turn the second copy away. That also keeps the order when two
// nodes briefly read one partition: each publishes in order from a position
// before which everything is stored.
package intake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/telemetry"
)

const (
	// queueTimeout bounds one call to a queue.
	queueTimeout = 4 * time.Second
	lagInterval  = 2 * time.Second
	warnInterval = 10 * time.Second
)

// Options is what the inputs are built on.
type Options struct {
	Publish func(context.Context, []hub.Publish) // as hub.Hub.Publish
	DB      *store.DB
	API     *admin.API // may be nil
	Guards  *telemetry.Guards
	Metrics prometheus.Registerer
}

// A queue is the client of one input.
type queue interface {
	// read feeds the sink until stop ends, and then hands over its share.
	read(stop context.Context, to *sink)
	// lag returns the records not yet stored, by topic or stream.
	lag(ctx context.Context) (map[string]int64, error)
	close()
}

// Intake is one node's readers. No queue need be reachable to start it.
type Intake struct {
	queues map[*sink]queue

	stop, work      context.Context
	stopping, abort context.CancelFunc
	stopped         chan struct{}
}

// New builds the readers and registers their operation. It must be closed.
func New(cfg Config, o Options) (*Intake, error) {
	in := &Intake{queues: map[*sink]queue{}, stopped: make(chan struct{})}
	in.work, in.abort = context.WithCancel(context.Background())
	in.stop, in.stopping = context.WithCancel(in.work)
	metrics, rejects := newMetrics(o.Metrics), rejects{o.DB}
	for name, input := range cfg {
		s := &sink{name: name, work: in.work, publish: o.Publish, rejects: rejects, metrics: metrics.of(name)}
		open := openKafka
		if input.Redis != "" {
			open = openRedis
		}
		q, err := open(name, input.withDefaults(), o.Guards)
		if err != nil {
			in.Close()
			return nil, fmt.Errorf("push input %s: %w", name, err)
		}
		in.queues[s] = q
	}
	if o.API != nil {
		rejects.register(o.API)
	}
	return in, nil
}

// Serve reads until Shutdown, and then returns nil.
func (in *Intake) Serve() error {
	defer close(in.stopped)
	var readers sync.WaitGroup
	for s, q := range in.queues {
		readers.Go(func() { q.read(in.stop, s) })
		readers.Go(func() { watchLag(in.stop, q, s) })
	}
	<-in.stop.Done()
	readers.Wait()
	return nil
}

// Shutdown finishes the batches in hand and leaves the queues to other nodes.
func (in *Intake) Shutdown(ctx context.Context) error {
	in.stopping()
	select {
	case <-in.stopped:
		return nil
	case <-ctx.Done():
		in.abort()
		return errors.New("the batches in hand will be read again")
	}
}

// Close cuts what is left.
func (in *Intake) Close() {
	in.abort()
	for _, q := range in.queues {
		q.close()
	}
}

// watchLag runs apart from the readers, since lag matters most when they are stuck.
func watchLag(stop context.Context, q queue, s *sink) {
	for {
		lags, err := q.lag(stop)
		if stop.Err() != nil {
			return
		}
		s.metrics.setLag(lags, err == nil)
		if err != nil {
			s.warn("lag", err)
		}
		if !wait(stop, lagInterval) {
			return
		}
	}
}

// wait reports whether d passed before ctx ended.
func wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// warn counts a failure that will be tried again, and now and then logs one.
func (s *sink) warn(step string, err error) {
	s.metrics.errors.WithLabelValues(step).Inc()
	if s.due(step) {
		slog.Warn("push input: trying again", "input", s.name, "step", step, "error", err)
	}
}

// due reports whether a line about topic may be logged.
func (s *sink) due(topic string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last, ok := s.logged[topic]; ok && time.Since(last) < warnInterval {
		return false
	}
	if s.logged == nil {
		s.logged = map[string]time.Time{}
	}
	s.logged[topic] = time.Now()
	return true
}
