package inbox

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/store"
)

// Reads apply retention themselves, so pruning only gives space back, and can
// take its time.
const (
	rowsPerDelete = 500
	pagesPerTrim  = 32
	// Background work rests for this multiple of the time it held the writer.
	restPerWrite = 2

	pruneEvery    = 2 * time.Second
	cacheLifetime = 3 * time.Second
)

// Run folds heads and deletes what is no longer retained, until ctx ends.
func (in *Inbox) Run(ctx context.Context) {
	ctx = guard.WithClass(ctx, guard.Batch)
	var loops sync.WaitGroup
	defer loops.Wait()
	every := func(period time.Duration, work func(context.Context) error) {
		loops.Go(func() {
			for failing := false; rest(ctx, period); {
				err := work(ctx)
				if err != nil && !failing && ctx.Err() == nil {
					slog.Warn("push cannot tidy its inbox, and keeps trying", "error", err)
				}
				failing = err != nil
			}
		})
	}
	every(cacheLifetime, func(context.Context) error { in.pages.forget(); return nil })
	every(pruneEvery, in.prune)
	folded := time.Now()
	every(time.Second, func(ctx context.Context) error {
		if in.recent.size() < foldHeads && time.Since(folded) < foldEvery {
			return nil
		}
		folded = time.Now()
		return in.fold(ctx)
	})
}

func rest(ctx context.Context, d time.Duration) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// writeGently leaves most of the writer's time to publishes. Waiting for the
// writer earns no rest, or a flood of publishes would starve the tidying.
func (in *Inbox) writeGently(ctx context.Context, write func(context.Context, *store.Tx) error) error {
	began := time.Now()
	err := in.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		began = time.Now()
		return write(ctx, tx)
	})
	if err == nil && !rest(ctx, restPerWrite*time.Since(began)) {
		return ctx.Err()
	}
	return err
}

// expiring is the rows of a table whose time, in an indexed column, is up.
type expiring struct {
	kind, table, column string
	namespace           string // unless the table has none
	upTo                int64
}

func (in *Inbox) prune(ctx context.Context) (err error) {
	now := time.Now()
	all := []expiring{
		{"notice", "push_notices", "expires", "", now.UnixMicro()},
		{"key", "push_keys", "created", "", now.Add(-in.options.KeyLifetime).UnixMicro()},
	}
	for namespace, age := range in.options.Ages {
		upTo := min(now.Add(-age).UnixMicro(), in.recent.prunable())
		all = append(all, expiring{"message", "push_messages", "created", namespace, upTo}, expiring{"mark", "push_marks", "created", namespace, upTo})
	}
	for _, rows := range all {
		err = errors.Join(err, in.expire(ctx, rows))
	}
	return err
}

func (in *Inbox) expire(ctx context.Context, e expiring) error {
	rows, scope := ` FROM `+e.table+` WHERE `+e.column+` <= ?`, []any{}
	if e.namespace != "" {
		rows, scope = rows+` AND namespace = ?`, []any{e.namespace}
	}
	for {
		var last sql.NullInt64
		oldest := `SELECT MAX(t) FROM (SELECT ` + e.column + ` AS t` + rows + ` ORDER BY t LIMIT ?) AS oldest`
		if err := in.db.QueryRow(ctx, oldest, append(append([]any{e.upTo}, scope...), rowsPerDelete)...).Scan(&last); err != nil || !last.Valid {
			return err
		}
		err := in.writeGently(ctx, func(ctx context.Context, tx *store.Tx) error {
			return in.delete(ctx, tx, e.kind, `DELETE`+rows, append([]any{last.Int64}, scope...))
		})
		if err != nil {
			return err
		}
	}
}

func (in *Inbox) delete(ctx context.Context, tx *store.Tx, kind, statement string, args []any) error {
	deleted, err := tx.Exec(ctx, statement, args...)
	tx.AfterCommit(func() { in.pruned.WithLabelValues(kind).Add(float64(deleted)) })
	return err
}

// trim deletes a channel's oldest whole pages at or below an offset, and reports
// whether there may be more.
func (in *Inbox) trim(ctx context.Context, tx *store.Tx, channel string, upTo uint64) (more bool, err error) {
	var walks []walk
	const oldest = `SELECT seq, created FROM push_marks WHERE channel = ? AND seq <= ? ORDER BY seq LIMIT ?`
	err = store.Each(ctx, tx, oldest, []any{channel, int64(upTo), pagesPerTrim}, func(row store.Row) error {
		var mark stamp
		err := row.Scan(&mark.offset, &mark.created)
		walks = append(walks, walk{channelHead{channel, mark}, pageStart(mark.offset)})
		return err
	})
	if err != nil || len(walks) == 0 {
		return false, err
	}
	if err := in.deleteWalks(ctx, tx, channel, walks); err != nil {
		return false, err
	}
	last := int64(walks[len(walks)-1].offset)
	return len(walks) == pagesPerTrim, in.delete(ctx, tx, "mark", `DELETE FROM push_marks WHERE channel = ? AND seq <= ?`, []any{channel, last})
}

func (in *Inbox) deleteWalks(ctx context.Context, tx *store.Tx, channel string, walks []walk) error {
	var found []stamp
	err := in.follow(ctx, tx, walks, `m.seq, m.created`, func(row store.Row) error {
		found = append(found, stamp{})
		return row.Scan(&found[len(found)-1].offset, &found[len(found)-1].created)
	})
	if err != nil {
		return err
	}
	namespace := in.options.Namespace(channel)
	bind := func(s stamp, args []any) []any { return append(args, namespace, s.created, channel, int64(s.offset)) }
	for condition, args := range lists(found, "(namespace = ? AND created = ? AND channel = ? AND seq = ?)", " OR ", bind) {
		if err := in.delete(ctx, tx, "message", `DELETE FROM push_messages WHERE `+condition, args); err != nil {
			return err
		}
	}
	return nil
}

// Clear removes a channel's messages. Its offsets go on from the top.
func (in *Inbox) Clear(ctx context.Context, channel string) error {
	head, err := in.Head(ctx, channel)
	if err != nil || head.Top == 0 {
		return err
	}
	last := channelHead{channel, head.last()}
	err = in.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		if err := writeHeads(ctx, tx, []channelHead{last}); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `UPDATE push_heads SET cleared = ? WHERE channel = ? AND cleared < ?`, int64(head.Top), channel, int64(head.Top)); err != nil {
			return err
		}
		return in.deleteWalks(ctx, tx, channel, []walk{{last, pageStart(head.Top)}})
	})
	for more := true; more && err == nil; {
		err = in.db.Write(ctx, func(ctx context.Context, tx *store.Tx) (err error) {
			more, err = in.trim(ctx, tx, channel, head.Top)
			return err
		})
	}
	return err
}
