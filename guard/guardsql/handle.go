package guardsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync"

	"github.com/weirproject/weir/guard"
)

// A handle is what database/sql takes for a connection. database/sql picks a
// connection before the driver hears of the call, and serves those who wait for
// one at random. So handles are free and unlimited, and the first statement on
// one passes the gate and then takes a real connection. Both go back when
// database/sql puts the handle back.
type handle struct {
	pool *pool

	// database/sql calls one method at a time; mu keeps out the deadline's watcher.
	mu      sync.Mutex
	session *session // nil until a statement succeeds
}

// operation is something done on a real connection.
type operation func(context.Context, *link) error

func (h *handle) do(ctx context.Context, op operation) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.doLocked(ctx, op)
}

func (h *handle) doLocked(ctx context.Context, op operation) error {
	if hidden, ok := ctx.(willClose); ok {
		ctx = hidden.Context
	}
	if h.session != nil {
		return h.session.do(ctx, op)
	}
	var l *link
	permit, err := h.pool.guard.Hold(ctx, func(permit *guard.Permit) (err error) {
		l, err = h.pool.start(permit.Context(), op)
		return err
	})
	if err == nil {
		h.session = newSession(ctx, h, permit, l)
	}
	return err
}

// start runs a call's first operation, and returns the link if that succeeds.
func (p *pool) start(ctx context.Context, op operation) (*link, error) {
	for {
		l, err := p.take(ctx)
		if err != nil {
			return nil, connectFailure(err)
		}
		// ErrBadConn promises that nothing was sent, so this is not a retry.
		stale, err := p.try(ctx, l, op)
		if err == nil {
			return l, nil
		}
		if !stale {
			return nil, err
		}
		p.countStale()
	}
}

// try releases l unless op succeeds.
func (p *pool) try(ctx context.Context, l *link, op operation) (stale bool, err error) {
	returned, cut := false, false
	defer func() {
		l.broken = l.broken || !returned
		if !returned || err != nil {
			p.release(l, cut)
		}
	}()
	err = op(ctx, l)
	returned = true
	if err == nil {
		return false, nil
	}
	stale = l.reused && errors.Is(err, driver.ErrBadConn)
	cut, err = l.failure(ctx, err)
	return stale && !cut, err
}

func (h *handle) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return h.exec(ctx, statement{query: query, args: args})
}

func (h *handle) exec(ctx context.Context, s statement) (result driver.Result, err error) {
	err = h.do(ctx, func(ctx context.Context, l *link) (err error) {
		result, err = l.exec(ctx, s)
		return err
	})
	return result, err
}

func (h *handle) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return h.query(ctx, statement{query: query, args: args})
}

func (h *handle) query(ctx context.Context, s statement) (driver.Rows, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := new(rows)
	err := h.doLocked(ctx, func(ctx context.Context, l *link) (err error) {
		r.raw, r.plan, err = l.query(ctx, s)
		return err
	})
	if err != nil {
		return nil, err
	}
	r.session, r.scope = h.session, h.session.scope
	h.session.openRows++
	return r, nil
}

func (h *handle) Ping(ctx context.Context) error {
	return h.do(ctx, func(ctx context.Context, l *link) error {
		if pinger, ok := l.raw.(driver.Pinger); ok {
			return pinger.Ping(ctx)
		}
		return nil
	})
}

// CheckNamedValue passes every argument on, for link.convert.
func (h *handle) CheckNamedValue(*driver.NamedValue) error { return nil }

// IsValid is called as the handle goes back to database/sql's pool, which is
// the only sign that a call or a [sql.Conn] is over.
func (h *handle) IsValid() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.resetLocked()
	return true
}

// ResetSession exists so that database/sql keeps handles after a rollback.
func (h *handle) ResetSession(context.Context) error { return nil }

func (h *handle) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.session; s != nil && s.link != nil {
		// The program has given up on this connection, as after a panic in Raw.
		s.link.broken = true
	}
	h.resetLocked()
	return nil
}

func (h *handle) resetLocked() {
	if h.session != nil {
		h.session.close()
		h.session = nil
	}
}
