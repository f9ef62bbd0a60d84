package clicks

import (
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirproject/weir/internal/store"
)

const (
	foldInterval = 5 * time.Second
	// foldAbandoned is how long a fold may make no progress before another
	// node finishes it.
	foldAbandoned = 15 * time.Second
	// maxFoldBytes bounds the journal that one fold holds in memory.
	maxFoldBytes = 32 << 20
	// pagesPerWrite and bytesPerWrite keep a fold's transactions short.
	pagesPerWrite, bytesPerWrite = 32, 512 << 10
)

// Folder moves clicks from the journal to pages and summaries. Every node runs
// one, and they take turns.
type Folder struct {
	db       *store.DB
	folds    prometheus.Counter
	folded   prometheus.Counter
	failures prometheus.Counter
	behind   prometheus.Gauge
}

// NewFolder returns the folder for db.
func NewFolder(db *store.DB, metrics prometheus.Registerer) *Folder {
	with := promauto.With(metrics)
	return &Folder{
		db:       db,
		folds:    with.NewCounter(prometheus.CounterOpts{Name: "weir_links_click_folds_total", Help: "Folds of the journal that this node finished."}),
		folded:   with.NewCounter(prometheus.CounterOpts{Name: "weir_links_clicks_folded_total", Help: "Clicks in those folds."}),
		failures: with.NewCounter(prometheus.CounterOpts{Name: "weir_links_click_fold_failures_total", Help: "Folds that failed and will be repeated."}),
		behind:   with.NewGauge(prometheus.GaugeOpts{Name: "weir_links_click_journal_bytes", Help: "The journal's size when this node last looked."}),
	}
}

// Run folds until ctx ends.
func (f *Folder) Run(ctx context.Context) {
	var failing bool
	for next := time.Now().Add(foldInterval); pause(ctx, time.Until(next)); {
		next = time.Now().Add(foldInterval)
		more, err := f.fold(ctx, time.Now())
		if err != nil && ctx.Err() == nil {
			f.failures.Inc()
			if !failing {
				slog.Warn("clicks stay in the journal for now", "error", err)
			}
		}
		if failing = err != nil; more && !failing {
			next = time.Now()
		}
	}
}

