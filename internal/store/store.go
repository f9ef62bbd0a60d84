// Package store opens Weir's own database, SQLite or MySQL, migrates it, and
// commits writes in groups. Every query and transaction goes through guard.
package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
)

// Dialect is a kind of database.
type Dialect uint8

// The dialects. MySQL stands for MariaDB too.
const (
	SQLite Dialect = iota
	MySQL
)

// Pick returns the piece of SQL for this dialect.
func (d Dialect) Pick(sqlite, mysql string) string {
	if d == MySQL {
		return mysql
	}
	return sqlite
}

// ForUpdate ends a SELECT that locks its rows. SQLite's one writer has them all.
func (d Dialect) ForUpdate() string { return d.Pick("", " FOR UPDATE") }

// Upsert begins the tail of an INSERT that updates the row with the same key,
// given as a list of columns. Assignments follow it: see [Dialect.Inserted].
func (d Dialect) Upsert(key string) string {
	return d.Pick(" ON CONFLICT ("+key+") DO UPDATE SET ", " ON DUPLICATE KEY UPDATE ")
}

// Inserted names, after Upsert, the value that the INSERT brought for a column.
func (d Dialect) Inserted(column string) string {
	return d.Pick("excluded."+column, "VALUES("+column+")")
}

// Pool is a guarded set of connections.
type Pool struct {
	Guard *guard.Guard
	SQL   *sql.DB
}

// DB is the open store. Mark background work with guard.WithClass(ctx, guard.Batch),
// and work that may pass store.timeout with guard.WithTimeout.
type DB struct {
	Dialect Dialect

	pools         []Pool
	reads, writes *sql.DB
	viewIsolation *sql.TxOptions
	epoch         string
}

// schema holds what belongs to the store as a whole.
var schema = Schema{Name: "store", Versions: [][]string{{
	`CREATE TABLE store_epoch (id INTEGER NOT NULL PRIMARY KEY, epoch {{id 32}} NOT NULL)`,
	`INSERT INTO store_epoch (id, epoch) VALUES (1, {{if mysql}}LEFT(SHA2(UUID(), 256), 8){{else}}lower(hex(randomblob(4))){{end}})`,
}}}

func (db *DB) finishOpening(ctx context.Context) (*DB, error) {
	if err := db.QueryRow(ctx, `SELECT epoch FROM store_epoch`).Scan(&db.epoch); err != nil {
		db.Close()
		return nil, fmt.Errorf("reading the store's epoch: %w", err)
	}
	return db, nil
}

// Epoch names this history of the store. A restore changes it, since numbers
// that were handed out after the backup will be handed out again.
func (db *DB) Epoch() string { return db.epoch }

// Shared reports whether other processes may write to the store too.
func (db *DB) Shared() bool { return db.Dialect == MySQL }

// Pools returns the store's pools, for their metrics.
func (db *DB) Pools() []Pool { return db.pools }

// Close closes every connection.
func (db *DB) Close() {
	for _, pool := range db.pools {
		pool.SQL.Close()
	}
}

// Query runs a read. It holds a slot until its rows are closed.
func (db *DB) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return db.reads.QueryContext(ctx, query, args...)
}

// QueryRow runs a read for one row.
func (db *DB) QueryRow(ctx context.Context, query string, args ...any) *sql.Row {
	return db.reads.QueryRowContext(ctx, query, args...)
}

// View runs reads that all see the store at one moment.
func (db *DB) View(ctx context.Context, read func(context.Context, *Tx) error) error {
	return guardsql.Tx(ctx, db.reads, db.viewIsolation, func(ctx context.Context, tx *sql.Tx) error {
		return read(ctx, &Tx{Dialect: db.Dialect, sql: tx})
	})
}

// Write runs write in a transaction, and returns nil once that is durable. After
// a deadlock write runs again, so it changes nothing but the database and its own
// results. On MySQL the isolation is READ COMMITTED: lock what you read with
// [Dialect.ForUpdate]. Keep it short, since SQLite has one writer.
func (db *DB) Write(ctx context.Context, write func(context.Context, *Tx) error) error {
	var ready *Tx // the attempt that went on to commit
	err := guardsql.Tx(ctx, db.writes, nil, func(ctx context.Context, sqlTx *sql.Tx) error {
		ready = nil
		tx := &Tx{Dialect: db.Dialect, sql: sqlTx}
		err := write(ctx, tx)
		if err == nil {
			ready = tx
		}
		return err
	})
	if ready != nil {
		hooks := ready.onCommit
		if err != nil {
			hooks = ready.onDoubtful
		}
		for _, hook := range hooks {
			hook()
		}
	}
	return explainFullDisk(err)
}
