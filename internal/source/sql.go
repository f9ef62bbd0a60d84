package source

import (
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net/url"
	"sync"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/guard/guardsql/guardsqlite"
	"github.com/weirproject/weir/internal/store"
)

// rowOverhead is the room in a PostgreSQL message for all but the values.
const rowOverhead = 64 << 10

// SQLClient is a database whose sessions are read-only. The database enforces
// that, so no statement can write unless it goes through [SQLClient.Write].
type SQLClient struct {
	// Reads is the pool, for its statistics.
	Reads *sql.DB

	writes     *sql.DB // the same pool, but for SQLite
	allowWrite string  // lifts read-only for one transaction

	prepared *sync.Map // query → *sql.Stmt; nil where the driver keeps its own
}

func openSQL(config Config, g *guard.Guard, tlsConfig *tls.Config) (*SQLClient, error) {
	if config.SQLite != "" {
		return openSQLite(string(config.SQLite), g)
	}
	connector, err := config.connector(tlsConfig)
	if err != nil {
		return nil, err
	}
	db := guardsql.OpenDB(g, connector, guardsql.WithMaxIdleTime(config.Pool.Idle), guardsql.WithMaxLifetime(config.Pool.Lifetime))
	client := &SQLClient{Reads: db, writes: db, allowWrite: "SET TRANSACTION READ WRITE"}
	if config.MySQL != "" {
		client.allowWrite = "START TRANSACTION READ WRITE" // it cannot change one that is open
		client.prepared = new(sync.Map)
	}
	return client, nil
}

// openSQLite never creates the file. Its wait for a lock cannot be cancelled,
// so it is short, and guard's retries do the rest.
func openSQLite(path string, g *guard.Guard) (*SQLClient, error) {
	dsn := "file:" + (&url.URL{Path: path}).EscapedPath() + "?_pragma=busy_timeout(10)"
	reads, err := guardsqlite.Open(g, dsn+"&mode=ro")
	if err != nil {
		return nil, err
	}
	writes, err := guardsqlite.Open(g, dsn+"&mode=rw&_txlock=immediate&_pragma=foreign_keys(1)")
	if err != nil {
		return nil, errors.Join(err, reads.Close())
	}
	return &SQLClient{Reads: reads, writes: writes}, nil
}

func (c Config) connector(tlsConfig *tls.Config) (driver.Connector, error) {
	if c.Postgres != "" {
		config, err := pgx.ParseConfig(c.Postgres)
		if err != nil { // its text may quote the password
			return nil, errors.New("is not a PostgreSQL URL, such as postgres://user:password@host:5432/database, or a file that it names cannot be read")
		}
		config.RuntimeParams["default_transaction_read_only"] = "on"
		config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
			frontend := pgproto3.NewFrontend(r, w)
			frontend.SetMaxBodyLen(2*int(c.MaxBody) + rowOverhead) // bytes may come as hex
			return frontend
		}
		return stdlib.GetConnector(*config), nil
	}
	config, err := store.ParseMySQLURL(c.MySQL)
	if err != nil {
		return nil, err
	}
	config.ParseTime, config.ClientFoundRows, config.MultiStatements = true, true, false
	if tlsConfig != nil {
		config.TLS, config.AllowFallbackToPlaintext = tlsConfig, false
	}
	connector, err := mysql.NewConnector(config)
	// A statement, since MySQL and MariaDB name the variable differently.
	return store.OnConnect(connector, "SET SESSION TRANSACTION READ ONLY"), err
}

// Read runs a query from the config; the caller must close the rows. MySQL's driver
// would prepare and close the query around every call, so there it stays prepared.
func (c *SQLClient) Read(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	if c.prepared == nil || len(args) == 0 {
		return c.Reads.QueryContext(guardsql.WillClose(ctx), query, args...)
	}
	statement, known := c.prepared.Load(query)
	if !known {
		fresh, err := c.Reads.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		if statement, known = c.prepared.LoadOrStore(query, fresh); known {
			fresh.Close()
		}
	}
	return statement.(*sql.Stmt).QueryContext(guardsql.WillClose(ctx), args...)
}

// Write runs write in a transaction that may change data, as one guarded call.
func (c *SQLClient) Write(ctx context.Context, write func(context.Context, *sql.Tx) error) error {
	return guardsql.Tx(ctx, c.writes, nil, func(ctx context.Context, tx *sql.Tx) error {
		if c.allowWrite != "" {
			if _, err := tx.ExecContext(ctx, c.allowWrite); err != nil {
				return err
			}
		}
		return write(ctx, tx)
	})
}

// Close closes the pool.
func (c *SQLClient) Close() error { return errors.Join(c.Reads.Close(), c.writes.Close()) }
