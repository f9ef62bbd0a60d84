package guardsql

import (
	"cmp"
	"context"
	"errors"

	"github.com/weirproject/weir/guard"
)

// A session is a slot and a link, held from a handle's first statement until
// the handle goes back: for one statement and its rows, for a transaction, or
// for the life of a [sql.Conn]. It is guarded by the handle's mutex.
//
// The permit is paused except while the driver works, so the program's own time
// is never held against the database.
type session struct {
	handle   *handle
	permit   *guard.Permit
	borrowed bool  // Tx releases the permit
	link     *link // nil once it has gone back

	scope    scope // of the latest statement
	tx       *tx   // nil outside a transaction
	openRows int

	verdict error // the latest statement's
	lost    error // why nothing more can run
	cut     bool  // a context ended a statement
}

// A scope is the context that a statement or a transaction runs under.
type scope struct {
	ctx    context.Context
	caller context.Context // what ctx was made from
	cancel func()          // nil if ctx belongs to someone else
	later  bool            // it began after the permit's own call, on a sql.Conn
}

func (s scope) end() {
	if s.cancel != nil {
		s.cancel()
	}
}

func newSession(caller context.Context, h *handle, permit *guard.Permit, l *link) *session {
	permit.Pause()
	return &session{handle: h, permit: permit, link: l, scope: scope{ctx: permit.Context(), caller: caller}}
}

// do runs an operation after the first.
func (s *session) do(ctx context.Context, op operation) error {
	if s.lost != nil {
		return s.lost
	}
	if s.openRows == 0 { // otherwise the rows end it
		s.scope.end()
	}
	s.scope = s.scopeFor(ctx)
	driverCtx := s.scope.ctx
	if s.tx != nil && s.tx.unwatched(s.scope) {
		driverCtx = context.Background()
	}
	return s.run(s.scope, func() error { return op(driverCtx, s.link) })
}

func (s *session) scopeFor(ctx context.Context) scope {
	if s.tx == nil {
		// A sql.Conn keeps its one slot, but each statement has a timeout.
		if s.handle.pool.observing {
			return scope{ctx: ctx, caller: ctx, later: true}
		}
		timed, cancel := context.WithTimeout(ctx, cmp.Or(guard.OptionsOf(ctx).Timeout, s.handle.pool.timeout))
		return scope{ctx: timed, caller: ctx, cancel: cancel, later: true}
	}
	outer := s.tx.scope
	if done := ctx.Done(); done == nil || done == outer.caller.Done() {
		return scope{ctx: outer.ctx, caller: outer.caller, later: outer.later}
	}
	both, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(outer.ctx, func() { cancel(outer.ctx.Err()) })
	return scope{ctx: both, caller: ctx, later: outer.later, cancel: func() { stop(); cancel(nil) }}
}

// run calls the driver, unless time is up.
func (s *session) run(sc scope, call func() error) error {
	if sc.ctx.Err() != nil {
		return s.expire(sc)
	}
	s.permit.Resume()
	err := call()
	if err == nil {
		s.verdict = nil
		s.permit.Pause()
		return nil
	}
	cut, err := s.link.failure(sc.ctx, err)
	err = s.explain(sc, err, true)
	if cut || !s.link.alive() {
		s.abort(err, cut)
		return err
	}
	s.verdict = err
	s.permit.Pause()
	return err
}

// expire ends a session whose time ran out while the program had the turn.
func (s *session) expire(sc scope) error {
	err := s.explain(sc, endOf(sc.ctx), false)
	s.abort(err, s.openRows > 0)
	return err
}

func (s *session) explain(sc scope, err error, inDriver bool) error {
	if !sc.later {
		return s.permit.Explain(err)
	}
	e := &guard.Error{Outcome: guard.OutcomeOf(err), Dependency: s.handle.pool.guard.Name(), Err: err}
	if marked, ok := errors.AsType[*guard.Error](err); ok {
		e.Err = marked.Err
	}
	if e.Outcome == guard.BudgetExhausted && inDriver && s.tx == nil && sc.caller.Err() == nil {
		e.Outcome = guard.Timeout
	}
	return e
}

// abort ends the session early. Open rows keep the link until they are closed,
// since the program may be reading from its buffer.
func (s *session) abort(err error, cut bool) {
	if s.lost != nil {
		return
	}
	s.lost, s.cut = err, cut
	if s.openRows == 0 {
		s.releaseLink()
	}
	if !s.borrowed {
		_ = s.permit.Release(err) // the program has err already
	}
}

func (s *session) releaseLink() {
	l := s.link
	if l == nil {
		return
	}
	if s.tx != nil {
		s.tx.abandon(l)
	}
	s.link = nil
	s.handle.pool.release(l, s.cut)
}

// close is the ordinary end. The link goes back first, so that whoever gets the
// slot finds it.
func (s *session) close() {
	s.releaseLink()
	s.scope.end()
	if s.lost != nil {
		return
	}
	s.lost = errSessionOver
	s.permit.Resume()
	if !s.borrowed {
		_ = s.permit.Release(s.verdict) // the program has seen it
	}
}

var errSessionOver = errors.New("guardsql: the connection has gone back to the pool")
