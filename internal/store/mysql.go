package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
)

const connectTimeout = 5 * time.Second

// ParseMySQLURL reads mysql://user:password@host:port/database?options, where
// the options are go-sql-driver's, such as tls=true. Its errors hold no secret.
func ParseMySQLURL(text string) (*mysql.Config, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "mysql" || u.Hostname() == "" || len(u.Path) < 2 {
		if strings.HasPrefix(text, "postgres") {
			return nil, errors.New("must be a mysql:// URL; PostgreSQL can only be one of the sources")
		}
		return nil, errors.New("must look like mysql://user:password@host:3306/database")
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	cfg, err := mysql.ParseDSN("tcp(" + address + ")/?" + u.Query().Encode())
	if err != nil {
		return nil, err
	}
	cfg.DBName, cfg.User = u.Path[1:], u.User.Username()
	cfg.Passwd, _ = u.User.Password()
	cfg.Logger = slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug) // it only repeats the errors it returns
	return cfg, nil
}

// OpenMySQL connects to the store at a mysql:// URL, and migrates it.
func OpenMySQL(ctx context.Context, rawURL string, cfg Config, schemas ...Schema) (*DB, error) {
	settings, err := ParseMySQLURL(rawURL)
	if err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	settings.InterpolateParams = true // one round trip a statement
	settings.ClientFoundRows = true   // counts rows as SQLite does
	settings.Timeout = cmp.Or(settings.Timeout, connectTimeout)
	if settings.Params == nil {
		settings.Params = map[string]string{}
	}
	settings.Params["sql_mode"] = "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'" // a long value is an error, never cut
	connector, err := mysql.NewConnector(settings)
	if err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	if err := migrateMySQL(ctx, sql.OpenDB(connector), schemas); err != nil {
		return nil, fmt.Errorf("cannot open the database %s at %s: %w", settings.DBName, settings.Addr, err)
	}
	// After a failover, a pooled connection would stay on the old primary for half an hour.
	// Only now, since it hides the server's words, which a start on a replica should show.
	settings.RejectReadOnly = true
	if connector, err = mysql.NewConnector(settings); err != nil {
		return nil, fmt.Errorf("database: %w", err)
	}
	g, err := guard.New(cfg.guard("weir.store", cfg.MaxConnections))
	if err != nil {
		return nil, err
	}
	// Without gap locks, writers of different keys do not deadlock.
	pool := guardsql.OpenDB(g, OnConnect(connector, `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`))
	db := &DB{
		Dialect: MySQL, pools: []Pool{{g, pool}}, reads: pool, writes: pool,
		viewIsolation: &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead},
	}
	return db.finishOpening(ctx)
}

func migrateMySQL(ctx context.Context, pool *sql.DB, schemas []Schema) error {
	defer pool.Close()
	greeting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := pool.PingContext(greeting); err != nil {
		return err
	}
	return migrate(ctx, pool, MySQL, append([]Schema{schema}, schemas...))
}

// OnConnect returns a connector that runs statement on each new connection.
func OnConnect(connector driver.Connector, statement string) driver.Connector {
	return onConnect{connector, statement}
}

type onConnect struct {
	driver.Connector
	statement string
}

func (c onConnect) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := conn.(driver.ExecerContext).ExecContext(ctx, c.statement, nil); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
