package guardsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// dialect says how a driver behaves when a context ends.
type dialect uint8

const (
	otherDialect dialect = iota
	mysql                // closes its socket, and the server runs on
	postgres             // pgx: closes, and sends a cancel request in the background
	sqlite               // interrupts the statement in process
)

// dialectOf tells the dialect from the package that defines a driver's value.
func dialectOf[T any](value T) dialect {
	t := reflect.TypeOf(value)
	if t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == nil:
		return otherDialect
	case t.PkgPath() == "github.com/go-sql-driver/mysql":
		return mysql
	case strings.HasPrefix(t.PkgPath(), "github.com/jackc/pgx/"):
		return postgres
	case t.PkgPath() == "modernc.org/sqlite":
		return sqlite
	}
	return otherDialect
}

// pgConn is the part of pgx's PgConn that tells when a connection has ended.
type pgConn interface {
	IsClosed() bool
	CleanupDone() chan struct{}
}

// pgConnOf returns raw.Conn().PgConn() without importing pgx.
func pgConnOf(raw driver.Conn) pgConn {
	conn := reflect.ValueOf(raw).MethodByName("Conn")
	if !conn.IsValid() {
		return nil
	}
	low := conn.Call(nil)[0].MethodByName("PgConn")
	if !low.IsValid() {
		return nil
	}
	pg, _ := reflect.TypeAssert[pgConn](low.Call(nil)[0])
	return pg
}

// thread names a MySQL session. An id means something only on its own server,
// and an address may lead to several, or to another after a failover.
type thread struct {
	id     uint64
	server string
}

const threadQuery = "SELECT CONCAT(CONNECTION_ID(), ' ', @@hostname, ':', @@port)"

// identify asks a MySQL server which session l is.
func (l *link) identify(ctx context.Context) error {
	rows, done, err := l.query(ctx, statement{query: threadQuery})
	if err != nil {
		return err
	}
	row := make([]driver.Value, 1)
	if err = rows.Next(row); err == nil {
		id, server, _ := strings.Cut(fmt.Sprintf("%s", row[0]), " ")
		l.thread.id, _ = strconv.ParseUint(id, 10, 64) // zero leaves the session unnamed
		l.thread.server = server
	}
	defer l.finish(done, nil)
	return errors.Join(err, rows.Close())
}

// kill ends another session of l's server, and with it its statement, its
// transaction and its locks.
func (l *link) kill(ctx context.Context, victim thread) error {
	if victim.server != l.thread.server {
		return errOtherServer
	}
	_, err := l.exec(ctx, statement{query: "KILL " + strconv.FormatUint(victim.id, 10)})
	const noSuchThread = 1094
	if number, _, _ := mysqlCodes(err); number == noSuchThread {
		return nil
	}
	return err
}

var errOtherServer = errors.New("guardsql: the session is on another server")
