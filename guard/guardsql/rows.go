package guardsql

import (
	"context"
	"database/sql/driver"
	"io"
	"reflect"
)

// WillClose is a promise to read and close a query's rows at once. It spares the
// query the goroutine with which database/sql watches ctx, since the pool
// watches it too. Pass the result straight to a guarded pool's QueryContext.
func WillClose(ctx context.Context) context.Context { return willClose{ctx} }

type willClose struct{ context.Context }

func (willClose) Done() <-chan struct{} { return nil }

// rows keeps a session's slot and deadline until Close.
type rows struct {
	session *session
	scope   scope
	raw     driver.Rows
	plan    *plan    // may be nil
	watcher *watcher // may be nil

	started, atEnd bool
	err            error
}

func (r *rows) Columns() []string { return r.raw.Columns() }

func (r *rows) Next(dest []driver.Value) error {
	return r.advance(func() error { return r.raw.Next(dest) })
}

func (r *rows) HasNextResultSet() bool {
	sets, ok := r.raw.(driver.RowsNextResultSet)
	return ok && sets.HasNextResultSet()
}

func (r *rows) NextResultSet() error {
	sets, ok := r.raw.(driver.RowsNextResultSet)
	if !ok {
		return io.EOF
	}
	return r.advance(sets.NextResultSet)
}

func (r *rows) advance(step func() error) error {
	s := r.session
	s.handle.mu.Lock()
	defer s.handle.mu.Unlock()
	if s.lost != nil {
		return s.lost
	}
	// SQLite has its first row ready, but may work for ever on the next.
	if r.started && r.watcher == nil && s.handle.pool.settings.interrupt != nil {
		r.watcher = s.watch(r.scope)
	}
	r.started = true
	r.err = s.run(r.scope, func() error {
		err := step()
		if r.atEnd = err == io.EOF; r.atEnd { //nolint:errorlint // as database/sql compares it
			return nil
		}
		return err
	})
	if r.err == nil && r.atEnd {
		return io.EOF
	}
	return r.err
}

func (r *rows) Close() (err error) {
	s := r.session
	s.handle.mu.Lock()
	defer s.handle.mu.Unlock()
	l, closed := s.link, false
	if s.lost == nil && r.err == nil {
		err = s.run(r.scope, func() error {
			if err := r.skipRest(); err != nil {
				return err
			}
			closed = true
			return r.raw.Close()
		})
	}
	if !closed {
		if s.lost != nil && l.dialect == mysql {
			r.awaitDriver()
		}
		_ = r.raw.Close() // it can only repeat what went wrong
	}
	l.finish(r.plan, err)

	s.openRows--
	r.watcher.stop()
	if s.lost != nil && s.openRows == 0 {
		s.releaseLink()
	} else if s.tx != nil && s.openRows == 0 && s.tx.scope.ctx.Err() != nil {
		_ = s.expire(s.tx.scope) // its watcher had to spare the rows
	}
	r.scope.end()
	return err
}

// skipRest reads MySQL's unread rows. Its driver would do that in Close, after
// it has stopped watching the context.
func (r *rows) skipRest() error {
	if r.session.link.dialect != mysql {
		return nil
	}
	for !r.atEnd || r.HasNextResultSet() {
		var err error
		if r.atEnd {
			err = r.raw.(driver.RowsNextResultSet).NextResultSet()
		}
		for row := make([]driver.Value, len(r.raw.Columns())); err == nil; {
			err = r.raw.Next(row)
		}
		if err != io.EOF { //nolint:errorlint // as database/sql compares it
			return err
		}
		r.atEnd = true
	}
	return nil
}

// awaitDriver lets MySQL's driver notice that the context has ended, which it
// would miss if Close came first.
func (r *rows) awaitDriver() {
	if r.scope.ctx.Err() != nil {
		_ = r.skipRest() // it ends with the context's error
	}
}

func (r *rows) ColumnTypeDatabaseTypeName(index int) string {
	if typed, ok := r.raw.(driver.RowsColumnTypeDatabaseTypeName); ok {
		return typed.ColumnTypeDatabaseTypeName(index)
	}
	return ""
}

func (r *rows) ColumnTypeLength(index int) (length int64, ok bool) {
	if typed, ok := r.raw.(driver.RowsColumnTypeLength); ok {
		return typed.ColumnTypeLength(index)
	}
	return 0, false
}

func (r *rows) ColumnTypeNullable(index int) (nullable, ok bool) {
	if typed, ok := r.raw.(driver.RowsColumnTypeNullable); ok {
		return typed.ColumnTypeNullable(index)
	}
	return false, false
}

func (r *rows) ColumnTypePrecisionScale(index int) (precision, scale int64, ok bool) {
	if typed, ok := r.raw.(driver.RowsColumnTypePrecisionScale); ok {
		return typed.ColumnTypePrecisionScale(index)
	}
	return 0, 0, false
}

func (r *rows) ColumnTypeScanType(index int) reflect.Type {
	if typed, ok := r.raw.(driver.RowsColumnTypeScanType); ok {
		return typed.ColumnTypeScanType(index)
	}
	return reflect.TypeFor[any]()
}
