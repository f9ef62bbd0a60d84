package guardsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

// behindProxy returns s as reached through a network that can be made faulty.
func (s server) behindProxy(t testing.TB) (server, *testbed.Proxy) {
	proxy := testbed.StartProxy(t, s.Addr)
	s.Database = s.Via(proxy.Addr)
	return s, proxy
}

func TestNobodyQueuesTwice(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		db, _ := s.open(t, guard.Config{MaxInFlight: 3, MaxWait: 10 * time.Minute})
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				for range 20 {
					if err := db.QueryRow("SELECT 1").Scan(new(int)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		callers.Wait()
		if stats := guardsql.Stats(db); stats.Opened > 3 || stats.Uses != 400 || stats.Waits != 0 || db.Stats().WaitCount != 0 {
			t.Errorf("pool = %+v, database/sql waits = %d", stats, db.Stats().WaitCount)
		}
	})
}

func TestWaitForAConnectionSpendsTheBudget(t *testing.T) {
	eachRemote(t, timed(func(t testing.TB, direct server, _ time.Duration) {
		s, proxy := direct.behindProxy(t)
		db, _ := s.open(t, guard.Config{MaxInFlight: 1, Timeout: 100 * time.Millisecond})
		warm(t, db)
		warm(t, db) // pgx pings a connection at its first reuse
		proxy.BlackHole()
		// The first statement cannot be ended on the server, so it keeps its place.
		for range 2 {
			start := time.Now()
			_, err := db.Exec("SELECT 1")
			if guardtest.WantOutcome(t, err, guard.Timeout); time.Since(start) > 1500*time.Millisecond {
				t.Errorf("it took %v", time.Since(start))
			}
		}
		if stats := guardsql.Stats(db); stats.Waits != 1 || stats.Waited <= 0 {
			t.Errorf("pool = %+v", stats)
		}
		testbed.Within(t, 10*time.Second, "the statement is given up", func() bool { return guardsql.Stats(db).Abandoned == 1 })
		proxy.Heal()
		warm(t, db)
	}))
}

func TestCommitCannotOutliveTheDeadline(t *testing.T) {
	eachRemote(t, timed(func(t testing.TB, direct server, slow time.Duration) {
		s, proxy := direct.behindProxy(t)
		db, _ := s.open(t, guard.Config{Timeout: slow * 2 * short})
		warm(t, db)
		err := guardsql.Tx(t.Context(), db, nil, func(context.Context, *sql.Tx) error {
			proxy.BlackHole()
			return nil
		})
		if outcome := guard.OutcomeOf(err); outcome != guard.Timeout && outcome != guard.BudgetExhausted {
			t.Errorf("Tx = %v", err)
		}
		proxy.Refuse()
	}))
}

func TestOutageAndRecovery(t *testing.T) {
	eachRemote(t, func(t *testing.T, direct server) {
		s, proxy := direct.behindProxy(t)
		db, g := s.open(t, guard.Config{})
		warm(t, db)
		proxy.Refuse()
		_, _ = db.Exec("SELECT 1") // it may meet the kept connection
		before := g.Stats().Outcomes[guard.ConnectFailed]
		_, err := db.Exec("SELECT 1")
		guardtest.WantOutcome(t, err, guard.ConnectFailed)
		if attempts := g.Stats().Outcomes[guard.ConnectFailed] - before; attempts != 1 {
			t.Errorf("%d attempts for one unmarked call", attempts)
		}

		proxy.Heal()
		warm(t, db)
		proxy.Refuse()
		proxy.Heal()
		_, err = db.ExecContext(guard.Idempotent(t.Context()), "SELECT 1")
		guardtest.WantOutcome(t, err, guard.OK)
	})
}

// tracedConnector hides the driver's type, as tracing wrappers do, and dials a
// second server once redirected is set, as after a failover.
type tracedConnector struct {
	first, second driver.Connector
	redirected    atomic.Bool
}

func (c *tracedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	if c.redirected.Load() {
		return c.second.Connect(ctx)
	}
	return c.first.Connect(ctx)
}

func (c *tracedConnector) Driver() driver.Driver { return nil }

func TestKillFindsMySQLInAWrapperAndSparesOtherServers(t *testing.T) {
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		s, other := mysqlServer(t), testbed.StartMySQL(t).Database(t)
		var traced tracedConnector
		traced.first, _ = mysql.MySQLDriver{}.OpenConnector(s.DSN)
		traced.second, _ = mysql.MySQLDriver{}.OpenConnector(other.DSN)
		g := guardtest.New(t, guard.Config{Timeout: slow * short, MaxInFlight: 1})
		db := guardsql.OpenDB(g, &traced)
		defer db.Close()

		warm(t, db)
		_, err := db.Exec(s.forever)
		guardtest.WantOutcome(t, err, guard.Timeout)
		s.wantAllBack(t, db, g)

		warm(t, db)
		traced.redirected.Store(true)
		_, err = db.Exec("SELECT SLEEP(600)")
		guardtest.WantOutcome(t, err, guard.Timeout)
		testbed.Within(t, 10*time.Second, "the statement is given up", func() bool { return guardsql.Stats(db).Abandoned == 1 })
		if kills := number(t, other.Open(t), "SELECT VARIABLE_VALUE FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME = 'COM_KILL'"); kills != 0 {
			t.Errorf("%d kills were sent to the wrong server", kills)
		}
	})
}
