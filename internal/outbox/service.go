// Package outbox stores calls that must arrive, and repeats them until they do.
//
// A delivery is accepted into SQL (accept.go), claimed by one node under a
// lease (claim.go), given a slot in its lane (dispatch.go), sent (attempt.go)
// and recorded (record.go). Where its lane has room, it is stored already
// claimed, and goes out without being read back.
package outbox

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/weirproject/weir/internal/source"
	"github.com/weirproject/weir/internal/store"
)

// pollInterval is how soon a node notices retries that have come due, and what
// other processes have stored or left behind.
const pollInterval = 200 * time.Millisecond

// Service is one node's outbox. It accepts deliveries at once, and sends them
// only while Run runs.
type Service struct {
	config    Config
	laneNames []string
	db        *store.DB
	sources   *source.Set
	metrics   *metrics
	shard     int
	errorLog  rate.Sometimes

	accepts store.Group[*entry]
	lastID  id // only the running group touches it

	dispatcher *dispatcher
	recorder   *recorder

	stop context.CancelFunc
	life context.Context // of the poller and the pruner
}

// New returns an outbox on db, which must have [Schema].
func New(config Config, db *store.DB, sources *source.Set, registry prometheus.Registerer) *Service {
	s := &Service{
		config: config, laneNames: config.LaneNames(), db: db, sources: sources,
		metrics: newMetrics(registry), errorLog: rate.Sometimes{Interval: 10 * time.Second},
	}
	if db.Shared() {
		s.shard = rand.IntN(countShards)
	}
	s.accepts = store.Group[*entry]{
		DB: db, Apply: s.insert, Weight: (*entry).weight, MaxBatch: maxAcceptBatch, MaxWaiting: maxAcceptsWaiting, Linger: acceptLinger,
	}
	s.dispatcher, s.recorder = newDispatcher(s), newRecorder(s)
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

// Run sends deliveries until Shutdown.
func (s *Service) Run() {
	s.dispatcher.open()
	var loops sync.WaitGroup
	loops.Go(func() { s.recorder.run(s.life) })
	loops.Go(func() { every(s.life, pollInterval, s.poll) })
	loops.Go(func() { every(s.life, min(pruneInterval, s.config.Retention), s.prune) })
	loops.Wait()
}

// Shutdown starts no more attempts and waits for those under way. If ctx ends
// first they are cut, and will be made again. Call Flush after it.
func (s *Service) Shutdown(ctx context.Context) error {
	defer s.stop()
	if cut := s.dispatcher.close(ctx); cut > 0 {
		slog.Warn("outbox: attempts were cut, and will be made again", "attempts", cut)
		return ctx.Err()
	}
	return nil
}

// Flush records the last attempts, and gives back what was claimed but not sent.
func (s *Service) Flush(ctx context.Context) error { return s.recorder.flush(ctx) }

func (s *Service) poll(ctx context.Context) {
	depths, err := s.survey(ctx)
	if err != nil {
		s.warn("reading the backlog", err)
	}
	s.metrics.showDepths(depths)
	s.dispatcher.tick(depths)
}

// warn spaces the lines that a database outage would write several times a second.
func (s *Service) warn(doing string, err error) {
	if s.life.Err() == nil {
		s.errorLog.Do(func() { slog.Warn("outbox: "+doing+" failed; it will be tried again", "error", err) })
	}
}

// every calls f now and after each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, f func(context.Context)) {
	for f(ctx); rest(ctx, interval); {
		f(ctx)
	}
}

// rest waits for d, and reports whether ctx is still alive.
func rest(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
