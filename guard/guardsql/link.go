package guardsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/weirproject/weir/guard"
)

// maxImplicit bounds the statements that a SQLite connection keeps prepared
// without being asked to.
const maxImplicit = 128

// A link is a real connection to the database. One goroutine uses it at a time.
type link struct {
	raw     driver.Conn
	dialect dialect
	thread  thread // MySQL only
	pg      pgConn // pgx only

	opened, idleSince time.Time
	reused            bool
	broken            bool

	plans    map[string]*plan
	implicit int    // plans without an owner
	swept    uint64 // the registry's generation when plans were last swept
}

// statement is one statement to run.
type statement struct {
	query string
	args  []driver.NamedValue
	owner *prepared // nil unless the program prepared it
}

// A plan is a statement prepared on one link.
type plan struct {
	query  string
	raw    driver.Stmt
	owner  *prepared // nil if the program did not ask for it
	cached bool
	busy   bool // its rows are open
}

// alive reports whether the link can run another statement.
func (l *link) alive() bool {
	if l.broken || l.pg != nil && l.pg.IsClosed() {
		return false
	}
	validator, ok := l.raw.(driver.Validator)
	return !ok || validator.IsValid()
}

// direct reports whether s goes to the driver as text. SQLite spends more on
// parsing a small statement than on running it, so there anything with
// arguments stays prepared. MySQL's limit on prepared statements is shared by
// all its clients, and pgx has a cache of its own.
func (l *link) direct(s statement) bool {
	return s.owner == nil && (l.dialect != sqlite || len(s.args) == 0)
}

func (l *link) exec(ctx context.Context, s statement) (driver.Result, error) {
	if execer, ok := l.raw.(driver.ExecerContext); ok && l.direct(s) {
		args, err := l.convert(nil, s.args)
		if err != nil {
			return nil, err
		}
		if result, err := execer.ExecContext(ctx, s.query, args); !errors.Is(err, driver.ErrSkip) {
			return result, err
		}
	}
	p, args, err := l.bind(ctx, s)
	if err != nil {
		return nil, err
	}
	var result driver.Result
	if execer, ok := p.raw.(driver.StmtExecContext); ok {
		result, err = execer.ExecContext(ctx, args)
	} else {
		err = errNoContext
	}
	l.finish(p, err)
	return result, err
}

// query returns rows, and the plan to finish once they are closed.
func (l *link) query(ctx context.Context, s statement) (driver.Rows, *plan, error) {
	if queryer, ok := l.raw.(driver.QueryerContext); ok && l.direct(s) {
		args, err := l.convert(nil, s.args)
		if err != nil {
			return nil, nil, err
		}
		if rows, err := queryer.QueryContext(ctx, s.query, args); !errors.Is(err, driver.ErrSkip) {
			return rows, nil, err
		}
	}
	p, args, err := l.bind(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	var rows driver.Rows
	if queryer, ok := p.raw.(driver.StmtQueryContext); ok {
		rows, err = queryer.QueryContext(ctx, args)
	} else {
		err = errNoContext
	}
	if err != nil {
		l.finish(p, err)
		return nil, nil, err
	}
	return rows, p, nil
}

func (l *link) begin(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	beginner, ok := l.raw.(driver.ConnBeginTx)
	if !ok {
		return nil, errNoContext
	}
	return beginner.BeginTx(ctx, options)
}

var errNoContext = invalid(errors.New("guardsql: the driver takes no context, so its calls cannot be cancelled"))

func invalid(err error) error { return &guard.Error{Outcome: guard.Invalid, Err: err} }

// bind returns a plan for s, to be finished, and s's arguments as it takes them.
func (l *link) bind(ctx context.Context, s statement) (*plan, []driver.NamedValue, error) {
	p, err := l.plan(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	args, err := l.convert(p.raw, s.args)
	if want := p.raw.NumInput(); err == nil && want >= 0 && want != len(args) {
		err = invalid(fmt.Errorf("sql: expected %d arguments, got %d", want, len(args)))
	}
	if err != nil {
		l.finish(p, nil)
		return nil, nil, err
	}
	return p, args, nil
}

// plan returns s prepared, from the cache if it is there and not being read.
func (l *link) plan(ctx context.Context, s statement) (*plan, error) {
	known := l.plans[s.query]
	if known != nil && !known.busy {
		if s.owner != nil && known.owner != s.owner {
			if known.owner == nil {
				l.implicit--
			}
			known.owner = s.owner
		}
		known.busy = true
		return known, nil
	}
	preparer, ok := l.raw.(driver.ConnPrepareContext)
	if !ok {
		return nil, errNoContext
	}
	raw, err := preparer.PrepareContext(ctx, s.query)
	if err != nil {
		return nil, err
	}
	p := &plan{query: s.query, raw: raw, owner: s.owner, busy: true}
	if known == nil && !l.direct(s) {
		l.cache(p)
	}
	return p, nil
}

func (l *link) cache(p *plan) {
	if p.owner == nil {
		l.implicit++
		for _, other := range l.plans { // in random order
			if l.implicit <= maxImplicit {
				break
			}
			if other.owner == nil && !other.busy {
				l.forget(other)
			}
		}
	}
	p.cached = true
	l.plans[p.query] = p
}

// finish ends a use of p, which may be nil. A schema change can leave a plan
// failing for good, so one that failed is prepared anew.
func (l *link) finish(p *plan, err error) {
	if p == nil {
		return
	}
	p.busy = false
	if !p.cached || err != nil && causeOf(err) == badStatement {
		l.forget(p)
	}
}

func (l *link) forget(p *plan) {
	if p.cached {
		delete(l.plans, p.query)
		if p.owner == nil {
			l.implicit--
		}
	}
	if l.dialect == sqlite || l.alive() { // a server frees them with the session
		_ = p.raw.Close() // a broken connection shows at its next use
	}
}

// sweep closes the plans that the program has closed.
func (l *link) sweep(statements *registry) {
	generation := statements.generation.Load()
	if l.swept == generation {
		return
	}
	l.swept = generation
	for _, p := range l.plans {
		if p.owner != nil && p.owner.closed.Load() && !p.busy {
			l.forget(p)
		}
	}
}

// convert does in place what database/sql does to arguments. It could not ask
// the driver itself, having no real connection at that point.
func (l *link) convert(stmt driver.Stmt, args []driver.NamedValue) ([]driver.NamedValue, error) {
	checker, ok := stmt.(driver.NamedValueChecker)
	if !ok {
		checker, _ = l.raw.(driver.NamedValueChecker)
	}
	for i := 0; i < len(args); i++ {
		err := driver.ErrSkip
		if checker != nil {
			err = checker.CheckNamedValue(&args[i])
		}
		if err == driver.ErrSkip { //nolint:errorlint // as database/sql compares it
			args[i].Value, err = driver.DefaultParameterConverter.ConvertValue(args[i].Value)
		}
		switch {
		case err == nil:
		case errors.Is(err, driver.ErrRemoveArgument):
			args = append(args[:i:i], args[i+1:]...) // a copy, since a retry needs the original
			for j := i; j < len(args); j++ {
				args[j].Ordinal--
			}
			i--
		default:
			return nil, invalid(fmt.Errorf("sql: converting argument $%d type: %w", args[i].Ordinal, err))
		}
	}
	return args, nil
}

func (l *link) close() error {
	l.broken = true
	for _, p := range l.plans {
		l.forget(p)
	}
	return l.raw.Close()
}
