package store

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-sql-driver/mysql"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
)

// explainFullDisk tells the client the one database fault that it can act on.
func explainFullDisk(err error) error {
	if err == nil || !isFull(err) {
		return err
	}
	problem := guardhttp.NewProblem(guard.DependencyFailed, "the store's disk is full, so this write was not stored")
	return fmt.Errorf("%w: %w", problem.WithStatus(http.StatusInsufficientStorage), err)
}

func isFull(err error) bool {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() == sqlite3.SQLITE_FULL
	}
	const diskFull, tableFull = 1021, 1114
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (e.Number == diskFull || e.Number == tableFull)
}
