package outbox

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/store"
)

// result is what became of a claimed delivery.
type result struct {
	queueKey
	id    id
	claim int64
	state state
	freed int64     // KiB, if it was delivered
	due   int64     // if it is still waiting
	at    time.Time // zero if no attempt was made
	answer
}

func givenBack(j *job) result {
	return result{queueKey: j.queueKey, id: j.id, claim: j.lease.claim, due: j.due}
}

// resultKind is what results share that can be written by one statement.
type resultKind struct {
	queueKey
	state     state
	freed     int64
	attempted bool
	outcome   guard.Outcome
	status    int
}

func (r result) kind() resultKind {
	return resultKind{r.queueKey, r.state, r.freed, !r.at.IsZero(), r.outcome, r.status}
}

// record changes nothing when it is repeated after a commit that was in doubt.
func (s *Service) record(ctx context.Context, tx *store.Tx, results []result) error {
	changes := tally{}
	for kind, same := range groupBy(results, result.kind) {
		write := recordUndelivered
		if kind.state == delivered {
			write = recordDelivered
		}
		n, err := write(ctx, tx, kind, same)
		if err != nil {
			return err
		}
		changes.move(kind.queueKey, waiting, kind.state, n, kind.freed)
	}
	return s.saveTally(ctx, tx, changes)
}

const setAttempt = `attempts = attempts + 1, last_at = ?, last_outcome = ?, last_status = ?`

// recordDelivered stands whoever holds the claim by now.
func recordDelivered(ctx context.Context, tx *store.Tx, kind resultKind, results []result) (int64, error) {
	ids := make([]id, len(results))
	for i, r := range results {
		ids[i] = r.id
	}
	statement := update(tx.Dialect) + ` SET state = ?, due = NULL, claim = 0, body = NULL, last_answer = NULL, ` + setAttempt + ` WHERE state = ? AND id IN`
	return execByID(ctx, tx, statement, ids, delivered, results[0].at.UnixMilli(), kind.outcome.String(), kind.status, waiting)
}

// recordUndelivered touches only rows that still carry the result's claim.
func recordUndelivered(ctx context.Context, tx *store.Tx, kind resultKind, results []result) (matched int64, err error) {
	size := 1
	if tx.Dialect == store.MySQL {
		size = 100 // a round trip for each would fall behind a failing target
	}
	for chunk := range slices.Chunk(results, size) {
		args := []any{kind.state}
		eachOwn := func(value func(result) any) string {
			for _, r := range chunk {
				args = append(args, r.id, value(r))
			}
			return `CASE id` + strings.Repeat(` WHEN ? THEN ?`, len(chunk)) + ` END`
		}
		statement := update(tx.Dialect) + ` SET state = ?, claim = 0, due = ` +
			eachOwn(func(r result) any { return sql.NullInt64{Int64: r.due, Valid: kind.state == waiting} })
		if kind.attempted {
			args = append(args, chunk[0].at.UnixMilli(), kind.outcome.String(), kind.status)
			statement += `, ` + setAttempt + `, last_answer = ` + eachOwn(func(r result) any { return r.text })
		}
		statement += ` WHERE claim = ` + eachOwn(func(r result) any { return r.claim }) + ` AND id IN (` + store.Placeholders(len(chunk)) + `)`
		for _, r := range chunk {
			args = append(args, r.id)
		}
		n, err := tx.Exec(ctx, statement, args...)
		if err != nil {
			return 0, err
		}
		matched += n
	}
	return matched, nil
}
