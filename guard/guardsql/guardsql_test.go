package guardsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

func TestAnswersAreDeclinedAndNeverOpenTheBreaker(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		s.withAccounts(t)
		db, g := s.open(t, guard.Config{})
		insert := s.sql("INSERT INTO accounts VALUES (?, ?)")
		for range 30 {
			_, err := db.Exec(insert, 1, 5)
			guardtest.WantOutcome(t, err, guard.Declined)
			if !guardsql.IsDuplicate(err) || !guardsql.IsConstraint(err) {
				t.Fatalf("%v is not a duplicate", err)
			}
			for _, balance := range []any{-1, nil} {
				_, err = db.Exec(insert, 3, balance)
				guardtest.WantOutcome(t, err, guard.Declined)
				if guardsql.IsDuplicate(err) || !guardsql.IsConstraint(err) {
					t.Fatalf("%v is not just a constraint", err)
				}
			}
			_, err = db.Exec("SELECT * FROM missing")
			guardtest.WantOutcome(t, err, guard.Declined)

			err = db.QueryRow(s.sql("SELECT id FROM accounts WHERE id = ?"), 9).Scan(new(int))
			if err != sql.ErrNoRows { //nolint:errorlint // programs compare it
				t.Fatalf("no rows = %v", err)
			}
			guardtest.WantOutcome(t, guardsql.Classify(err), guard.Declined)

			_, err = db.Exec(insert, 3)
			guardtest.WantOutcome(t, err, guard.Invalid)
			_, err = db.Exec(insert, 3, struct{ a, b int }{})
			guardtest.WantOutcome(t, err, guard.Invalid)
		}
		if stats := g.Stats(); stats.BreakerChanges != 0 || guardsql.Stats(db).Opened != 1 {
			t.Errorf("breaker changes = %d, pool = %+v", stats.BreakerChanges, guardsql.Stats(db))
		}
		s.wantAllBack(t, db, g)
	})
}

func TestBadDataIsToldFromAConstraint(t *testing.T) {
	eachRemote(t, func(t *testing.T, s server) {
		s.withAccounts(t)
		db, _ := s.open(t, guard.Config{})
		_, err := db.Exec(s.sql("INSERT INTO accounts VALUES (3, ?)"), "many")
		if !guardsql.IsBadData(err) || guardsql.IsConstraint(err) {
			t.Errorf("%v is not just bad data", err)
		}
	})
}

func TestRowsKeepSlotAndDeadlineUntilClose(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		s.withAccounts(t)
		db, g := s.open(t, guard.Config{MaxInFlight: 1, MaxWait: -1})
		rows, err := db.Query("SELECT id FROM accounts ORDER BY id")
		if err != nil {
			t.Fatal(err)
		}
		guardtest.WantOutcome(t, db.Ping(), guard.DependencyBusy)
		if types, err := rows.ColumnTypes(); err != nil || types[0].DatabaseTypeName()[:3] != "INT" {
			t.Errorf("column types = %v, %v", types, err)
		}
		var id int
		if !rows.Next() || rows.Scan(&id) != nil || id != 1 {
			t.Errorf("first row = %d, %v", id, rows.Err())
		}
		if err := errors.Join(rows.Close(), db.Ping()); err != nil {
			t.Error(err)
		}
		if stats := guardsql.Stats(db); stats.Opened != 1 || stats.Waits != 0 {
			t.Errorf("pool = %+v", stats)
		}
		s.wantAllBack(t, db, g)
	})
}

func TestPreparedStatementsStayPrepared(t *testing.T) {
	s := mysqlServer(t)
	s.withAccounts(t)
	db, _ := s.open(t, guard.Config{MaxInFlight: 1})
	counter := func(name string) int {
		return number(t, db, "SELECT VARIABLE_VALUE FROM information_schema.SESSION_STATUS WHERE VARIABLE_NAME = '"+name+"'")
	}
	stmt, err := db.Prepare("UPDATE accounts SET balance = balance + ? WHERE id = 1")
	if err != nil {
		t.Fatal(err)
	}
	for range 10 {
		_, err := stmt.Exec(1)
		err = errors.Join(err, guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.StmtContext(ctx, stmt).ExecContext(ctx, 1)
			return err
		}))
		if err != nil {
			t.Fatal(err)
		}
	}
	if prepares, closes := counter("COM_STMT_PREPARE"), counter("COM_STMT_CLOSE"); prepares != 1 || closes != 0 {
		t.Errorf("%d prepares and %d closes, want 1 and 0", prepares, closes)
	}
	_ = stmt.Close()
	if closes, balance := counter("COM_STMT_CLOSE"), number(t, db, "SELECT balance FROM accounts WHERE id = 1"); closes != 1 || balance != 120 {
		t.Errorf("%d closes and a balance of %d, want 1 and 120", closes, balance)
	}
}

