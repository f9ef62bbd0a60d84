package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/store"
)

const (
	// recordDelay lets results share a commit. A kill -9 repeats the attempts
	// that ended within it.
	recordDelay    = 10 * time.Millisecond
	maxRecordBatch = 512
	// No attempt starts while this many results wait for SQL.
	maxUnrecorded = 2048
)

// result is what became of a claimed delivery.
type result struct {
	queueKey
	id    id
	claim int64
	state state
	due   int64     // if it is still waiting
	at    time.Time // zero if no attempt was made
	answer
}

func givenBack(j *job) result {
	return result{queueKey: j.queueKey, id: j.id, claim: j.lease.claim, due: j.due}
}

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

// record changes nothing when it is repeated after a commit that was in doubt.
func (s *Service) record(ctx context.Context, tx *store.Tx, results []result) error {
	type success struct {
		queueKey
		status int
	}
	successes, changes := map[success][]id{}, tally{}
	for _, r := range results {
		if r.state == delivered {
			kind := success{r.queueKey, r.status}
			successes[kind] = append(successes[kind], r.id)
			continue
		}
		n, err := recordUndelivered(ctx, tx, r)
		if err != nil {
			return err
		}
		changes.move(r.queueKey, waiting, r.state, n)
	}
	// A success stands whoever holds the claim by now.
	statement := `UPDATE ` + usingID(tx.Dialect) + ` SET state = ?, due = NULL, claim = 0, attempts = attempts + 1, body = NULL,
		last_at = ?, last_outcome = ?, last_status = ?, last_answer = NULL WHERE state = ? AND id IN`
	for kind, ids := range successes {
		n, err := execByID(ctx, tx, statement, ids, delivered, time.Now().UnixMilli(), guard.OK.String(), kind.status, waiting)
		if err != nil {
			return err
		}
		changes.move(kind.queueKey, waiting, delivered, n)
	}
	return s.saveTally(ctx, tx, changes)
}

func recordUndelivered(ctx context.Context, tx *store.Tx, r result) (matched int64, err error) {
	if r.at.IsZero() {
		return tx.Exec(ctx, `UPDATE outbox_deliveries SET due = ?, claim = 0 WHERE id = ? AND claim = ?`, r.due, r.id, r.claim)
	}
	return tx.Exec(ctx, `UPDATE outbox_deliveries SET state = ?, due = ?, claim = 0, attempts = attempts + 1,
		last_at = ?, last_outcome = ?, last_status = ?, last_answer = ? WHERE id = ? AND claim = ?`,
		r.state, sql.NullInt64{Int64: r.due, Valid: r.state == waiting}, r.at.UnixMilli(), r.outcome.String(), r.status, r.text, r.id, r.claim)
}
