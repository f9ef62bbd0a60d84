// Package guardsql puts a database/sql pool behind a guard.
//
// [OpenDB] returns a plain [*sql.DB], so sqlc, sqlx and GORM work on it. A
// statement, a set of rows or a transaction is one guarded call: it takes a
// slot before it takes a connection, and keeps the slot and its deadline until
// it is closed. When the deadline passes or the caller leaves, the statement is
// ended on the server too.
//
// Errors carry their outcome and unwrap to the driver's. The package knows
// go-sql-driver/mysql, pgx and modernc.org/sqlite without importing them, and
// works with any driver that takes contexts.
package guardsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/weirproject/weir/guard"
)

// OpenDB returns a pool of connector's connections, as many as g has slots.
//
// The connections that the [sql.DB] itself counts are only handles, so its
// SetMaxOpenConns would add a second queue and its Stats say little. Use the
// options and [Stats].
func OpenDB(g *guard.Guard, connector driver.Connector, options ...Option) *sql.DB {
	config := g.Config()
	size := config.MaxInFlight
	p := &pool{
		guard:     g,
		connector: connector,
		dialect:   dialectOf(connector.Driver()),
		timeout:   config.Timeout,
		observing: config.ObserveOnly,
		places:    make(chan struct{}, size),
		stats:     guard.PoolStats{Size: size},
	}
	p.lifetime, p.shut = context.WithCancel(context.Background())
	if p.dialect != sqlite { // a file has no reason to reopen, and memory would be lost
		p.settings = settings{maxIdleTime: 5 * time.Minute, maxLifetime: 30 * time.Minute}
	}
	for _, option := range options {
		option(&p.settings)
	}
	db := sql.OpenDB(p)
	db.SetMaxIdleConns(4*size + 64) // callers in the gate's queue hold handles too
	return db
}

// Open is [OpenDB] for a registered driver, as [sql.Open] is for [sql.OpenDB].
func Open(g *guard.Guard, driverName, dsn string, options ...Option) (*sql.DB, error) {
	plain, err := sql.Open(driverName, dsn)
	if err != nil {
		return nil, err
	}
	d := plain.Driver()
	if err := plain.Close(); err != nil {
		return nil, err
	}
	var connector driver.Connector = dsnConnector{d, dsn}
	if opener, ok := d.(driver.DriverContext); ok {
		if connector, err = opener.OpenConnector(dsn); err != nil {
			return nil, err
		}
	}
	return OpenDB(g, connector, options...), nil
}

type dsnConnector struct {
	driver driver.Driver
	dsn    string
}

func (c dsnConnector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.dsn) }
func (c dsnConnector) Driver() driver.Driver                        { return c.driver }

// Connect returns a handle, which takes a real connection when it is used.
func (p *pool) Connect(context.Context) (driver.Conn, error) { return &handle{pool: p}, nil }

// Driver returns the pool itself, which is how [Stats] finds it.
func (p *pool) Driver() driver.Driver { return p }

func (p *pool) Open(string) (driver.Conn, error) {
	return nil, errors.New("guardsql: open databases with guardsql.OpenDB")
}

// An Option changes a pool's defaults.
type Option func(*settings)

// WithMaxIdleTime closes connections that were idle for d; zero keeps them.
// The default is 5 minutes, and zero for SQLite.
func WithMaxIdleTime(d time.Duration) Option { return func(s *settings) { s.maxIdleTime = d } }

// WithMaxLifetime closes connections at the age of d, between uses; zero keeps
// them. The default is 30 minutes, and zero for SQLite.
func WithMaxLifetime(d time.Duration) Option { return func(s *settings) { s.maxLifetime = d } }

// WithInterrupt gives the pool a way to stop the statement that runs on a
// connection, for an in-process driver that does not always watch its context.
// interrupt is called from another goroutine, and never after Close.
func WithInterrupt(interrupt func(driver.Conn)) Option {
	return func(s *settings) { s.interrupt = interrupt }
}

type settings struct {
	maxIdleTime, maxLifetime time.Duration
	interrupt                func(driver.Conn)
}

func (s settings) expired(l *link, now time.Time) bool {
	return s.maxLifetime > 0 && now.Sub(l.opened) >= s.maxLifetime ||
		s.maxIdleTime > 0 && now.Sub(l.idleSince) >= s.maxIdleTime
}

// expiryInterval is how often to look for expired links; zero for never.
func (s settings) expiryInterval() time.Duration {
	if s.maxIdleTime > 0 && s.maxLifetime > 0 {
		return min(s.maxIdleTime, s.maxLifetime) / 4
	}
	return max(s.maxIdleTime, s.maxLifetime) / 4
}

// Stats returns the statistics of a pool from [OpenDB], and zero for any other.
func Stats(db *sql.DB) guard.PoolStats {
	p, ok := db.Driver().(*pool)
	if !ok {
		return guard.PoolStats{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.stats
	stats.Idle = len(p.idle)
	return stats
}

// Raw runs f on the driver's own connection, as one guarded call. It takes the
// place of [sql.Conn.Raw], which on a guarded pool yields only a handle.
func Raw(ctx context.Context, conn *sql.Conn, f func(context.Context, driver.Conn) error) error {
	return conn.Raw(func(raw any) error {
		h, ok := raw.(*handle)
		if !ok {
			return errors.New("guardsql: the connection is not from guardsql.OpenDB")
		}
		return h.do(ctx, func(ctx context.Context, l *link) error { return f(ctx, l.raw) })
	})
}

// PoolSize returns how many connections one replica may open to a database that
// takes total, when the share heldBack (0.2 for 20%) stays free for operators
// and for ending statements, and replicas run at the peak of a rollout. It is
// the most that MaxInFlight should be, and zero if they do not fit at all.
func PoolSize(total int, heldBack float64, replicas int) int {
	if total <= 0 || replicas <= 0 || !(heldBack >= 0 && heldBack < 1) {
		return 0
	}
	const rounding = 1e-9 // 1 - 0.9 is a little under 0.1
	return int(float64(total)*(1-heldBack)+rounding) / replicas
}
