package guardsql_test

import (
	"database/sql"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/guard/guardsql/guardsqlite"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

// server is one database of one kind, with the SQL that differs between kinds.
type server struct {
	testbed.Database
	driver string

	forever    string // never gives a row
	stallsLate string // gives rows, then stalls
	running    string // counts the statements marked "stall" that the server is running
}

func mysqlServer(t testing.TB) server {
	return server{
		Database: testbed.MySQLDatabase(t), driver: "mysql",
		// Unlike SLEEP, a loop never looks whether its client is still there.
		forever:    "SELECT /* stall */ BENCHMARK(1000000000000, MD5('x'))",
		stallsLate: "SELECT /* stall */ IF(seq < 50, REPEAT('x', 20000), SLEEP(600)) FROM seq_1_to_99",
		running:    "SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE 'SELECT /* stall%'",
	}
}

func postgresServer(t testing.TB) server {
	return server{
		Database: testbed.PostgresDatabase(t), driver: "pgx",
		forever:    "SELECT /* stall */ pg_sleep(600)",
		stallsLate: "SELECT /* stall */ CASE WHEN n < 50 THEN repeat('x', 20000) ELSE pg_sleep(600)::text END FROM generate_series(1, 99) n",
		running:    "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND query LIKE 'SELECT /* stall%'",
	}
}

func sqliteServer(t testing.TB) server {
	const counting = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) "
	dsn := "file:" + filepath.Join(t.TempDir(), "test.db") + "?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=foreign_keys(1)"
	return server{
		Database: testbed.Database{DSN: dsn}, driver: "sqlite",
		forever:    counting + "SELECT COUNT(*) FROM c",
		stallsLate: counting + "SELECT n FROM c WHERE n < 50",
	}
}

// eachRemote runs a test on MariaDB and PostgreSQL, side by side.
func eachRemote(t *testing.T, test func(*testing.T, server)) {
	t.Run("mysql", func(t *testing.T) { t.Parallel(); test(t, mysqlServer(t)) })
	t.Run("postgres", func(t *testing.T) { t.Parallel(); test(t, postgresServer(t)) })
}

func eachServer(t *testing.T, test func(*testing.T, server)) {
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); test(t, sqliteServer(t)) })
	eachRemote(t, test)
}

// timed is [guardtest.Timed] with a new database of the same kind for each try.
func timed(test func(t testing.TB, s server, slow time.Duration)) func(*testing.T, server) {
	return func(t *testing.T, s server) {
		fresh := map[string]func(testing.TB) server{"mysql": mysqlServer, "pgx": postgresServer, "sqlite": sqliteServer}[s.driver]
		guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
			if slow > 1 {
				s = fresh(t)
			}
			test(t, s, slow)
		})
	}
}

// open returns a guarded pool. Its timeout is generous unless config sets one.
func (s server) open(t testing.TB, config guard.Config, options ...guardsql.Option) (*sql.DB, *guard.Guard) {
	t.Helper()
	config.Name = "db"
	g := guardtest.New(t, config)
	var db *sql.DB
	var err error
	if s.driver == "sqlite" {
		db, err = guardsqlite.Open(g, s.DSN, options...)
	} else {
		db, err = guardsql.Open(g, s.driver, s.DSN, options...)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db, g
}

// plain returns an unguarded pool, to set up and to look on.
func (s server) plain(t testing.TB, statements ...string) *sql.DB {
	t.Helper()
	db, err := sql.Open(s.driver, s.DSN)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	for _, statement := range statements {
		if _, err := db.Exec(statement); err != nil {
			t.Fatal(err)
		}
	}
	return db
}

func (s server) withAccounts(t testing.TB) *sql.DB {
	return s.plain(t,
		"CREATE TABLE accounts (id INT PRIMARY KEY, balance INT NOT NULL CHECK (balance >= 0))",
		"INSERT INTO accounts VALUES (1, 100), (2, 100)")
}

// sql rewrites ? for PostgreSQL.
func (s server) sql(query string) string {
	if s.driver != "pgx" {
		return query
	}
	n := 0
	return regexp.MustCompile(`\?`).ReplaceAllStringFunc(query, func(string) string { n++; return "$" + strconv.Itoa(n) })
}

type rowQueryer interface {
	QueryRow(query string, args ...any) *sql.Row
}

func number(t testing.TB, db rowQueryer, query string) (n int) {
	t.Helper()
	if err := db.QueryRow(query).Scan(&n); err != nil {
		t.Fatal(err)
	}
	return n
}

// wantAllBack waits until every slot and connection has come back, and the
// server runs nothing that was cancelled.
func (s server) wantAllBack(t testing.TB, db *sql.DB, g *guard.Guard) {
	t.Helper()
	testbed.Within(t, 30*time.Second, "slots and connections come back", func() bool {
		stats := guardsql.Stats(db)
		return g.Stats().InFlight == 0 && stats.Open == stats.Idle && db.Stats().InUse == 0
	})
	if s.running != "" {
		plain := s.plain(t)
		testbed.Within(t, 15*time.Second, "the server ends the statement", func() bool { return number(t, plain, s.running) == 0 })
	}
}
