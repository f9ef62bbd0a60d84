package outbox

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weirproject/weir/internal/store"
)

// job is a delivery that this node has claimed.
type job struct {
	queueKey
	id       id
	path     string
	key      string
	body     []byte
	attempts int   // made before this one
	due      int64 // before the claim, so that it can be given back in its turn
	lease    lease
	readyAt  time.Time
}

type lease struct {
	claim int64 // never 0, which is nobody's
	end   time.Time
}

func (s *Service) newLease() lease {
	return lease{claim: 1 + rand.Int64N(math.MaxInt64), end: time.Now().Add(s.config.Lease)}
}

// claim takes what is due in a queue, longest due first. more is true if room
// ran out before the queue did.
func (s *Service) claim(ctx context.Context, key queueKey, room room) (jobs []*job, more bool, err error) {
	err = s.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		lease := s.newLease()
		if jobs, more, err = selectDue(ctx, tx, key, room); err != nil {
			return err
		}
		ids := make([]id, len(jobs))
		for i, j := range jobs {
			ids[i], j.lease = j.id, lease
		}
		_, err = execByID(ctx, tx, update(tx.Dialect)+` SET due = ?, claim = ? WHERE id IN`, ids, lease.end.UnixMilli(), lease.claim)
		return err
	})
	if err != nil {
		return nil, false, err
	}
	return jobs, more, nil
}

func selectDue(ctx context.Context, tx *store.Tx, key queueKey, room room) (jobs []*job, more bool, err error) {
	query := `SELECT id, due, attempts, COALESCE(idempotency_key, ''), path, body FROM ` + using(tx.Dialect, "outbox_due") +
		` WHERE source = ? AND lane = ? AND due <= ? ORDER BY due LIMIT ?` + tx.Dialect.Pick("", ` FOR UPDATE SKIP LOCKED`)
	rows, err := tx.Query(ctx, query, key.source, key.lane, time.Now().UnixMilli(), room.jobs)
	if err != nil {
		return nil, false, err
	}
	defer rows.Close()
	for room.any() && rows.Next() {
		j := &job{queueKey: key}
		if err := rows.Scan(&j.id, &j.due, &j.attempts, &j.key, &j.path, &j.body); err != nil {
			return nil, false, err
		}
		room.take(len(j.body))
		jobs = append(jobs, j)
	}
	return jobs, !room.any(), rows.Err()
}

// keepLease renews j's lease until ctx ends. It returns early once the delivery
// is no longer this node's: it was discarded, or SQL was out of reach for so
// long that another node may soon take it. A fifth of the lease is left for
// clocks that disagree.
func (s *Service) keepLease(ctx context.Context, j *job) {
	length, end := s.config.Lease, j.lease.end
	for {
		renewal, cancel := context.WithDeadline(ctx, end.Add(-length/5))
		var held bool
		next := time.Now().Add(length)
		err := s.db.Write(renewal, func(ctx context.Context, tx *store.Tx) error {
			n, err := tx.Exec(ctx, `UPDATE outbox_deliveries SET due = ? WHERE id = ? AND claim = ?`, next.UnixMilli(), j.id, j.lease.claim)
			held = n == 1
			return err
		})
		goOn := err != nil && rest(renewal, length/20)
		cancel()
		if err == nil && held {
			end = next
			goOn = rest(ctx, s.untilRenewal(end))
		}
		if !goOn {
			return
		}
	}
}

func (s *Service) untilRenewal(end time.Time) time.Duration {
	return time.Until(end) - s.config.Lease/3*2
}
