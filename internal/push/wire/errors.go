package wire

import (
	"errors"
	"fmt"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/push/socket"
)

// Error is the protocol's answer to a command or an API call that failed.
type Error struct {
	Code      uint32
	Message   string
	Temporary bool // SDKs try again
}

// The errors, with Centrifugo's codes and wording.
var (
	ErrInternal          = &Error{100, "internal server error", true}
	ErrUnknownChannel    = &Error{102, "unknown channel", false}
	ErrPermissionDenied  = &Error{103, "permission denied", false}
	ErrMethodNotFound    = &Error{104, "method not found", false}
	ErrAlreadySubscribed = &Error{105, "already subscribed", false}
	ErrLimitExceeded     = &Error{106, "limit exceeded", false}
	ErrBadRequest        = &Error{107, "bad request", false}
	ErrNotAvailable      = &Error{108, "not available", false}
	ErrTokenExpired      = &Error{109, "token expired", false}
	ErrTooManyRequests   = &Error{111, "too many requests", true}
	ErrUnrecoverable     = &Error{112, "unrecoverable position", false}
)

func (e *Error) Error() string { return e.Message }

// Because returns the same error with its cause, which the client will read.
func (e *Error) Because(format string, args ...any) *Error {
	return &Error{e.Code, e.Message + ": " + fmt.Sprintf(format, args...), e.Temporary}
}

// Proto returns the error as it is sent.
func (e *Error) Proto() *protocol.Error {
	return &protocol.Error{Code: e.Code, Message: e.Message, Temporary: e.Temporary}
}

// ErrorOf returns the Error in err's chain, or else a temporary one that tells
// err's outcome and hides its text.
func ErrorOf(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	switch outcome := guard.OutcomeOf(err); outcome {
	case guard.Overloaded, guard.RateLimited, guard.DependencyBusy:
		return ErrTooManyRequests.Because("%s", outcome)
	default:
		return ErrInternal.Because("%s", outcome)
	}
}

// Disconnect is an error that ends the connection. From 3500 to 3999 its code is
// final: SDKs do not connect again.
type Disconnect socket.Reason

// The disconnects beside those of package socket.
var (
	DisconnectInternal              = Disconnect(socket.InternalError)
	DisconnectTooMany               = Disconnect(socket.TooMany)
	DisconnectExpired               = Disconnect{3005, "connection expired"}
	DisconnectSubscriptionExpired   = Disconnect{3006, "subscription expired"}
	DisconnectInsufficientState     = Disconnect{3010, "insufficient state"}
	DisconnectInvalidToken          = Disconnect{3500, "invalid token"}
	DisconnectBadRequest            = Disconnect{3501, "bad request"}
	DisconnectForced                = Disconnect{3503, "force disconnect"}
	DisconnectConnectionLimit       = Disconnect{3504, "connection limit"}
	DisconnectChannelLimit          = Disconnect{3505, "channel limit"}
	DisconnectInappropriateProtocol = Disconnect{3506, "inappropriate protocol"}
	DisconnectPermissionDenied      = Disconnect{3507, "permission denied"}
	DisconnectNotAvailable          = Disconnect{3508, "not available"}
)

// MaxReasonBytes is what a close frame has room for.
const MaxReasonBytes = 123

func (d Disconnect) Error() string { return d.Text }

// Because returns the same disconnect with its cause, in a few ASCII words.
func (d Disconnect) Because(cause string) Disconnect {
	return Disconnect{d.Code, d.Text + ": " + cause}
}

// Why the server ends a subscription. From 2500 on, SDKs subscribe again.
var (
	UnsubscribeServer            = &protocol.Unsubscribe{Code: 2000, Reason: "server unsubscribe"}
	UnsubscribeInsufficientState = &protocol.Unsubscribe{Code: 2500, Reason: "insufficient state"}
	UnsubscribeExpired           = &protocol.Unsubscribe{Code: 2501, Reason: "subscription expired"}
)

// FlagRejectUnrecovered in a subscribe asks for ErrUnrecoverable in place of recovered: false.
const FlagRejectUnrecovered = 2
