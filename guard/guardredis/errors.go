package guardredis

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// Classify gives [redis.Nil] and [redis.TxFailedErr] the outcome Declined.
// Programs compare those two with ==, so they are the only errors of a guarded
// client that carry no outcome. Other errors, and nil, are returned as they are.
func Classify(err error) error {
	if (errors.Is(err, redis.Nil) || errors.Is(err, redis.TxFailedErr)) && guard.OutcomeOf(err) != guard.Declined {
		return guard.Decline(err)
	}
	return err
}

var errMiss = guard.Decline(redis.Nil)

// verdictOf gives an error of go-redis its outcome. Where the deadline caused
// it, the guard has the last word.
func verdictOf(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, redis.Nil):
		return errMiss
	case errors.Is(err, redis.ErrClosed):
		return guard.Fail(guard.Canceled, err)
	case errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted):
		return guard.Busy(err, 0)
	}
	if reply, ok := errors.AsType[redis.Error](err); ok {
		return guard.Fail(outcomeOfReply(reply.Error()), err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return guard.Fail(guard.ConnectFailed, err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return guard.Fail(guard.ConnectFailed, err)
	}
	if strings.HasPrefix(err.Error(), "redis: can't marshal") {
		return guard.Fail(guard.Invalid, err)
	}
	return err
}

func outcomeOfReply(reply string) guard.Outcome {
	switch code, rest, _ := strings.Cut(reply, " "); code {
	case "LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN", "READONLY", "OOM", "MISCONF", "NOREPLICAS", "MOVED", "ASK":
		return guard.DependencyFailed
	case "NOAUTH", "WRONGPASS":
		return guard.ConnectFailed
	case "TRYAGAIN":
		return guard.DependencyBusy
	case "ERR":
		if strings.HasPrefix(rest, "max number of clients") {
			return guard.DependencyBusy
		}
	}
	return guard.Declined
}

// resultOf returns what the program gets, given go-redis's error for a command
// and the guard's for the call that it was part of.
func resultOf(own, call error) error {
	if errors.Is(own, redis.Nil) {
		return redis.Nil
	}
	if errors.Is(own, redis.TxFailedErr) {
		return redis.TxFailedErr
	}
	reply, ok := errors.AsType[redis.Error](own)
	if !ok {
		return call
	}
	marked := &guard.Error{Outcome: outcomeOfReply(reply.Error()), Err: own}
	if whole, ok := errors.AsType[*guard.Error](call); ok {
		marked.Dependency = whole.Dependency
	}
	return replyError{reply.Error(), marked}
}

// replyError is the server's error with an outcome. It keeps the text and the
// type that programs look for, as in BUSYGROUP and [redis.Error].
type replyError struct {
	text   string
	marked *guard.Error
}

func (e replyError) Error() string { return e.text }
func (e replyError) Unwrap() error { return e.marked }
func (e replyError) RedisError()   {}
