package guardsql

import (
	"context"
	"database/sql/driver"

	"github.com/weirproject/weir/guard"
)

// tx is a transaction as database/sql sees it.
type tx struct {
	session *session
	scope   scope
	raw     driver.Tx
	watcher *watcher
	locked  bool // a statement has run
}

func (h *handle) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := new(tx)
	begin := func(ctx context.Context, l *link) (err error) {
		t.raw, err = l.begin(ctx, options)
		return err
	}
	if permit, ok := ctx.Value(permitKey{}).(*guard.Permit); ok {
		l, err := h.pool.start(permit.Context(), begin)
		if err != nil {
			return nil, err
		}
		h.session = newSession(ctx, h, permit, l)
		h.session.borrowed = true
	} else if err := h.doLocked(ctx, begin); err != nil {
		return nil, err
	}
	s := h.session
	t.session, t.scope = s, s.scope
	s.tx, s.scope.cancel = t, nil
	t.watcher = s.watch(t.scope)
	return t, nil
}

// unwatched reports whether a statement can do without the driver watching its
// context, which costs SQLite a goroutine each time. The session's watcher
// interrupts it instead. That cannot end a wait for a lock, but only a
// transaction's first statement waits for one.
func (t *tx) unwatched(sc scope) bool {
	locked := t.locked
	t.locked = true
	return locked && sc.cancel == nil && t.session.handle.pool.settings.interrupt != nil
}

// abandon rolls back without waiting for a server, which does that by itself
// when its client is gone.
func (t *tx) abandon(l *link) {
	t.watcher.stop()
	if l.dialect != sqlite {
		l.broken = true
	} else if err := t.raw.Rollback(); err != nil && causeOf(err) != badStatement {
		l.broken = true // badStatement means that an interrupt has rolled back already
	}
}

func (t *tx) Commit() error { return t.end("COMMIT", t.raw.Commit) }

func (t *tx) Rollback() error {
	// A transaction whose session is lost is rolled back for certain.
	_ = t.end("ROLLBACK", t.raw.Rollback)
	return nil
}

func (t *tx) end(verb string, plain func() error) error {
	s := t.session
	s.handle.mu.Lock()
	defer s.handle.mu.Unlock()
	defer t.scope.end()
	if s.lost != nil {
		return s.lost
	}
	verdict := s.verdict
	err := s.run(t.scope, func() (err error) {
		t.watcher.stop()
		if s.link.dialect == mysql { // its Commit and Rollback cannot be cancelled
			_, err = s.link.exec(t.scope.ctx, statement{query: verb})
		} else {
			err = plain()
		}
		if err == nil || verb == "COMMIT" && causeOf(err) != unknown {
			s.tx = nil // the database has answered, so it is over
		}
		return err
	})
	switch {
	case s.tx != nil:
		s.abort(err, false)
	case err == nil && verb == "ROLLBACK":
		s.verdict = verdict
	}
	return err
}
