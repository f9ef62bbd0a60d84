package outbox

import (
	"context"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/store"
)

const (
	pruneInterval = 10 * time.Second
	pruneBatch    = 500
)

// prune removes the finished deliveries that are past the retention.
func (s *Service) prune(ctx context.Context) {
	ctx = guard.WithClass(ctx, guard.Batch)
	before := firstIDAt(time.Now().Add(-s.config.Retention))
	depths, err := readCounts(ctx, s.db)
	for _, d := range depths {
		for _, finished := range []state{delivered, discarded} {
			if err == nil {
				err = s.pruneQueue(ctx, d.queueKey, finished, before)
			}
		}
	}
	if err != nil {
		s.warn("pruning", err)
	}
}

func (s *Service) pruneQueue(ctx context.Context, key queueKey, finished state, before id) error {
	query := `SELECT id FROM ` + using(s.db.Dialect, "outbox_state") + ` WHERE state = ? AND source = ? AND lane = ? AND id < ? ORDER BY id LIMIT ?`
	for {
		started := time.Now()
		ids, err := selectIDs(ctx, s.db, query, finished, key.source, key.lane, before, pruneBatch)
		if err != nil || len(ids) == 0 {
			return err
		}
		var pruned int64
		err = s.db.Write(ctx, func(ctx context.Context, tx *store.Tx) (err error) {
			pruned, err = execByID(ctx, tx, `DELETE FROM outbox_deliveries WHERE id IN`, ids)
			return err
		})
		if err != nil {
			return err
		}
		s.metrics.pruned.Add(float64(pruned))
		// It takes the writer for half the time at most.
		if len(ids) < pruneBatch || !rest(ctx, time.Since(started)) {
			return nil
		}
	}
}
