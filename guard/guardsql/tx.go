package guardsql

import (
	"context"
	"database/sql"
	"errors"

	"github.com/weirproject/weir/guard"
)

// Tx runs fn in a transaction, and commits if fn returns nil. The whole
// transaction is one guarded call, under the guard's timeout; for a long one,
// use [guard.WithTimeout]. options may be nil.
//
// After a deadlock ([IsDeadlock]) fn runs again, within the guard's retry
// settings, so it must change nothing but the database. If none is left the
// outcome is DependencyBusy. Other guards refuse calls made with fn's context,
// since they would hold the transaction's locks. An error of fn's own is
// returned as it is, and is not held against the database.
func Tx(ctx context.Context, db *sql.DB, options *sql.TxOptions, fn func(context.Context, *sql.Tx) error) error {
	p, ok := db.Driver().(*pool)
	if !ok {
		return invalid(errors.New("guardsql: Tx needs a pool from guardsql.OpenDB"))
	}
	var last error
	permit, err := p.guard.Hold(ctx, func(permit *guard.Permit) error {
		last = transact(permit, db, p, options, fn)
		marked, ok := errors.AsType[*guard.Error](last)
		switch {
		case IsDeadlock(last):
			return guard.Retryable(guard.Decline(last))
		case ok && marked.Dependency == p.guard.Name():
			return last
		}
		return guard.Decline(last)
	})
	switch {
	case err == nil:
		return permit.Release(nil)
	case last == nil || guard.OutcomeOf(err) == guard.Canceled && guard.OutcomeOf(last) != guard.Canceled:
		return err
	}
	return last
}

// permitKey marks the context of a BeginTx that has its permit already.
type permitKey struct{}

func transact(permit *guard.Permit, db *sql.DB, p *pool, options *sql.TxOptions, fn func(context.Context, *sql.Tx) error) error {
	ctx := guard.InTransaction(permit.Context(), p.guard)
	tx, err := db.BeginTx(context.WithValue(ctx, permitKey{}, permit), options)
	if err != nil {
		return permit.Explain(err)
	}
	defer tx.Rollback() //nolint:errcheck // fn's error matters more, and a commit makes it moot
	if err = fn(ctx, tx); err == nil {
		err = tx.Commit()
	}
	// When time runs out, database/sql answers in its own words.
	if end := ctx.Err(); end != nil && (errors.Is(err, sql.ErrTxDone) || errors.Is(err, end)) {
		if _, marked := errors.AsType[*guard.Error](err); !marked {
			return permit.Explain(end)
		}
	}
	return err
}

// ErrConflict is the cause when a conditional update changed no row.
var ErrConflict = errors.New("no row met the condition")

// Execer is a [*sql.DB], [*sql.Conn] or [*sql.Tx].
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Update runs a conditional statement, such as one that checks a version, and
// returns the number of rows it changed. With none it returns [ErrConflict], as
// Declined.
//
// MySQL does not count a row that already had the new values, unless the DSN
// sets clientFoundRows=true. Raising a version column avoids the question.
func Update(ctx context.Context, db Execer, query string, args ...any) (int64, error) {
	result, err := db.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	changed, err := result.RowsAffected()
	if err == nil && changed == 0 {
		err = guard.Decline(ErrConflict)
	}
	return changed, err
}
