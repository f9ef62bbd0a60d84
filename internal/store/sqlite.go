package store

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql/guardsqlite"
)

const (
	// writerSettings make a commit durable, and keep the log from staying large after a burst.
	// Without temp_store, each INSERT of several rows would write a journal file of its own.
	writerSettings = "_journal_mode=WAL&_synchronous=FULL&_txlock=immediate" +
		"&_pragma=cache_size(-16384)&_pragma=journal_size_limit(67108864)&_pragma=temp_store(memory)"
	readerSettings = "_query_only=1"
)

func sqliteDSN(path, settings string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return (&url.URL{Scheme: "file", Path: path, RawQuery: "_busy_timeout=5000&" + settings}).String()
}

// OpenSQLite opens or creates the store in a file, and migrates it.
func OpenSQLite(ctx context.Context, path string, cfg Config, schemas ...Schema) (*DB, error) {
	if err := migrateSQLite(ctx, path, schemas); err != nil {
		return nil, fmt.Errorf("cannot open the store %s: %w", path, err)
	}
	db := &DB{Dialect: SQLite, viewIsolation: &sql.TxOptions{ReadOnly: true}}
	for _, pool := range []struct {
		name, settings string
		size           int
	}{
		// A reader is bound by CPU and has its own page cache, so more of them only cost memory.
		{"weir.store", readerSettings, min(cfg.MaxConnections, max(4, 2*runtime.GOMAXPROCS(0)))},
		{"weir.store_writer", writerSettings, 1},
	} {
		settings := cfg.guard(pool.name, pool.size)
		settings.Breaker.Disabled = true // a file needs no rest, and a full disk must keep saying so
		g, err := guard.New(settings)
		if err != nil {
			return nil, err
		}
		opened, err := guardsqlite.Open(g, sqliteDSN(path, pool.settings))
		if err != nil {
			return nil, err
		}
		db.pools = append(db.pools, Pool{g, opened})
	}
	db.reads, db.writes = db.pools[0].SQL, db.pools[1].SQL
	return db.finishOpening(ctx)
}

func migrateSQLite(ctx context.Context, path string, schemas []Schema) error {
	// SQLite would make the file readable by all; its log takes the same mode.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	pool, err := sql.Open("sqlite", sqliteDSN(path, writerSettings))
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := pool.PingContext(ctx); err != nil {
		return err
	}
	return migrate(ctx, pool, SQLite, append([]Schema{schema}, schemas...))
}
