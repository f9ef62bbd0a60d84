// Package guardsqlite opens modernc.org/sqlite databases behind a guard.
//
// That driver watches a query's context only until the first row. This package
// adds SQLite's own interrupt, so a query that is slow between rows ends on
// time too. It stands apart so that guardsql links no driver.
package guardsqlite

import (
	"database/sql"
	"database/sql/driver"
	"reflect"

	"modernc.org/libc"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
)

// Open is [guardsql.Open] for a SQLite DSN.
func Open(g *guard.Guard, dsn string, options ...guardsql.Option) (*sql.DB, error) {
	connector, err := sqlite.NewConnector(dsn)
	if err != nil {
		return nil, err
	}
	return OpenDB(g, connector, options...), nil
}

// OpenDB is [guardsql.OpenDB] for a connector that returns the driver's own
// connections, as [sqlite.NewConnector]'s does.
func OpenDB(g *guard.Guard, connector driver.Connector, options ...guardsql.Option) *sql.DB {
	return guardsql.OpenDB(g, connector, append([]guardsql.Option{guardsql.WithInterrupt(interrupt)}, options...)...)
}

// interrupt calls sqlite3_interrupt, which is safe from any thread. The driver
// exports neither it nor the handle it needs.
func interrupt(conn driver.Conn) {
	value := reflect.Indirect(reflect.ValueOf(conn))
	if value.Kind() != reflect.Struct {
		return
	}
	if handle := value.FieldByName("db"); handle.Kind() == reflect.Uintptr && handle.Uint() != 0 {
		tls := libc.NewTLS()
		defer tls.Close()
		sqlite3.Xsqlite3_interrupt(tls, uintptr(handle.Uint()))
	}
}
