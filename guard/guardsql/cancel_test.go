package guardsql_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

const short = 200 * time.Millisecond

// warm opens a connection, so that a short timeout is spent on the statement.
func warm(t testing.TB, db *sql.DB) {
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
	eachServer(t, timed(func(t testing.TB, s server, slow time.Duration) {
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
			db, g := s.open(t, guard.Config{Timeout: slow * short, MaxInFlight: 1})
			warm(t, db)
			err := call(db)
			// A stalled test process can make the time the program's own.
			if outcome := guard.OutcomeOf(err); outcome != guard.Timeout && (name == "exec" || name == "query" || outcome != guard.BudgetExhausted) {
				t.Errorf("%s: outcome = %v (%v)", name, outcome, err)
			}
			s.wantAllBack(t, db, g)
			warm(t, db)
		}
	}))
}

func TestClosingRowsEarlyCannotOutliveTheDeadline(t *testing.T) {
	eachRemote(t, timed(func(t testing.TB, s server, slow time.Duration) {
		db, g := s.open(t, guard.Config{Timeout: slow * 2 * short})
		warm(t, db)
		if err := db.QueryRow(s.stallsLate).Scan(new(string)); err == nil {
			t.Error("the rest of the rows cannot have been read")
		}
		s.wantAllBack(t, db, g)
	}))
}

func TestCallerLeavingEndsTheStatementAndBlamesNobody(t *testing.T) {
	eachRemote(t, timed(func(t testing.TB, s server, slow time.Duration) {
		db, g := s.open(t, guard.Config{})
		plain := s.plain(t)
		ctx, leave := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- readAll(db.QueryContext(ctx, s.forever)) }()
		testbed.Eventually(t, "the statement runs", func() bool { return number(t, plain, s.running) == 1 })
		leave()
		guardtest.WantOutcome(t, <-result, guard.Canceled)
		s.wantAllBack(t, db, g)
		testbed.Within(t, slow*5*time.Second, "it is counted", func() bool { return guardsql.Stats(db).Ended == 1 })
	}))
}

func TestRowsWithoutAWatcherStillEndWithTheirCaller(t *testing.T) {
	eachServer(t, timed(func(t testing.TB, s server, _ time.Duration) {
		db, g := s.open(t, guard.Config{})
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		rows, err := db.QueryContext(guardsql.WillClose(ctx), s.stallsLate)
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(short, leave)
		guardtest.WantOutcome(t, readAll(rows, nil), guard.Canceled)
		s.wantAllBack(t, db, g)
	}))
}

func TestSlowReaderIsNotTheDatabasesFault(t *testing.T) {
	eachServer(t, timed(func(t testing.TB, s server, slow time.Duration) {
		db, g := s.open(t, guard.Config{Timeout: slow * 2 * short})
		warm(t, db)
		rows, err := db.Query(s.stallsLate)
		if err != nil {
			t.Fatal(err)
		}
		<-time.After(slow * 2 * short) // the slow reader itself
		guardtest.WantOutcome(t, readAll(rows, nil), guard.BudgetExhausted)
		if n := g.Stats().Outcomes[guard.Timeout]; n != 0 {
			t.Errorf("%d timeouts", n)
		}
		s.wantAllBack(t, db, g)
	}))
}

func TestSQLiteStopsWaitingForALock(t *testing.T) {
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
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
		db, g := s.open(t, guard.Config{Timeout: slow * short})
		start := time.Now()
		_, err = db.Exec(write, 1)
		guardtest.WantOutcome(t, err, guard.Timeout)
		err = guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, write, 1)
			return err
		})
		if err == nil || time.Since(start) > 20*time.Second {
			t.Errorf("Tx = %v after %v", err, time.Since(start))
		}
		s.wantAllBack(t, db, g)
	})
}
