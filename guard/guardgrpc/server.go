package guardgrpc

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/weirproject/weir/guard"
)

// Admission is a server's door. A call waits briefly for a slot in the gate
// (20 ms by default) and is otherwise answered ResourceExhausted, with a
// RetryInfo. A handler's error that has an outcome but no status is answered
// with [StatusOf]. The standard health service is never held up.
type Admission struct {
	// Gate bounds the calls in progress. A stream holds its slot to its end.
	Gate *guard.Gate

	// Budget becomes the deadline of a unary call's context. It starts before the
	// wait for a slot. Zero sets none. Streams have none of their own.
	Budget time.Duration

	// Trusted reports whether a caller's grpc-timeout may shorten the budget.
	// When another caller's runs out, that counts as the caller leaving. Nil
	// trusts nobody.
	Trusted func(context.Context) bool

	// Class names the call's traffic class, which then also applies to the
	// guarded calls that the handler makes. Nil or "" leaves the context's.
	Class func(ctx context.Context, fullMethod string) string
}

// ServerOptions returns both interceptors.
func (a Admission) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(a.Unary), grpc.ChainStreamInterceptor(a.Stream)}
}

// Unary is a [grpc.UnaryServerInterceptor].
func (a Admission) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	err = a.admit(ctx, info.FullMethod, a.Budget, func(ctx context.Context) (err error) {
		reply, err = handle(ctx, request)
		return err
	})
	return reply, err
}

// Stream is a [grpc.StreamServerInterceptor].
func (a Admission) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return a.admit(stream.Context(), info.FullMethod, 0, func(ctx context.Context) error {
		return handle(server, serverStream{stream, ctx})
	})
}

type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s serverStream) Context() context.Context { return s.ctx }

func (a *Admission) admit(ctx context.Context, method string, budget time.Duration, handle func(context.Context) error) error {
	if strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return handle(ctx)
	}
	ctx, cancel := a.withBudget(ctx, budget)
	defer cancel()
	if a.Class != nil {
		if class := a.Class(ctx, method); class != "" {
			ctx = guard.WithClass(ctx, class)
		}
	}
	slot, err := a.Gate.Enter(ctx)
	if err != nil {
		return StatusOf(err).Err()
	}
	defer slot.Release()

	if err = handle(ctx); err == nil {
		return nil
	}
	if _, hasStatus := errors.AsType[statusError](err); !hasStatus {
		if _, hasOutcome := errors.AsType[*guard.Error](err); hasOutcome {
			return StatusOf(err).Err()
		}
	}
	return err
}

func (a *Admission) withBudget(caller context.Context, budget time.Duration) (ctx context.Context, cancel func()) {
	_, asked := caller.Deadline()
	untrusted := asked && (a.Trusted == nil || !a.Trusted(caller))
	if ctx = caller; untrusted {
		ctx = context.WithoutCancel(caller)
	}
	var end context.CancelFunc
	switch {
	case budget > 0:
		ctx, end = context.WithTimeout(ctx, budget)
	case untrusted:
		ctx, end = context.WithCancel(ctx)
	default:
		return ctx, func() {}
	}
	if !untrusted {
		return ctx, end
	}
	stop := context.AfterFunc(caller, end)
	return ctx, func() {
		stop()
		end()
	}
}
