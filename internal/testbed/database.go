package testbed

import (
	"database/sql"
	"strings"
)

// Database is one database on a MySQL or PostgreSQL server.
type Database struct {
	Addr string // 127.0.0.1:port
	Name string
	URL  string // as weir.yaml takes it: mysql://… or postgres://…
	DSN  string // as the Go driver takes it

	driver string
}

// Via returns the same database reached through another address, such as a Proxy's.
func (d Database) Via(addr string) Database {
	d.URL = strings.Replace(d.URL, d.Addr, addr, 1)
	d.DSN = strings.Replace(d.DSN, d.Addr, addr, 1)
	d.Addr = addr
	return d
}

// Open returns a pool that is closed when the test ends.
func (d Database) Open(t TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(d.driver, d.DSN)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// Exec runs statements in order, and fails the test at the first error.
func (d Database) Exec(t TB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		must(t, d.execOnce(statement))
	}
}

func (d Database) execOnce(statement string) error {
	db, err := sql.Open(d.driver, d.DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statement)
	return err
}
