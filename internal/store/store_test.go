package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/store/storetest"
	"github.com/weirproject/weir/internal/testbed"
)

var (
	notes = store.Schema{Name: "notes", Versions: [][]string{{
		`CREATE TABLE notes (name {{id 64}} NOT NULL PRIMARY KEY, body {{blob}}) {{clustered}}`,
	}}}
	laterNotes = store.Schema{Name: "notes", Versions: append(slices.Clone(notes.Versions), []string{
		`ALTER TABLE notes ADD COLUMN stars INTEGER NOT NULL DEFAULT 3`,
		`CREATE INDEX notes_by_stars ON notes (stars)`,
	})}
)

func exec(t *testing.T, db *store.DB, query string, args ...any) error {
	return db.Write(t.Context(), func(ctx context.Context, tx *store.Tx) error {
		_, err := tx.Exec(ctx, query, args...)
		return err
	})
}

func addNote(t *testing.T, db *store.DB, name string) {
	t.Helper()
	if err := exec(t, db, `INSERT INTO notes (name) VALUES (?)`, name); err != nil {
		t.Fatal(err)
	}
}

func number(t *testing.T, db *store.DB, query string, args ...any) (n int) {
	t.Helper()
	if err := db.QueryRow(t.Context(), query, args...).Scan(&n); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestIdentifiersCompareByteForByte(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		names := []string{"bob", "Bob", "bob ", "bób", "b\xffb", `b'\b`, "007", "7"}
		for _, name := range names {
			addNote(t, db, name)
		}
		for _, name := range names {
			if n := number(t, db, `SELECT COUNT(*) FROM notes WHERE name = ?`, name); n != 1 {
				t.Errorf("%q matches %d rows", name, n)
			}
		}
	}, notes)
}

func TestInsertRowsStoresEveryRowWhateverTheirSize(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		const rows, large = 2503, 40 // together past MariaDB's 16 MiB packet
		body := make([]byte, 512<<10)
		err := db.Write(t.Context(), func(ctx context.Context, tx *store.Tx) error {
			return tx.InsertRows(ctx, `INSERT INTO notes (name, body)`, "", rows, func(i int, args []any) []any {
				if i < large {
					return append(args, fmt.Sprint(i), body)
				}
				return append(args, fmt.Sprint(i), body[:1])
			})
		})
		if err != nil {
			t.Fatal(err)
		}
		if got, want := number(t, db, `SELECT SUM(LENGTH(body)) FROM notes`), large*len(body)+rows-large; got != want {
			t.Errorf("stored %d bytes, want %d", got, want)
		}
	}, notes)
}

func TestAFailedWriteLeavesNothingAndRunsNoHook(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		refusal := errors.New("no")
		err := db.Write(t.Context(), func(ctx context.Context, tx *store.Tx) error {
			tx.AfterCommit(func() { t.Error("the commit hook ran") })
			_, err := tx.Exec(ctx, `INSERT INTO notes (name) VALUES ('a')`)
			return errors.Join(err, refusal)
		})
		if n := number(t, db, `SELECT COUNT(*) FROM notes`); !errors.Is(err, refusal) || n != 0 {
			t.Errorf("got %v and %d rows", err, n)
		}
	}, notes)
}

// gatedGroup holds its first transaction open until release, so that others queue.
func gatedGroup(t *testing.T, db *store.DB) (group *store.Group[string], batches *[][]string, release func()) {
	entered, gate := make(chan struct{}), make(chan struct{})
	batches = new([][]string)
	group = &store.Group[string]{DB: db, MaxBatch: 8, MaxWaiting: 20}
	group.Apply = func(ctx context.Context, tx *store.Tx, names []string) error {
		if names[0] == "first" {
			close(entered)
			<-gate
		}
		tx.AfterCommit(func() { *batches = append(*batches, names) })
		return tx.InsertRows(ctx, `INSERT INTO notes (name)`, "", len(names), func(i int, args []any) []any { return append(args, names[i]) })
	}
	done := make(chan error)
	go func() { done <- group.Do(t.Context(), "first") }()
	<-entered
	return group, batches, func() {
		close(gate)
		if err := <-done; err != nil {
			t.Error(err)
		}
	}
}

func TestGroupSharesTransactionsInOrderAndIsolatesABadItem(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		addNote(t, db, "18")
		group, batches, release := gatedGroup(t, db)
		errs := make([]error, 20)
		want := []string{"first"}
		var callers sync.WaitGroup
		for i := range errs {
			callers.Go(func() { errs[i] = group.Do(t.Context(), fmt.Sprint(i)) })
			testbed.Eventually(t, "the write to queue", func() bool { return group.Waiting() == i+1 })
			if i != 18 {
				want = append(want, fmt.Sprint(i))
			}
		}
		if err := group.Do(t.Context(), "extra"); guardhttp.ProblemOf(err).Outcome != "dependency_busy" {
			t.Errorf("a write past the queue got %v", err)
		}
		release()
		callers.Wait()
		for i, err := range errs {
			if guardsql.IsDuplicate(err) != (i == 18) || err != nil && i != 18 {
				t.Errorf("write %d: %v", i, err)
			}
		}
		if got := slices.Concat(*batches...); !slices.Equal(got, want) || len((*batches)[1]) != 8 {
			t.Errorf("committed %v", *batches)
		}
	}, notes)
}

