package guardsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
)

// failure gives a driver's error its outcome, and marks l if it is of no more
// use. cut reports that the context ended the statement.
func (l *link) failure(ctx context.Context, err error) (cut bool, _ error) {
	if _, marked := errors.AsType[*guard.Error](err); marked {
		return false, err
	}
	cause := causeOf(err)
	outcome := cause.outcome()
	if ended(ctx) && outcome != guard.Declined {
		l.broken = l.broken || l.dialect == otherDialect
		return true, endOf(ctx)
	}
	if cause != unknown {
		return false, guard.Fail(outcome, err)
	}
	if l.dialect == postgres && strings.Contains(err.Error(), "invalid body length: expected at most") {
		l.broken = true // by a row past the program's own SetMaxBodyLen, which is an answer
		return true, guard.Decline(err)
	}
	if _, network := errors.AsType[net.Error](err); network || errors.Is(err, driver.ErrBadConn) {
		l.broken = true
	}
	switch {
	case !l.alive():
		return false, guard.Fail(guard.DependencyFailed, hideBadConn(err))
	case l.dialect != otherDialect:
		return false, invalid(err) // the driver refused it before the database saw it
	}
	return false, err // for Config.Classify
}

// ended does not wait for the context's timer: a socket that was given the same
// deadline often fails a moment before that fires.
func ended(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && time.Until(deadline) <= 0
}

// endOf returns why ctx ended, also if it is two contexts merged.
func endOf(ctx context.Context) error {
	if ctx.Err() == nil || errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// connectFailure gives an outcome to an error met before any statement was sent.
func connectFailure(err error) error {
	if _, marked := errors.AsType[*guard.Error](err); marked {
		return err
	}
	if cause := causeOf(err); cause == crowded || cause == deadlock {
		return guard.Fail(guard.DependencyBusy, err)
	}
	// If a context's end caused it, the guard corrects the outcome.
	return guard.Fail(guard.ConnectFailed, hideBadConn(err))
}

// hideBadConn keeps database/sql from trying twice more on its own.
func hideBadConn(err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		return fmt.Errorf("%v", err) //nolint:errorlint // the point is to break the chain
	}
	return err
}