// fold moves the oldest part of the journal, and reports whether that was less
// than all of it.
func (f *Folder) fold(ctx context.Context, now time.Time) (more bool, err error) {
	through, more, err := f.claim(ctx, now)
	if err != nil || through == 0 {
		return false, err
	}
	journal, err := f.sortJournal(ctx, through)
	if err != nil {
		return false, err
	}
	chunks := journal.chunks
	var due []int64
	for numbers := slices.Sorted(maps.Keys(chunks)); len(numbers) > 0; {
		count, size := 0, 0
		for ; count < min(len(numbers), pagesPerWrite) && size < bytesPerWrite; count++ {
			size += len(chunks[numbers[count]])
		}
		err := f.write(ctx, func(ctx context.Context, tx *store.Tx) error {
			full, err := foldPages(ctx, tx, through, numbers[:count], chunks)
			due = append(due, full...)
			return err
		})
		if err != nil {
			return false, err
		}
		numbers = numbers[count:]
	}
	if err := f.purge(ctx, journal.deleted); err != nil {
		return false, err
	}
	for _, number := range due {
		if err := f.write(ctx, func(ctx context.Context, tx *store.Tx) error { return settle(ctx, tx, number) }); err != nil {
			return false, err
		}
	}
	err = f.write(ctx, func(ctx context.Context, tx *store.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM click_journal WHERE entry <= ?`, through); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `UPDATE click_fold SET folding = 0 WHERE id = 1 AND folding = ?`, through)
		return err
	})
	if err == nil {
		f.folds.Inc()
		f.folded.Add(float64(journal.clicks))
	}
	return more, err
}

// claim returns the last entry of the fold that this node is to do, or 0. An
// abandoned fold is taken over with the same end, which the pages that it
// reached already have.
func (f *Folder) claim(ctx context.Context, now time.Time) (through int64, more bool, err error) {
	var size int64
	err = store.Each(ctx, f.db, `SELECT entry, LENGTH(records) FROM click_journal ORDER BY entry`, nil, func(row store.Row) error {
		var entry, length int64
		err := row.Scan(&entry, &length)
		if size += length; size <= maxFoldBytes {
			through = entry
		}
		return err
	})
	if err != nil {
		return 0, false, err
	}
	if f.behind.Set(float64(size)); size == 0 {
		return 0, false, nil
	}
	more, wanted := size > maxFoldBytes, through
	err = f.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		var folding, activeAt int64
		err := tx.QueryRow(ctx, `SELECT folding, active_at FROM click_fold WHERE id = 1`+tx.Dialect.ForUpdate()).Scan(&folding, &activeAt)
		switch idle := now.Sub(time.UnixMilli(activeAt)).Abs(); {
		case err != nil:
			return err
		case folding != 0 && idle > foldAbandoned:
			through = folding
		case folding == 0 && (more || !f.db.Shared() || idle > foldInterval/2):
			through = wanted
		default:
			through = 0
			return nil
		}
		_, err = tx.Exec(ctx, `UPDATE click_fold SET folding = ?, active_at = ? WHERE id = 1`, through, now.UnixMilli())
		return err
	})
	return through, more, err
}

// sortedJournal is what one fold moves.
type sortedJournal struct {
	chunks  map[int64][]byte // the records, by page
	deleted []uint64         // links
	clicks  int64
}

// sortJournal reads the entries up to through.
func (f *Folder) sortJournal(ctx context.Context, through int64) (*sortedJournal, error) {
	sorted := &sortedJournal{chunks: map[int64][]byte{}}
	return sorted, eachBlob(ctx, f.db, `SELECT entry, records FROM click_journal WHERE entry <= ?`, []any{through}, func(_ int64, data []byte) {
		for r := range records(data) {
			number := pageOf(r.link())
			sorted.chunks[number] = append(sorted.chunks[number], r...)
			if sorted.clicks += r.count(); r.forgets() {
				sorted.deleted = append(sorted.deleted, r.link())
			}
		}
		runtime.Gosched()
	})
}

// write runs one step of a fold under the lock that all folders share. It then
// rests as long as it worked, which leaves the CPU and the database's writer
// to requests.
func (f *Folder) write(ctx context.Context, step func(context.Context, *store.Tx) error) error {
	const longestRest = 10 * time.Millisecond
	start := time.Now()
	err := f.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		if _, err := tx.Exec(ctx, `UPDATE click_fold SET active_at = ? WHERE id = 1`, start.UnixMilli()); err != nil {
			return err
		}
		return step(ctx, tx)
	})
	pause(ctx, min(time.Since(start), longestRest))
	return err
}

// foldPages adds chunks to those of their pages that lack them, and returns
// the pages that are due to settle.
func foldPages(ctx context.Context, tx *store.Tx, through int64, numbers []int64, chunks map[int64][]byte) (due []int64, err error) {
	pages, err := readPages(ctx, tx, numbers)
	if err != nil {
		return nil, err
	}
	var changed []*page
	var totals pageTotals
	for _, number := range numbers {
		p := pages[number]
		if p.folded < through {
			totals.decode(p.totals)
			for r := range records(chunks[number]) {
				totals.addRecord(r)
			}
			p.totals, p.folded = totals.encode(), through
			p.chunks++
			p.chunkBytes += int64(len(chunks[number]))
			changed = append(changed, p)
		}
		if p.dueToSettle() {
			due = append(due, number)
		}
	}
	if err := writePages(ctx, tx, changed); err != nil {
		return nil, err
	}
	return due, writeChunks(ctx, tx, through, changed, chunks)
}
