// Package storetest opens real stores for tests.
package storetest

import (
	"path/filepath"
	"testing"

	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/testbed"
)

// Open opens the store at a mysql:// URL, or a new SQLite one if database is
// empty. It is closed when the test ends.
func Open(t testing.TB, database string, schemas ...store.Schema) *store.DB {
	t.Helper()
	cfg := store.DefaultConfig()
	cfg.Timeout = testbed.Patience
	var db *store.DB
	var err error
	if database == "" {
		db, err = store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "weir.db"), cfg, schemas...)
	} else {
		db, err = store.OpenMySQL(t.Context(), database, cfg, schemas...)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

// Each runs test on an empty SQLite store and on an empty MySQL one.
func Each(t *testing.T, test func(*testing.T, *store.DB), schemas ...store.Schema) {
	t.Helper()
	testbed.EachStore(t, func(t *testing.T, database string) { test(t, Open(t, database, schemas...)) })
}
