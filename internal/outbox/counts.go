package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/store"
)

// countShards is how many rows a queue's counts are spread over on MySQL. Each
// node writes to one, so nodes seldom wait for each other's commits.
const countShards = 64

type counts struct {
	waiting, parked int64
	kib             int64 // of their bodies
}

// kibOf rounds a body up to whole KiB. Most bodies then have the same size, so
// one statement can finish many, and its count of rows says what they freed.
func kibOf(bodyBytes int) int64 { return int64(bodyBytes+1023) >> 10 }

// tally collects what one transaction changes in the counts, which spare the
// backlog limit and the metrics from counting a million rows.
type tally map[queueKey]counts

// add counts n more deliveries of kib each in a state, or fewer if n is negative.
func (t tally) add(key queueKey, s state, n, kib int64) {
	c := t[key]
	switch s {
	case waiting:
		c.waiting += n
	case parked:
		c.parked += n
	default:
		return
	}
	c.kib += n * kib
	t[key] = c
}

func (t tally) move(key queueKey, from, to state, n, kib int64) {
	t.add(key, from, -n, kib)
	t.add(key, to, n, kib)
}

// saveTally comes last in a transaction, and locks in a fixed order.
func (s *Service) saveTally(ctx context.Context, tx *store.Tx, t tally) error {
	maps.DeleteFunc(t, func(_ queueKey, c counts) bool { return c == counts{} })
	keys := slices.SortedFunc(maps.Keys(t), func(a, b queueKey) int {
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.lane, b.lane))
	})
	d := tx.Dialect
	tail := d.Upsert("source, lane, shard") + `waiting = waiting + ` + d.Inserted("waiting") + `, parked = parked + ` + d.Inserted("parked") +
		`, kib = kib + ` + d.Inserted("kib")
	return tx.InsertRows(ctx, `INSERT INTO outbox_counts (source, lane, shard, waiting, parked, kib)`, tail, len(keys), func(i int, args []any) []any {
		c := t[keys[i]]
		return append(args, keys[i].source, keys[i].lane, s.shard, c.waiting, c.parked, c.kib)
	})
}

func backlogOf(ctx context.Context, q store.Querier, source string) (c counts, err error) {
	const query = `SELECT COALESCE(SUM(waiting), 0), COALESCE(SUM(parked), 0), COALESCE(SUM(kib), 0) FROM outbox_counts WHERE source = ?`
	err = q.QueryRow(ctx, query, source).Scan(&c.waiting, &c.parked, &c.kib)
	return c, err
}

// depth is the state of one queue, over all nodes.
type depth struct {
	queueKey
	counts
	oldest  id    // of the waiting; 0 if there is none
	nextDue int64 // likewise
}

func (d depth) oldestAge() time.Duration {
	if d.oldest == 0 {
		return 0
	}
	return max(0, time.Since(d.oldest.acceptedAt()))
}

// readCounts returns every queue that has ever held a delivery.
func readCounts(ctx context.Context, q store.Querier) (depths []depth, err error) {
	const query = `SELECT source, lane, SUM(waiting), SUM(parked), SUM(kib) FROM outbox_counts GROUP BY source, lane ORDER BY source, lane`
	err = store.Each(ctx, q, query, nil, func(row store.Row) error {
		var d depth
		err := row.Scan(&d.source, &d.lane, &d.waiting, &d.parked, &d.kib)
		depths = append(depths, d)
		return err
	})
	return depths, err
}

// survey costs two index look-ups for each queue in use, however long it is.
func (s *Service) survey(ctx context.Context) (depths []depth, err error) {
	oldest := `SELECT id FROM ` + using(s.db.Dialect, "outbox_state") + ` WHERE state = ? AND source = ? AND lane = ? ORDER BY id LIMIT 1`
	nextDue := `SELECT due FROM ` + using(s.db.Dialect, "outbox_due") + ` WHERE source = ? AND lane = ? AND due IS NOT NULL ORDER BY due LIMIT 1`
	if depths, err = readCounts(ctx, s.db); err != nil {
		return nil, err
	}
	for i := range depths {
		d := &depths[i]
		if d.waiting == 0 {
			continue
		}
		err := s.db.QueryRow(ctx, oldest, waiting, d.source, d.lane).Scan(&d.oldest)
		if err == nil {
			err = s.db.QueryRow(ctx, nextDue, d.source, d.lane).Scan(&d.nextDue)
		}
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return nil, err
		}
	}
	return depths, nil
}
