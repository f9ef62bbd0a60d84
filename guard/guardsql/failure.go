package guardsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/internal/deadline"
)

// failure gives a driver's error its outcome, and marks l if it is of no more
// use. cut reports that the context ended the statement.
func (l *link) failure(ctx context.Context, err error) (cut bool, _ error) {
	if _, marked := errors.AsType[*guard.Error](err); marked {
		return false, err
	}
	cause := causeOf(err)
	outcome := cause.outcome()
	if ended := deadline.Err(ctx); ended != nil && outcome != guard.Declined {
		l.broken = l.broken || l.dialect == otherDialect
		return true, ended
	}
	if cause != unknown {
		return false, guard.Fail(outcome, err)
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
