package guardsql_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	pay     = "UPDATE accounts SET balance = balance + ? WHERE id = ?"
	balance = "SELECT balance FROM accounts WHERE id = 1"
)

// crossTransfers runs two transfers that deadlock on their first tries.
func crossTransfers(t *testing.T, s server, db *sql.DB) (runs int32, errs [2]error) {
	var count atomic.Int32
	var locked, transfers sync.WaitGroup
	locked.Add(2)
	for i, amount := range []int{10, 1} {
		meet := sync.OnceFunc(func() { locked.Done(); locked.Wait() })
		transfers.Go(func() {
			errs[i] = guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
				count.Add(1)
				_, err := tx.ExecContext(ctx, s.sql(pay), -amount, 1+i)
				if meet(); err == nil {
					_, err = tx.ExecContext(ctx, s.sql(pay), amount, 2-i)
				}
				return err
			})
		})
	}
	transfers.Wait()
	return count.Load(), errs
}

func TestTxRetriesADeadlock(t *testing.T) {
	eachRemote(t, func(t *testing.T, s server) {
		plain := s.withAccounts(t)
		db, g := s.open(t, guard.Config{})
		runs, errs := crossTransfers(t, s, db)
		if got := number(t, plain, balance); runs < 3 || errors.Join(errs[:]...) != nil || got != 91 {
			t.Errorf("%d runs, %v, balance %d", runs, errs, got)
		}
		if opened := guardsql.Stats(db).Opened; opened != 2 {
			t.Errorf("%d connections opened", opened)
		}
		s.wantAllBack(t, db, g)
	})
}

func TestDeadlockWithNoRetryLeftIsBusy(t *testing.T) {
	s := mysqlServer(t)
	s.withAccounts(t)
	db, _ := s.open(t, guard.Config{Retry: guard.RetryConfig{Attempts: 1}})
	_, errs := crossTransfers(t, s, db)
	err := errors.Join(errs[:]...)
	guardtest.WantOutcome(t, err, guard.DependencyBusy)
	if !guardsql.IsDeadlock(err) {
		t.Errorf("%v is not a deadlock", err)
	}
}

func TestTxRetriesSQLitesStaleSnapshot(t *testing.T) {
	s := sqliteServer(t)
	plain := s.withAccounts(t)
	db, _ := s.open(t, guard.Config{})
	interfere := sync.OnceFunc(func() { _, _ = plain.Exec(pay, 5, 1) })
	err := guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
		seen := number(t, tx, balance)
		interfere()
		_, err := tx.ExecContext(ctx, "UPDATE accounts SET balance = ? WHERE id = 1", seen*2)
		return err
	})
	if got := number(t, plain, balance); err != nil || got != 210 {
		t.Errorf("balance = %d, %v", got, err)
	}
}

func TestTxRollsBackWhenFnFailsOrPanics(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		plain := s.withAccounts(t)
		db, g := s.open(t, guard.Config{MaxInFlight: 1})
		remote, _ := guard.New(guard.Config{Name: "mail"})
		errOwn := errors.New("over the limit")
		try := func(then func(context.Context) error) error {
			return guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
				if _, err := tx.ExecContext(ctx, s.sql(pay), 1, 1); err != nil {
					return err
				}
				return then(ctx)
			})
		}

		if err := try(func(context.Context) error { return errOwn }); err != errOwn { //nolint:errorlint // it must be unchanged
			t.Errorf("fn's error became %v", err)
		}
		err := try(func(ctx context.Context) error {
			return remote.Do(ctx, func(context.Context) error { t.Error("the remote call ran"); return nil })
		})
		if !errors.Is(err, guard.ErrInTransaction) {
			t.Errorf("a remote call gave %v", err)
		}
		func() {
			defer func() { _ = recover() }()
			_ = try(func(context.Context) error { panic("bug") })
		}()

		s.wantAllBack(t, db, g)
		if got, failed := number(t, plain, balance), g.Stats().Outcomes[guard.DependencyFailed]; got != 100 || failed != 0 {
			t.Errorf("balance = %d, with %d failures counted", got, failed)
		}
	})
}

