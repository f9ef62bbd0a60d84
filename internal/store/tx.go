package store

import (
	"context"
	"database/sql"
	"strings"
)

// Querier is a *DB or a *Tx.
type Querier interface {
	Query(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRow(ctx context.Context, query string, args ...any) *sql.Row
}

// Row is the row that [Each] has reached.
type Row = *sql.Rows

// Each calls scan for every row of a query. It holds a connection meanwhile,
// so scan runs no query of its own.
func Each(ctx context.Context, q Querier, query string, args []any, scan func(Row) error) error {
	rows, err := q.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Placeholders returns "?,?,?" for n values.
func Placeholders(n int) string { return strings.TrimSuffix(strings.Repeat("?,", n), ",") }

// Tx is one attempt at a transaction. Pass its methods the context that came with it.
type Tx struct {
	Dialect Dialect

	sql                  *sql.Tx
	onCommit, onDoubtful []func()
}

// Exec runs a statement and returns how many rows it matched.
func (tx *Tx) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := tx.sql.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Insert adds one row and returns its {{serial}} key.
func (tx *Tx) Insert(ctx context.Context, query string, args ...any) (int64, error) {
	result, err := tx.sql.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// Query runs a query. Close its rows before the next statement.
func (tx *Tx) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return tx.sql.QueryContext(ctx, query, args...)
}

// QueryRow runs a query for one row.
func (tx *Tx) QueryRow(ctx context.Context, query string, args ...any) *sql.Row {
	return tx.sql.QueryRowContext(ctx, query, args...)
}

// InsertRows runs `head VALUES (…), (…) tail` for n rows, in as many statements
// as suits the database. row appends the values of row i to args.
func (tx *Tx) InsertRows(ctx context.Context, head, tail string, n int, row func(i int, args []any) []any) error {
	const (
		mysqlRows, mysqlBytes = 1000, 1 << 20 // well under max_allowed_packet, even escaped
		sqliteRows            = 8             // a fixed size, so the statement stays prepared
	)
	var args []any
	var query string
	for done, rowsInQuery := 0, 0; done < n; {
		most := mysqlRows
		if tx.Dialect == SQLite {
			if most = sqliteRows; n-done < most {
				most = 1
			}
		}
		rows, size := 0, 0
		for args = args[:0]; rows < most && done < n && (size < mysqlBytes || tx.Dialect == SQLite); rows, done = rows+1, done+1 {
			before := len(args)
			args = row(done, args)
			size += bytesIn(args[before:])
		}
		if rows != rowsInQuery {
			tuple := "(" + Placeholders(len(args)/rows) + ")"
			query, rowsInQuery = head+" VALUES "+strings.Repeat(tuple+",", rows-1)+tuple+" "+tail, rows
		}
		if _, err := tx.sql.ExecContext(ctx, query, args...); err != nil {
			return err
		}
	}
	return nil
}

func bytesIn(values []any) (size int) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return size
}

// AfterCommit runs f once this attempt has committed, before Write returns. In
// a [Group] that is in commit order.
func (tx *Tx) AfterCommit(f func()) { tx.onCommit = append(tx.onCommit, f) }

// AfterDoubt runs f if the commit itself failed, and so may have gone through
// with only its answer lost.
func (tx *Tx) AfterDoubt(f func()) { tx.onDoubtful = append(tx.onDoubtful, f) }