func TestGroupWithdrawsAWriteWhoseCallerLeft(t *testing.T) {
	db := storetest.Open(t, "", notes)
	group, _, release := gatedGroup(t, db)
	ctx, leave := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- group.Do(ctx, "left") }()
	testbed.Eventually(t, "the write to queue", func() bool { return group.Waiting() == 1 })
	leave()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	release()
	if err := group.Do(t.Context(), "after"); err != nil || number(t, db, `SELECT COUNT(*) FROM notes`) != 2 {
		t.Errorf("the withdrawn write was stored, or the next one failed: %v", err)
	}
}

func openFile(t *testing.T, path string, schema store.Schema) *store.DB {
	t.Helper()
	db, err := store.OpenSQLite(t.Context(), path, store.DefaultConfig(), schema)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

func TestAnOlderStoreIsMigratedAndANewerOneIsRefusedUntouched(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd name?#.db")
	db := openFile(t, path, notes)
	addNote(t, db, "kept")
	db.Close()
	db = openFile(t, path, laterNotes)
	if stars := number(t, db, `SELECT stars FROM notes WHERE name = 'kept'`); stars != 3 {
		t.Errorf("stars = %d", stars)
	}
	db.Close()

	before, _ := os.ReadFile(path)
	other := store.Schema{Name: "other", Versions: [][]string{{`CREATE TABLE other (n INTEGER)`}}}
	_, err := store.OpenSQLite(t.Context(), path, store.DefaultConfig(), other, notes)
	if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), "newer Weir") || len(before) == 0 || !bytes.Equal(before, after) {
		t.Errorf("got %v; file changed: %t", err, !bytes.Equal(before, after))
	}
}

func TestNodesThatStartTogetherMigrateOnceAndResumeAKilledMigration(t *testing.T) {
	database := testbed.MySQLDatabase(t)
	storetest.Open(t, database.URL, notes)
	database.Exec(t, laterNotes.Versions[1][0]) // as far as a killed node got
	var nodes sync.WaitGroup
	for range 4 {
		nodes.Go(func() {
			db, err := store.OpenMySQL(t.Context(), database.URL, store.DefaultConfig(), laterNotes)
			if err != nil {
				t.Error(err)
				return
			}
			db.Close()
		})
	}
	nodes.Wait()
	if n := number(t, storetest.Open(t, database.URL, laterNotes), `SELECT COUNT(*) FROM weir_version_notes WHERE version_id = 2`); n != 1 {
		t.Errorf("version 2 was applied %d times", n)
	}
}

func TestAFullStoreRefusesWritesClearlyAndGoesOnReading(t *testing.T) {
	db := storetest.Open(t, "", notes)
	addNote(t, db, "kept")
	if err := exec(t, db, `PRAGMA max_page_count = 1`); err != nil {
		t.Fatal(err)
	}
	for range 100 {
		problem := guardhttp.ProblemOf(exec(t, db, `INSERT INTO notes VALUES ('large', ?)`, make([]byte, 1<<16)))
		if problem.Status != http.StatusInsufficientStorage || !strings.Contains(problem.Detail, "disk is full") {
			t.Fatalf("got %+v", problem)
		}
	}
	if n := number(t, db, `SELECT COUNT(*) FROM notes`); n != 1 {
		t.Errorf("%d rows", n)
	}
}

func TestRestoreBringsBackTheBackupUnderANewEpoch(t *testing.T) {
	path, backup := filepath.Join(t.TempDir(), "weir.db"), filepath.Join(t.TempDir(), "backup.db")
	db := openFile(t, path, notes)
	addNote(t, db, "before")
	if err := store.Backup(t.Context(), path, backup); err != nil {
		t.Fatal(err)
	}
	if err := store.Backup(t.Context(), path, backup); err == nil {
		t.Error("a backup replaced a file")
	}
	addNote(t, db, "after")
	db.Close()

	whole, _ := os.ReadFile(backup)
	for name, content := range map[string][]byte{"cut short": whole[:len(whole)/2], "empty": nil, "text": []byte("not a store")} {
		damaged := filepath.Join(t.TempDir(), "damaged.db")
		if err := os.WriteFile(damaged, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := store.Restore(t.Context(), damaged, path, notes); err == nil {
			t.Errorf("restored a backup that is %s", name)
		}
	}
	kept, err := store.Restore(t.Context(), backup, path, laterNotes)
	if err != nil {
		t.Fatal(err)
	}
	restored := openFile(t, path, laterNotes)
	if n := number(t, restored, `SELECT COUNT(*) FROM notes`); n != 1 || restored.Epoch() == db.Epoch() {
		t.Errorf("%d rows; epoch %s after %s", n, restored.Epoch(), db.Epoch())
	}
	if n := number(t, openFile(t, kept, notes), `SELECT COUNT(*) FROM notes`); n != 2 {
		t.Errorf("the replaced store kept %d rows", n)
	}
}

func TestAConnectionThatHasTurnedReadOnlyIsGivenUp(t *testing.T) {
	db := storetest.Open(t, testbed.MySQLDatabase(t).URL, notes)
	// The pool's one connection now refuses writes, as a demoted primary does.
	if _, err := db.Pools()[0].SQL.ExecContext(t.Context(), `SET SESSION TRANSACTION READ ONLY`); err != nil {
		t.Fatal(err)
	}
	if err := exec(t, db, `INSERT INTO notes (name) VALUES ('refused')`); err == nil {
		t.Fatal("a read-only connection took a write")
	}
	addNote(t, db, "stored")
}
