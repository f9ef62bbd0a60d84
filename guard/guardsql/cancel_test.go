package guardsql_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/testbed"
)

const short = 200 * time.Millisecond

// warm opens a connection, so that a short timeout is spent on the statement.
func warm(t *testing.T, db *sql.DB) {
	t.Helper()
	if err := db.PingContext(guard.WithTimeout(t.Context(), time.Minute)); err != nil {
		t.Fatal(err)
	}
}

func readAll(rows *sql.Rows, err error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
	}
	return rows.Err()
}

func TestTimeoutEndsTheStatementOnTheServer(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		calls := map[string]func(*sql.DB) error{
			"exec":         func(db *sql.DB) error { _, err := db.Exec(s.forever); return err },
			"query":        func(db *sql.DB) error { return readAll(db.Query(s.forever)) },
			"between rows": func(db *sql.DB) error { return readAll(db.Query(s.stallsLate)) },
			"transaction": func(db *sql.DB) error {
				return guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
					if _, err := tx.ExecContext(ctx, "SELECT 1"); err != nil {
						return err
					}
					_, err := tx.ExecContext(ctx, s.forever)
					return err
				})
			},
		}
		for name, call := range calls {
			t.Run(name, func(t *testing.T) {
				db, g := s.open(t, guard.Config{Timeout: short, MaxInFlight: 1})
				warm(t, db)
				err := call(db)
				// A stalled test process can make the time the program's own.
				if outcome := guard.OutcomeOf(err); outcome != guard.Timeout && (name == "exec" || name == "query" || outcome != guard.BudgetExhausted) {
					t.Errorf("outcome = %v (%v)", outcome, err)
				}
				s.wantAllBack(t, db, g)
				warm(t, db)
			})
		}
	})
}

func TestClosingRowsEarlyCannotOutliveTheDeadline(t *testing.T) {
	eachRemote(t, func(t *testing.T, s server) {
		db, g := s.open(t, guard.Config{Timeout: time.Second})
		warm(t, db)
		if err := db.QueryRow(s.stallsLate).Scan(new(string)); err == nil {
			t.Error("the rest of the rows cannot have been read")
		}
		s.wantAllBack(t, db, g)
	})
}

func TestCallerLeavingEndsTheStatementAndBlamesNobody(t *testing.T) {
	eachRemote(t, func(t *testing.T, s server) {
		db, g := s.open(t, guard.Config{})
		plain := s.plain(t)
		ctx, leave := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- readAll(db.QueryContext(ctx, s.forever)) }()
		testbed.Eventually(t, "the statement runs", func() bool { return number(t, plain, s.running) == 1 })
		leave()
		wantOutcome(t, <-result, guard.Canceled)
		s.wantAllBack(t, db, g)
		testbed.Eventually(t, "it is counted", func() bool { return guardsql.Stats(db).Ended == 1 })
	})
}

func TestSlowReaderIsNotTheDatabasesFault(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		db, g := s.open(t, guard.Config{Timeout: time.Second})
		warm(t, db)
		rows, err := db.Query(s.stallsLate)
		if err != nil {
			t.Fatal(err)
		}
		<-time.After(time.Second) // the slow reader itself
		wantOutcome(t, readAll(rows, nil), guard.BudgetExhausted)
		if n := g.Stats().Outcomes[guard.Timeout]; n != 0 {
			t.Errorf("%d timeouts", n)
		}
		s.wantAllBack(t, db, g)
	})
}

func TestSQLiteStopsWaitingForALock(t *testing.T) {
	s := sqliteServer(t)
	holder, err := s.withAccounts(t).Begin()
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Rollback() //nolint:errcheck // the test is over
	const write = "UPDATE accounts SET balance = ?"
	if _, err := holder.Exec(write, 0); err != nil {
		t.Fatal(err)
	}
	db, g := s.open(t, guard.Config{Timeout: short})
	start := time.Now()
	_, err = db.Exec(write, 1)
	wantOutcome(t, err, guard.Timeout)
	err = guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, write, 1)
		return err
	})
	if err == nil || time.Since(start) > 20*time.Second {
		t.Errorf("Tx = %v after %v", err, time.Since(start))
	}
	s.wantAllBack(t, db, g)
}
