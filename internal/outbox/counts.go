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

type counts struct{ waiting, parked int64 }

// tally collects what one transaction changes in the counts, which spare the
// backlog limit and the metrics from counting a million rows.
type tally map[queueKey]counts

// add counts n more deliveries in a state, or fewer if n is negative.
func (t tally) add(key queueKey, s state, n int64) {
	c := t[key]
	switch s {
	case waiting:
		c.waiting += n
	case parked:
		c.parked += n
	}
	t[key] = c
}

func (t tally) move(key queueKey, from, to state, n int64) {
	t.add(key, from, -n)
	t.add(key, to, n)
}

// saveTally comes last in a transaction, and locks in a fixed order.
func (s *Service) saveTally(ctx context.Context, tx *store.Tx, t tally) error {
	maps.DeleteFunc(t, func(_ queueKey, c counts) bool { return c == counts{} })
	keys := slices.SortedFunc(maps.Keys(t), func(a, b queueKey) int {
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.lane, b.lane))
	})
	d := tx.Dialect
	tail := d.Upsert("source, lane, shard") + `waiting = waiting + ` + d.Inserted("waiting") + `, parked = parked + ` + d.Inserted("parked")
	return tx.InsertRows(ctx, `INSERT INTO outbox_counts (source, lane, shard, waiting, parked)`, tail, len(keys), func(i int, args []any) []any {
		return append(args, keys[i].source, keys[i].lane, s.shard, t[keys[i]].waiting, t[keys[i]].parked)
	})
}

func backlogOf(ctx context.Context, q store.Querier, source string) (n int, err error) {
	err = q.QueryRow(ctx, `SELECT COALESCE(SUM(waiting + parked), 0) FROM outbox_counts WHERE source = ?`, source).Scan(&n)
	return n, err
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
	const query = `SELECT source, lane, SUM(waiting), SUM(parked) FROM outbox_counts GROUP BY source, lane ORDER BY source, lane`
	err = store.Each(ctx, q, query, nil, func(row store.Row) error {
		var d depth
		err := row.Scan(&d.source, &d.lane, &d.waiting, &d.parked)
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
