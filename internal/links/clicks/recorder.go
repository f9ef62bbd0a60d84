package clicks

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirproject/weir/internal/store"
)

const (
	flushInterval = 500 * time.Millisecond
	// writerLifetime is how long a process may retry a flush and be recognised.
	writerLifetime = 30 * 24 * time.Hour
)

// Recorder takes one node's clicks and appends them to the journal.
type Recorder struct {
	db      *store.DB
	buffers []buffer
	backlog backlog
	stored  prometheus.Counter
	failed  prometheus.Counter

	// These belong to whoever flushes: Run, and after it Close.
	writer   int64
	batch    int64 // the number of sending
	reported backlogStatus
	sending  []byte // never changed while it is retried, since it may be stored already
}

// NewRecorder returns a recorder that holds about maxBytes while db is down.
func NewRecorder(db *store.DB, maxBytes int, metrics prometheus.Registerer) *Recorder {
	r := &Recorder{db: db, buffers: make([]buffer, runtime.GOMAXPROCS(0)), backlog: backlog{limit: maxBytes}, writer: rand.Int64()}
	for i := range r.buffers {
		r.buffers[i].seed = maphash.MakeSeed()
	}
	with := promauto.With(metrics)
	r.stored = with.NewCounter(prometheus.CounterOpts{Name: "weir_links_clicks_stored_total", Help: "Clicks written to the journal."})
	r.failed = with.NewCounter(prometheus.CounterOpts{Name: "weir_links_click_flush_failures_total", Help: "Failed writes to the journal."})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "weir_links_clicks_waiting", Help: "Clicks that wait in memory for the database."},
		func() float64 { return float64(r.backlog.report().waiting) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "weir_links_clicks_without_detail_total", Help: "Clicks kept only as a total, to save memory."},
		func() float64 { return float64(r.backlog.report().withoutDetail) })
	with.NewCounterFunc(prometheus.CounterOpts{Name: "weir_links_clicks_lost_total", Help: "Clicks for which no memory was left."},
		func() float64 { return float64(r.backlog.report().lost) })
	return r
}

// Record counts a click and never waits for the database. Callers that pass
// different connection numbers seldom share a lock.
func (r *Recorder) Record(connection uint64, click *Click) {
	if full := r.buffers[connection%uint64(len(r.buffers))].add(click); full != nil {
		r.backlog.push(full)
	}
}

// Run flushes until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	var failing bool
	for pause(ctx, flushInterval) {
		err := r.Flush(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("clicks wait in memory until the database takes them", "error", err)
		}
		failing = err != nil
	}
}

// reportLosses logs what a full backlog has cost since the last report.
func (r *Recorder) reportLosses() {
	status := r.backlog.report()
	if lost, bare := status.lost-r.reported.lost, status.withoutDetail-r.reported.withoutDetail; lost > 0 || bare > 0 {
		slog.Error("links.click_buffer was too small for the time the database was away", "clicks_lost", lost, "clicks_without_detail", bare)
		r.reported = status
	}
}

// Close stores what is left, trying until ctx ends. Its error says how many
// clicks are lost. Run has returned by then.
func (r *Recorder) Close(ctx context.Context) error {
	// Said early, since a process that is forced to exit does not wait for the error.
	warn := sync.OnceFunc(func() {
		status := r.backlog.report()
		slog.Error("clicks will be lost unless the database answers before the exit", "clicks", status.waiting, "lost_already", status.lost)
	})
	defer time.AfterFunc(flushInterval, warn).Stop()
	for {
		err := r.Flush(ctx)
		if err == nil {
			return nil
		}
		if warn(); !pause(ctx, flushInterval/5) {
			status := r.backlog.report()
			return fmt.Errorf("%d clicks are lost: %w", status.waiting+status.lost, err)
		}
	}
}

// Flush stores every click recorded before it. It must not run beside Run.
func (r *Recorder) Flush(ctx context.Context) error {
	for i := range r.buffers {
		r.backlog.push(r.buffers[i].take())
	}
	for {
		if r.sending == nil {
			if r.sending = r.backlog.pop(); r.sending == nil {
				r.reportLosses()
				return nil
			}
			r.batch++
		}
		if err := r.db.Write(ctx, r.appendToJournal); err != nil {
			r.failed.Inc()
			return err
		}
		clicks := countClicks(r.sending)
		r.backlog.stored(clicks)
		r.stored.Add(float64(clicks))
		r.sending = nil
	}
}

func (r *Recorder) appendToJournal(ctx context.Context, tx *store.Tx) error {
	if err := numberEntry(ctx, tx); err != nil {
		return err
	}
	now := time.Now()
	var storedBatch int64
	err := tx.QueryRow(ctx, `SELECT batch FROM click_writers WHERE writer = ?`, r.writer).Scan(&storedBatch)
	if errors.Is(err, sql.ErrNoRows) {
		_, err = tx.Exec(ctx, `DELETE FROM click_writers WHERE seen_at < ?`, now.Add(-writerLifetime).UnixMilli())
	}
	if err != nil || storedBatch >= r.batch { // an earlier try went through, and only its answer was lost
		return err
	}
	if _, err := tx.Exec(ctx, `REPLACE INTO click_writers (writer, batch, seen_at) VALUES (?, ?, ?)`, r.writer, r.batch, now.UnixMilli()); err != nil {
		return err
	}
	return insertEntry(ctx, tx, r.sending)
}

// pause waits for d, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
