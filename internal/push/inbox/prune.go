package inbox

import (
	"context"
	"database/sql"
	"log/slog"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/store"
)

// Reads apply retention themselves, so pruning only gives space back, and can
// take its time.
const (
	// sweepRows is read in one step, and so bounds one transaction.
	sweepRows = 500
	// A step rests for these multiples of the time it read and the time it wrote.
	restPerRead  = 10
	restPerWrite = 2

	tidyEvery  = 5 * time.Second
	retryAfter = 5 * time.Second
)

// Clear puts a channel's messages out of reach. The sweep deletes them.
func (in *Inbox) Clear(ctx context.Context, channel string) error {
	return in.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE push_inbox SET cleared = top WHERE channel = ? AND seq = 0`, channel)
		return err
	})
}

// Run deletes what is no longer retained, until ctx ends.
func (in *Inbox) Run(ctx context.Context) {
	ctx = guard.WithClass(ctx, guard.Batch)
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() {
		for rest(ctx, tidyEvery) {
			in.pages.forget()
		}
	})
	loops.Go(func() {
		for rest(ctx, tidyEvery) {
			now := time.Now()
			report(ctx, in.expire(ctx, "notice", "push_notices", "expires", now))
			report(ctx, in.expire(ctx, "key", "push_keys", "created", now.Add(-in.options.KeyLifetime)))
		}
	})
	between := min(max(in.options.ShortestAge/10, time.Second), time.Hour)
	for wait := time.Second; rest(ctx, wait); wait = between {
		in.sweep(ctx)
	}
}

func rest(ctx context.Context, d time.Duration) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		slog.Warn("push cannot prune its inbox, and will try again", "error", err)
	}
}

// expire deletes the rows of a table whose indexed time has passed, oldest first.
func (in *Inbox) expire(ctx context.Context, kind, table, column string, before time.Time) error {
	for {
		var last sql.NullInt64
		query := `SELECT MAX(t) FROM (SELECT ` + column + ` AS t FROM ` + table + ` WHERE ` + column + ` <= ? ORDER BY t LIMIT ?) AS oldest`
		if err := in.db.QueryRow(ctx, query, before.UnixMilli(), sweepRows).Scan(&last); err != nil || !last.Valid {
			return err
		}
		began := time.Now()
		var deleted int64
		err := in.db.Write(ctx, func(ctx context.Context, tx *store.Tx) (err error) {
			deleted, err = tx.Exec(ctx, `DELETE FROM `+table+` WHERE `+column+` <= ?`, last.Int64)
			return err
		})
		if err != nil {
			return err
		}
		in.pruned.WithLabelValues(kind).Add(float64(deleted))
		if !rest(ctx, restPerWrite*time.Since(began)) {
			return nil
		}
	}
}

// sweeper walks push_inbox in key order. An index by age would find old messages
// sooner, but would cost every append, and every delete a page of its own.
type sweeper struct {
	channel string // the last row seen
	seq     int64
	floor   uint64 // of that channel
	cutoff  int64
	done    bool
}

func (in *Inbox) sweep(ctx context.Context) {
	for s := (sweeper{}); !s.done; {
		began, next := time.Now(), s
		old, err := next.step(ctx, in)
		wait := restPerRead * time.Since(began)
		if err == nil && len(old) > 0 {
			began = time.Now()
			err = in.deleteOld(ctx, old)
			wait = restPerWrite * time.Since(began)
		}
		if err != nil {
			report(ctx, err)
			next, wait = s, retryAfter
		}
		if s = next; !rest(ctx, wait) {
			return
		}
	}
}

// step returns what is to go among the next rows.
func (s *sweeper) step(ctx context.Context, in *Inbox) (old []stretch, err error) {
	const query = `SELECT channel, seq, top, cleared, created FROM push_inbox
		WHERE channel >= ? AND (channel > ? OR seq > ?) ORDER BY channel, seq LIMIT ?`
	rows := 0
	var top, cleared, created int64
	err = store.Each(ctx, in.db, query, []any{s.channel, s.channel, s.seq, sweepRows}, func(row store.Row) error {
		if err := row.Scan(&s.channel, &s.seq, &top, &cleared, &created); err != nil {
			return err
		}
		rows++
		switch offset, last := uint64(s.seq), len(old)-1; {
		case offset == 0:
			s.floor, s.cutoff = uint64(cleared), 0
			if r := in.options.Retention(s.channel); r != nil {
				s.floor, s.cutoff = Head{uint64(top), uint64(cleared)}.floor(*r), r.cutoff()
			}
		case offset > s.floor && created >= s.cutoff:
		case last >= 0 && old[last].channel == s.channel && old[last].last == offset-1:
			old[last].last = offset
		default:
			old = append(old, stretch{s.channel, offset, offset})
		}
		return nil
	})
	s.done = rows < sweepRows
	return old, err
}

func (in *Inbox) deleteOld(ctx context.Context, old []stretch) error {
	return in.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		deleted, err := deleteMessages(ctx, tx, old)
		tx.AfterCommit(func() { in.pruned.WithLabelValues("message").Add(float64(deleted)) })
		return err
	})
}

func deleteMessages(ctx context.Context, tx *store.Tx, old []stretch) (deleted int64, err error) {
	for condition, args := range stretches(old) {
		n, err := tx.Exec(ctx, `DELETE FROM push_inbox WHERE `+condition, args...)
		if err != nil {
			return 0, err
		}
		deleted += n
	}
	return deleted, nil
}
