package guardsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
)

// prepared is a query that the program holds prepared. Each link prepares it at
// its first use there, and keeps it until the program closes it.
type prepared struct {
	query  string
	users  int // guarded by the registry's mutex
	closed atomic.Bool
}

// registry holds a pool's prepared queries.
type registry struct {
	generation atomic.Uint64 // moves when one is closed

	mu      sync.Mutex
	queries map[string]*prepared
}

// use returns the entry for query, and whether the program had it already.
func (r *registry) use(query string) (p *prepared, known bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p, known = r.queries[query]; !known {
		if r.queries == nil {
			r.queries = map[string]*prepared{}
		}
		p = &prepared{query: query}
		r.queries[query] = p
	}
	p.users++
	return p, known
}

func (r *registry) drop(p *prepared) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.users--; p.users == 0 {
		delete(r.queries, p.query)
		p.closed.Store(true)
		r.generation.Add(1)
	}
}

// PrepareContext asks the database only about a query that is new to the pool.
// database/sql prepares a statement again on every handle it meets.
func (h *handle) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	owner, known := h.pool.statements.use(query)
	if !known {
		if err := h.check(ctx, owner); err != nil {
			h.pool.statements.drop(owner)
			return nil, err
		}
	}
	return &stmt{h, owner}, nil
}

func (h *handle) check(ctx context.Context, owner *prepared) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	alone := h.session == nil
	err := h.doLocked(ctx, func(ctx context.Context, l *link) error {
		p, err := l.plan(ctx, statement{query: owner.query, owner: owner})
		l.finish(p, err)
		return err
	})
	if alone {
		h.resetLocked() // so that the statement which follows is a call of its own
	}
	return err
}

// stmt is a prepared statement as database/sql sees it.
type stmt struct {
	handle *handle
	owner  *prepared
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.handle.exec(ctx, statement{s.owner.query, args, s.owner})
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.handle.query(ctx, statement{s.owner.query, args, s.owner})
}

// NumInput leaves counting to the link that runs the statement.
func (s *stmt) NumInput() int { return -1 }

func (s *stmt) Close() error {
	h := s.handle
	h.pool.statements.drop(s.owner)
	h.mu.Lock()
	defer h.mu.Unlock()
	// A long session must not pile up the statements it has closed.
	if h.session != nil && h.session.lost == nil && h.session.openRows == 0 {
		h.session.link.sweep(&h.pool.statements)
	}
	return nil
}

// database/sql calls these only on drivers that lack the forms with a context.

func (s *stmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (s *stmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
func (h *handle) Prepare(string) (driver.Stmt, error)      { return nil, errors.ErrUnsupported }
func (h *handle) Begin() (driver.Tx, error)                { return nil, errors.ErrUnsupported }