func TestTransactionLeftOpenLosesItsLocksAndSlotAtTheDeadline(t *testing.T) {
	eachServer(t, timed(func(t testing.TB, s server, slow time.Duration) {
		plain := s.withAccounts(t)
		db, g := s.open(t, guard.Config{Timeout: slow * 2 * short})
		warm(t, db)
		tx, err := db.Begin()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := tx.Exec(s.sql(pay), 1, 1); err != nil {
			t.Fatal(err)
		}
		if _, err := plain.Exec(s.sql(pay), 10, 1); err != nil { // waits for the lock
			t.Fatal(err)
		}
		testbed.Eventually(t, "the slot comes back", func() bool { return g.Stats().InFlight == 0 })

		_, err = tx.Exec(s.sql(pay), 1, 1)
		guardtest.WantOutcome(t, err, guard.BudgetExhausted)
		guardtest.WantOutcome(t, tx.Commit(), guard.BudgetExhausted)
		if got := number(t, plain, balance); got != 110 {
			t.Errorf("balance = %d", got)
		}
		s.wantAllBack(t, db, g)
	}))
}

func TestStatementsOwnDeadlineEndsItsTransaction(t *testing.T) {
	eachServer(t, timed(func(t testing.TB, s server, slow time.Duration) {
		plain := s.withAccounts(t)
		db, g := s.open(t, guard.Config{})
		err := guardsql.Tx(t.Context(), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, s.sql(pay), 1, 1); err != nil {
				return err
			}
			brief, cancel := context.WithTimeout(ctx, slow*50*time.Millisecond)
			defer cancel()
			_ = readAll(tx.QueryContext(brief, s.stallsLate))
			return nil // the commit must not pretend that all went well
		})
		guardtest.WantOutcome(t, err, guard.BudgetExhausted)
		s.wantAllBack(t, db, g)
		if got := number(t, plain, balance); got != 100 {
			t.Errorf("balance = %d", got)
		}
	}))
}

func TestUpdateReportsAConflict(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		s.withAccounts(t)
		db, _ := s.open(t, guard.Config{})
		update := s.sql("UPDATE accounts SET balance = 0 WHERE id = 1 AND balance = ?")
		if changed, err := guardsql.Update(t.Context(), db, update, 100); changed != 1 || err != nil {
			t.Errorf("first update = %d, %v", changed, err)
		}
		_, err := guardsql.Update(t.Context(), db, update, 100)
		guardtest.WantOutcome(t, err, guard.Declined)
		if !errors.Is(err, guardsql.ErrConflict) {
			t.Errorf("second update = %v", err)
		}
	})
}

// Transfers race deadlines of every length. Money is conserved, and all that was
// acknowledged was committed.
func TestRacingDeadlinesLoseNothing(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		plain := s.withAccounts(t)
		_, _ = plain.Exec("UPDATE accounts SET balance = 100000")
		db, g := s.open(t, guard.Config{MaxInFlight: 3, MinBudget: time.Nanosecond, AnswerReserve: -1, Breaker: guard.BreakerConfig{Disabled: true}})
		stmt, err := db.Prepare(s.sql(pay))
		if err != nil {
			t.Fatal(err)
		}
		transfer := func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.StmtContext(ctx, stmt).ExecContext(ctx, -1, 1)
			if err == nil {
				err = readAll(tx.QueryContext(ctx, "SELECT id FROM accounts"))
			}
			if err == nil {
				_, err = tx.ExecContext(ctx, s.sql(pay), 1, 2)
			}
			return err
		}
		var acknowledged atomic.Int32
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() {
				for budget := 20 * time.Microsecond; budget < time.Second || acknowledged.Load() == 0 && budget < time.Minute; budget += budget / 4 {
					ctx, cancel := context.WithTimeout(t.Context(), budget)
					err := guardsql.Tx(ctx, db, nil, transfer)
					cancel()
					switch guard.OutcomeOf(err) {
					case guard.OK:
						acknowledged.Add(1)
					case guard.BudgetExhausted, guard.Timeout, guard.DependencyBusy:
					default:
						t.Errorf("with %v: %v", budget, err)
					}
				}
			})
		}
		callers.Wait()
		s.wantAllBack(t, db, g)
		total, moved := number(t, db, "SELECT SUM(balance) FROM accounts"), 100000-number(t, db, balance)
		if total != 200000 || moved < int(acknowledged.Load()) || moved == 0 {
			t.Errorf("total %d, moved %d, acknowledged %d", total, moved, acknowledged.Load())
		}
	})
}
