package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/store"
)

// Limits of the group commit, in weight: one for a delivery, and one more for
// each weightBytes of its body.
const (
	weightBytes       = 4 << 10
	maxAcceptBatch    = 512
	maxAcceptsWaiting = 16384
)

// acceptLinger also gives attempts their turn on a single core. Without it, a
// flood of requests is accepted faster than it is sent.
const acceptLinger = 8 * time.Millisecond

const backlogRetryAfter = 5 * time.Second

// entry is a request on its way into SQL.
type entry struct {
	Request
	fingerprint int64

	id      id
	refusal error
}

func (e *entry) weight() int { return 1 + len(e.Body)/weightBytes }

func (e *entry) queue() queueKey { return queueKey{e.Source, e.Lane} }

// Enqueue returns the delivery's id once it is durable. A request that repeats
// an idempotency key gets the first one's id. It keeps request.Body.
func (s *Service) Enqueue(ctx context.Context, request Request) (string, error) {
	request.Lane = cmp.Or(request.Lane, Light)
	if err := s.check(&request); err != nil {
		return "", err
	}
	e := &entry{Request: request, fingerprint: request.fingerprint()}
	err := s.accepts.Do(ctx, e)
	if guard.OutcomeOf(err) == guard.Declined {
		// Another node stored the same key at the same moment. Now it can be seen.
		err = s.accepts.Do(ctx, e)
	}
	if err = cmp.Or(err, e.refusal); err != nil {
		s.metrics.refused.WithLabelValues(e.Source, guard.OutcomeOf(err).String()).Inc()
		return "", err
	}
	return e.id.String(), nil
}

// insert is one group commit.
func (s *Service) insert(ctx context.Context, tx *store.Tx, entries []*entry) error {
	var fresh []*entry
	for source, same := range groupBy(entries, func(e *entry) string { return e.Source }) {
		admitted, err := s.admit(ctx, tx, source, same)
		if err != nil {
			return err
		}
		fresh = append(fresh, admitted...)
	}
	changes := tally{}
	for key, same := range groupBy(fresh, (*entry).queue) {
		if err := s.insertInto(ctx, tx, key, same); err != nil {
			return err
		}
		for _, e := range same {
			changes.add(key, waiting, 1, kibOf(len(e.Body)))
		}
	}
	return s.saveTally(ctx, tx, changes)
}

// admit gives each of a source's entries an id or a refusal, and returns the new ones.
func (s *Service) admit(ctx context.Context, tx *store.Tx, source string, entries []*entry) (fresh []*entry, err error) {
	known, err := findKeys(ctx, tx, source, entries)
	if err != nil {
		return nil, err
	}
	backlog, err := backlogOf(ctx, tx, source)
	if err != nil {
		return nil, err
	}
	limits, now := s.config.limits(source), time.Now()
	for _, e := range entries {
		first, repeated := known[e.IdempotencyKey]
		e.id, e.refusal = first.id, nil
		switch {
		case repeated && first.fingerprint != e.fingerprint:
			e.refusal = admin.Conflict("this idempotency_key belongs to delivery %s, which has another path or body", first.id)
		case repeated:
		case backlog.waiting+backlog.parked >= int64(limits.MaxBacklog):
			e.refusal = backlogFull(fmt.Sprint(limits.MaxBacklog, " deliveries"))
		case backlog.kib<<10 >= int64(limits.MaxBacklogSize):
			e.refusal = backlogFull(limits.MaxBacklogSize.String())
		default:
			s.lastID = s.lastID.next(now)
			e.id = s.lastID
			fresh = append(fresh, e)
			backlog.waiting, backlog.kib = backlog.waiting+1, backlog.kib+kibOf(len(e.Body))
			if e.IdempotencyKey != "" {
				known[e.IdempotencyKey] = keyUse{e.id, e.fingerprint}
			}
		}
	}
	return fresh, nil
}

func backlogFull(limit string) error {
	full := guardhttp.NewProblem(guard.Overloaded, "the backlog of this source is at its limit of "+limit)
	full.RetryAfter = backlogRetryAfter
	return full
}

type keyUse struct {
	id          id
	fingerprint int64
}

func findKeys(ctx context.Context, tx *store.Tx, source string, entries []*entry) (map[string]keyUse, error) {
	var keys []string
	for _, e := range entries {
		if e.IdempotencyKey != "" {
			keys = append(keys, e.IdempotencyKey)
		}
	}
	known := map[string]keyUse{}
	query := `SELECT idempotency_key, id, fingerprint FROM ` + using(tx.Dialect, "outbox_key") +
		` WHERE source = ? AND idempotency_key IS NOT NULL AND idempotency_key IN `
	return known, inChunks(tx.Dialect, []any{source}, keys, func(list string, args []any) error {
		return store.Each(ctx, tx, query+list, args, func(row store.Row) error {
			var key string
			var use keyUse
			err := row.Scan(&key, &use.id, &use.fingerprint)
			known[key] = use
			return err
		})
	})
}

// insertInto stores new deliveries of one queue. Those that this node can send
// straight away are stored already claimed.
func (s *Service) insertInto(ctx context.Context, tx *store.Tx, key queueKey, entries []*entry) error {
	now := time.Now()
	lease, room := s.newLease(), s.dispatcher.roomForNew(key)
	var jobs []*job
	for _, e := range entries {
		if !room.take(len(e.Body)) {
			break
		}
		jobs = append(jobs, &job{queueKey: key, id: e.id, path: e.Path, key: e.IdempotencyKey, body: e.Body, due: now.UnixMilli(), lease: lease})
	}
	tx.AfterCommit(func() {
		s.metrics.accepted.WithLabelValues(key.source, key.lane).Add(float64(len(entries)))
		s.dispatcher.add(key, jobs, len(jobs) < len(entries))
	})
	const head = `INSERT INTO outbox_deliveries (id, source, lane, due, claim, idempotency_key, fingerprint, path, body)`
	return tx.InsertRows(ctx, head, "", len(entries), func(i int, args []any) []any {
		e, due, claim := entries[i], now, int64(0)
		if i < len(jobs) {
			due, claim = lease.end, lease.claim
		}
		idempotencyKey := sql.NullString{String: e.IdempotencyKey, Valid: e.IdempotencyKey != ""}
		return append(args, int64(e.id), e.Source, e.Lane, due.UnixMilli(), claim, idempotencyKey, e.fingerprint, e.Path, e.Body)
	})
}

func groupBy[T any, K comparable](items []T, keyOf func(T) K) map[K][]T {
	groups := map[K][]T{}
	for _, item := range items {
		key := keyOf(item)
		groups[key] = append(groups[key], item)
	}
	return groups
}