func TestPrepareReportsBadSQL(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		db, g := s.open(t, guard.Config{})
		_, err := db.Prepare("SELECT FROM WHERE")
		guardtest.WantOutcome(t, err, guard.Declined)
		s.wantAllBack(t, db, g)
	})
}

func TestSQLiteRunsAStatementWhoseRowsAreOpen(t *testing.T) {
	s := sqliteServer(t)
	s.withAccounts(t)
	db, _ := s.open(t, guard.Config{})
	const query = "SELECT id FROM accounts WHERE id >= ? ORDER BY id"
	var ids []int
	err := guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
		rows, err := tx.QueryContext(ctx, query, 1)
		if err != nil {
			return err
		}
		for rows.Next() {
			var outer, inner int
			if err := errors.Join(rows.Scan(&outer), tx.QueryRowContext(ctx, query, 2).Scan(&inner)); err != nil {
				return err
			}
			ids = append(ids, outer*10+inner)
		}
		return rows.Err()
	})
	if err != nil || len(ids) != 2 || ids[0] != 12 || ids[1] != 22 {
		t.Errorf("ids = %v, %v", ids, err)
	}
}

func TestConnKeepsItsSessionAndTimesEachStatement(t *testing.T) {
	eachServer(t, timed(func(t testing.TB, s server, slow time.Duration) {
		db, g := s.open(t, guard.Config{MaxInFlight: 2})
		conn, err := db.Conn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		first, cancel := context.WithCancel(t.Context())
		_, err = conn.ExecContext(first, "CREATE TEMPORARY TABLE mine (n INT)")
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := db.Exec("SELECT n FROM mine"); err == nil {
			t.Error("another caller got the session")
		}
		tx, err := conn.BeginTx(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		_, err = tx.Exec("INSERT INTO mine VALUES (7)")
		var n int
		if err := errors.Join(err, tx.Commit(), conn.QueryRowContext(t.Context(), "SELECT n FROM mine").Scan(&n)); err != nil || n != 7 {
			t.Fatalf("n = %d, %v", n, err)
		}
		err = guardsql.Raw(t.Context(), conn, func(ctx context.Context, raw driver.Conn) error { return raw.(driver.Pinger).Ping(ctx) })
		guardtest.WantOutcome(t, err, guard.OK)

		_, err = conn.ExecContext(guard.WithTimeout(t.Context(), slow*100*time.Millisecond), s.forever)
		guardtest.WantOutcome(t, err, guard.Timeout)
		_ = conn.Close()
		s.wantAllBack(t, db, g)
	}))
}

func TestIdleConnectionsExpire(t *testing.T) {
	db, _ := postgresServer(t).open(t, guard.Config{}, guardsql.WithMaxIdleTime(20*time.Millisecond))
	if err := db.Ping(); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "the connection closes", func() bool { return guardsql.Stats(db).Open == 0 })
}

func TestPoolSize(t *testing.T) {
	for _, c := range []struct {
		total          int
		heldBack       float64
		replicas, want int
	}{{2000, 0.2, 25, 64}, {100, 0.9, 1, 10}, {151, 0, 4, 37}, {10, 0.2, 25, 0}, {100, 1.5, 1, 0}, {100, 0.2, 0, 0}} {
		if got := guardsql.PoolSize(c.total, c.heldBack, c.replicas); got != c.want {
			t.Errorf("PoolSize(%d, %v, %d) = %d, want %d", c.total, c.heldBack, c.replicas, got, c.want)
		}
	}
}
