package guardsql

import (
	"database/sql"
	"errors"
	"reflect"

	"github.com/weirproject/weir/guard"
)

// Classify gives [sql.ErrNoRows] the outcome Declined. database/sql makes that
// error itself, so it is the only one of a guarded pool that has no outcome.
// Other errors, and nil, are returned as they are.
func Classify(err error) error {
	if errors.Is(err, sql.ErrNoRows) && guard.OutcomeOf(err) != guard.Declined {
		return guard.Decline(err)
	}
	return err
}

// IsDuplicate reports whether err is a violated primary key or unique index.
func IsDuplicate(err error) bool { return causeOf(err) == duplicate }

// IsConstraint reports whether err is a violated constraint: a key, a foreign
// key, NOT NULL or CHECK.
func IsConstraint(err error) bool {
	cause := causeOf(err)
	return cause == duplicate || cause == constraint
}

// IsBadData reports whether the database refused a value: too long, out of
// range, or not of the column's type.
func IsBadData(err error) bool { return causeOf(err) == badData }

// IsDeadlock reports whether the database gave up on a transaction because of
// another one: a deadlock, a serialization failure or a lock it could not get.
// Running the whole transaction again may succeed, which [Tx] does.
func IsDeadlock(err error) bool { return causeOf(err) == deadlock }

// cause is what a database's error code means, whichever database sent it.
type cause uint8

const (
	unknown    cause = iota // not a database's answer
	duplicate               // a unique key
	constraint              // any other constraint
	badData
	badStatement // syntax, a missing table, no privilege, a raised exception
	deadlock
	crowded  // too many connections
	timedOut // a statement timeout set on the server
	fault
)

func (c cause) outcome() guard.Outcome {
	switch c {
	case duplicate, constraint, badData, badStatement:
		return guard.Declined
	case deadlock, crowded:
		return guard.DependencyBusy
	case timedOut:
		return guard.Timeout
	default:
		return guard.DependencyFailed
	}
}

// The drivers' errors are known by shape, so that a program links only the
// driver it uses.
type (
	postgresError interface {
		error
		SQLState() string
	}
	sqliteError interface {
		error
		Code() int
	}
)

func causeOf(err error) cause {
	if e, ok := errors.AsType[postgresError](err); ok {
		return causeOfState(e.SQLState())
	}
	if e, ok := errors.AsType[sqliteError](err); ok && dialectOf(e) == sqlite {
		return causeOfSQLite(e.Code())
	}
	if number, state, ok := mysqlCodes(err); ok {
		return causeOfMySQL(number, state)
	}
	return unknown
}

// mysqlCodes finds go-sql-driver's MySQLError, which has fields but no methods.
func mysqlCodes(err error) (number uint64, state string, ok bool) {
	value := reflect.Indirect(reflect.ValueOf(err))
	if value.Kind() == reflect.Struct && value.Type().Name() == "MySQLError" {
		n, s := value.FieldByName("Number"), value.FieldByName("SQLState")
		if n.CanUint() && s.Kind() == reflect.Array && s.CanAddr() {
			return n.Uint(), string(s.Bytes()), true
		}
	}
	switch wrapper := err.(type) { //nolint:errorlint // this is the walk along the chain
	case interface{ Unwrap() error }:
		return mysqlCodes(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			if number, state, ok = mysqlCodes(inner); ok {
				break
			}
		}
	}
	return number, state, ok
}

func causeOfState(state string) cause {
	switch state {
	case "23505":
		return duplicate
	case "40001", "40P01", "55P03":
		return deadlock
	case "53300":
		return crowded
	case "57014":
		return timedOut
	}
	switch state[:min(2, len(state))] {
	case "23", "44":
		return constraint
	case "22":
		return badData
	case "02", "0A", "21", "25", "27", "2B", "2F", "34", "38", "3B", "3F", "42", "45", "54", "55", "P0":
		return badStatement
	}
	return fault
}

func causeOfMySQL(number uint64, state string) cause {
	switch number {
	case 1022, 1062, 1586:
		return duplicate
	case 1364, 3819: // a column without a default; CHECK
		return constraint
	case 1265, 1366, 1367: // truncated; not of the column's type
		return badData
	case 1052, 1093, 1111, 1193, 1210, 1267, 1295, 1390, 1644: // mistakes with a misleading SQLSTATE
		return badStatement
	case 1205, 3572: // lock wait timeout; NOWAIT
		return deadlock
	case 1040, 1203, 1226, 1461: // limits on connections and prepared statements
		return crowded
	case 1969, 3024: // max_statement_time; max_execution_time
		return timedOut
	}
	return causeOfState(state)
}

func causeOfSQLite(code int) cause {
	const (
		genericError, busy, locked, readOnly, tooBig       = 1, 5, 6, 8, 18
		anyConstraint, mismatch, notAuthorized, outOfRange = 19, 20, 23, 25
		primaryKey, unique, rowID, dataType                = 1555, 2067, 2579, 3091
	)
	switch code {
	case primaryKey, unique, rowID:
		return duplicate
	case dataType:
		return badData
	case readOnly: // its extended codes are faults of the file
		return badStatement
	}
	switch code & 0xff {
	case anyConstraint:
		return constraint
	case tooBig, mismatch:
		return badData
	case genericError, notAuthorized, outOfRange:
		return badStatement
	case busy, locked:
		return deadlock
	}
	return fault
}
