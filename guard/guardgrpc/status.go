// Package guardgrpc guards both sides of gRPC.
//
// [DialOptions] makes a client's calls through a guard. [Admission] bounds the
// calls that a server works on. The budget travels in gRPC's own grpc-timeout.
// Errors answer to both [status.Code] and [guard.OutcomeOf].
package guardgrpc

import (
	"errors"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirproject/weir/guard"
)

// OutcomeOfCode returns what a dependency's status code says about it.
func OutcomeOfCode(code codes.Code) guard.Outcome {
	switch code {
	case codes.OK:
		return guard.OK
	case codes.Canceled:
		return guard.Canceled
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.PermissionDenied, codes.Unauthenticated,
		codes.FailedPrecondition, codes.Aborted, codes.OutOfRange, codes.Unimplemented:
		return guard.Declined
	case codes.ResourceExhausted:
		return guard.DependencyBusy
	case codes.DeadlineExceeded:
		return guard.Timeout
	default:
		return guard.DependencyFailed
	}
}

// CodeOf returns the status code that answers an outcome.
func CodeOf(outcome guard.Outcome) codes.Code {
	switch outcome {
	case guard.OK:
		return codes.OK
	case guard.Declined:
		return codes.FailedPrecondition
	case guard.Invalid, guard.TooLarge: // ResourceExhausted would invite a retry
		return codes.InvalidArgument
	case guard.Unauthenticated:
		return codes.Unauthenticated
	case guard.Forbidden:
		return codes.PermissionDenied
	case guard.Canceled:
		return codes.Canceled
	case guard.Overloaded, guard.RateLimited:
		return codes.ResourceExhausted
	case guard.BudgetExhausted, guard.Timeout:
		return codes.DeadlineExceeded
	case guard.DependencyBusy, guard.DependencyUnavailable, guard.SwitchedOff, guard.ConnectFailed:
		return codes.Unavailable
	default:
		return codes.Internal
	}
}

// StatusOf returns the status that tells err's outcome, with a RetryInfo detail
// if it has a RetryAfter. It hides err's text, which may hold an address or a
// query.
func StatusOf(err error) *status.Status {
	outcome := guard.OutcomeOf(err)
	s := status.New(CodeOf(outcome), outcome.String())
	if e, ok := errors.AsType[*guard.Error](err); ok && e.RetryAfter > 0 {
		if detailed, err := s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(e.RetryAfter)}); err == nil {
			return detailed
		}
	}
	return s
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

// verdictOf gives a call's error its outcome. connected says whether the call
// reached a server.
func verdictOf(err error, connected bool) error {
	s, ok := status.FromError(err)
	if err == nil || !ok {
		return err
	}
	e := &guard.Error{Outcome: OutcomeOfCode(s.Code()), Err: err}
	// grpc-go reports limits on messages and its own refusals with a server's codes.
	switch message := s.Message(); {
	case s.Code() == codes.Unavailable && !connected:
		e.Outcome = guard.ConnectFailed
	case s.Code() == codes.ResourceExhausted && strings.Contains(message, "larger than max"):
		e.Outcome = guard.Declined
	case s.Code() == codes.Internal && (!connected || strings.HasPrefix(message, "grpc: error while marshaling")):
		e.Outcome = guard.Invalid
	}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			e.RetryAfter = max(info.GetRetryDelay().AsDuration(), 0)
		}
	}
	return e
}

// callError is a guard's error with a status.
type callError struct{ error }

func withStatus(err error) error {
	if err == nil {
		return nil
	}
	return callError{err}
}

func (e callError) Unwrap() error { return e.error }

// GRPCStatus returns gRPC's own status, details and all, unless it is only the
// echo of the guard ending the call.
func (e callError) GRPCStatus() *status.Status {
	if cause, ok := errors.AsType[statusError](e.error); ok && cause.GRPCStatus().Code() != codes.Canceled {
		return cause.GRPCStatus()
	}
	return StatusOf(e.error)
}
