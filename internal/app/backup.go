package app

import (
	"context"
	"errors"

	"github.com/weirproject/weir/internal/config"
	"github.com/weirproject/weir/internal/datadir"
	"github.com/weirproject/weir/internal/store"
)

var errNotSQLite = errors.New("this config stores its data in MySQL; use MySQL's own tools, as docs/operations.md describes")

// Backup copies a node's SQLite store, running or not, to a new file.
func Backup(ctx context.Context, cfg *config.Config, data datadir.Dir, file string) error {
	if cfg.Database != "" {
		return errNotSQLite
	}
	return store.Backup(ctx, data.Path(datadir.Store), file)
}

// Restore puts a backup in place of a stopped node's store. See [store.Restore].
func Restore(ctx context.Context, cfg *config.Config, data datadir.Dir, file string) (kept string, err error) {
	if cfg.Database != "" {
		return "", errNotSQLite
	}
	unlock, err := data.Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	return store.Restore(ctx, file, data.Path(datadir.Store), schemas()...)
}
