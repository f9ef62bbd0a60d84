package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Backup writes a consistent copy of the SQLite store at path to a new file. A
// server may be running on the store meanwhile.
func Backup(ctx context.Context, path, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return fmt.Errorf("%s exists; a backup never replaces a file", to)
	}
	snapshot, err := copyStore(ctx, path, filepath.Dir(to))
	if err != nil {
		return err
	}
	defer os.Remove(snapshot)
	return renameDurably(snapshot, to)
}

// Restore puts a backup in place of the SQLite store at path, with a new epoch.
// No server may be using the store. It returns where it kept the store that was
// there, if any. A backup that is damaged or too new changes nothing.
func Restore(ctx context.Context, from, path string, schemas ...Schema) (kept string, err error) {
	incoming, err := copyStore(ctx, from, filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer os.Remove(incoming)
	if err := renew(ctx, incoming, schemas); err != nil {
		return "", fmt.Errorf("cannot restore %s: %w", from, err)
	}
	aside := path + ".replaced-" + time.Now().UTC().Format("20060102T150405.000Z")
	// The log goes with its store: left behind, it would be played into the restored one.
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Rename(path+suffix, aside+suffix); err == nil {
			kept = aside
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return kept, renameDurably(incoming, path)
}

// copyStore reads every row of a store into a private file in folder.
func copyStore(ctx context.Context, path, folder string) (string, error) {
	if _, err := os.Stat(path); err != nil {
		return "", err
	}
	pool, err := sql.Open("sqlite", sqliteDSN(path, "mode=ro"))
	if err != nil {
		return "", err
	}
	defer pool.Close()
	if err := pool.QueryRowContext(ctx, `SELECT epoch FROM store_epoch`).Scan(new(string)); err != nil {
		return "", fmt.Errorf("%s is not a Weir store, or is damaged: %w", path, err)
	}
	file, err := os.CreateTemp(folder, ".weir-copy-*")
	if err != nil {
		return "", err
	}
	defer file.Close()
	if _, err = pool.ExecContext(ctx, `VACUUM INTO ?`, file.Name()); err == nil {
		err = file.Sync()
	}
	if err != nil {
		os.Remove(file.Name())
		return "", fmt.Errorf("cannot copy %s: %w", path, err)
	}
	return file.Name(), nil
}

func renew(ctx context.Context, path string, schemas []Schema) error {
	if err := migrateSQLite(ctx, path, schemas); err != nil {
		return err
	}
	pool, err := sql.Open("sqlite", sqliteDSN(path, writerSettings))
	if err != nil {
		return err
	}
	_, err = pool.ExecContext(ctx, `UPDATE store_epoch SET epoch = lower(hex(randomblob(4)))`)
	return errors.Join(err, pool.Close()) // closing folds the log into the file
}

func renameDurably(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
