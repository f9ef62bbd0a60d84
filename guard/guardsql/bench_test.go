package guardsql_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
)

// compare runs work three ways: with no deadline at all, under a plain timeout,
// and through the guard, which brings its own.
func compare(b *testing.B, s server, work func(*testing.B, *sql.DB, func() (context.Context, func()))) {
	plain := s.withAccounts(b)
	guarded, _ := s.open(b, guard.Config{})
	never := func() (context.Context, func()) { return context.Background(), func() {} }
	timeout := func() (context.Context, func()) { return context.WithTimeout(context.Background(), time.Minute) }
	b.Run("bare", func(b *testing.B) { b.ReportAllocs(); work(b, plain, never) })
	b.Run("timeout", func(b *testing.B) { b.ReportAllocs(); work(b, plain, timeout) })
	b.Run("guarded", func(b *testing.B) { b.ReportAllocs(); work(b, guarded, never) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func BenchmarkRow(b *testing.B) {
	for name, start := range map[string]func(testing.TB) server{"sqlite": sqliteServer, "mysql": mysqlServer, "postgres": postgresServer} {
		b.Run(name, func(b *testing.B) {
			s := start(b)
			compare(b, s, func(b *testing.B, db *sql.DB, begin func() (context.Context, func())) {
				stmt := must(db.Prepare(s.sql("SELECT balance FROM accounts WHERE id = ?")))
				var got int
				for b.Loop() {
					ctx, end := begin()
					if err := stmt.QueryRowContext(ctx, 1).Scan(&got); got != 100 {
						b.Fatal(got, err)
					}
					end()
				}
			})
		})
	}
}

// BenchmarkInTransaction times one statement of a long SQLite transaction.
func BenchmarkInTransaction(b *testing.B) {
	compare(b, sqliteServer(b), func(b *testing.B, db *sql.DB, begin func() (context.Context, func())) {
		ctx, end := begin()
		defer end()
		tx := must(db.BeginTx(ctx, nil))
		defer tx.Rollback() //nolint:errcheck // the benchmark is over
		stmt := must(tx.PrepareContext(ctx, pay))
		for b.Loop() {
			must(stmt.ExecContext(ctx, 1, 1))
		}
	})
}

// BenchmarkThousandRows times a SQLite query whose cost is in its rows.
func BenchmarkThousandRows(b *testing.B) {
	const query = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 1000) SELECT n FROM c"
	compare(b, sqliteServer(b), func(b *testing.B, db *sql.DB, begin func() (context.Context, func())) {
		for b.Loop() {
			ctx, end := begin()
			must(0, readAll(db.QueryContext(ctx, query)))
			end()
		}
	})
}
