package guardgrpc

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/peer"

	"github.com/weirproject/weir/guard"
)

// DialOptions returns both interceptors, and two settings that leave decisions
// to the guard: a service config's retry policy is ignored, and a lost server is
// looked for as often as the breaker probes, not every two minutes.
func DialOptions(g *guard.Guard) []grpc.DialOption {
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = g.Config().Breaker.ProbeInterval
	reconnect.BaseDelay = min(100*time.Millisecond, reconnect.MaxDelay)
	return []grpc.DialOption{
		grpc.WithChainUnaryInterceptor(UnaryClientInterceptor(g)),
		grpc.WithChainStreamInterceptor(StreamClientInterceptor(g)),
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 3 * time.Second}),
	}
}

// UnaryClientInterceptor makes each call through g. Waiting for a connection or
// for an HTTP/2 stream spends the call's time.
func UnaryClientInterceptor(g *guard.Guard) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		return withStatus(g.Do(ctx, func(ctx context.Context) error {
			var server peer.Peer
			err := invoke(ctx, method, request, reply, conn, append(slices.Clip(options), grpc.Peer(&server))...)
			return verdictOf(err, server.Addr != nil)
		}))
	}
}

// StreamClientInterceptor opens each stream through g. The stream holds its slot
// until it has been read to its end, has failed, or its context has ended. Only
// opening it is ever retried.
//
// The guard's timeout covers the whole stream. Under [guard.Streaming] it covers
// each wait for the server instead.
func StreamClientInterceptor(g *guard.Guard) grpc.StreamClientInterceptor {
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
		s := &clientStream{oneReply: !desc.ServerStreams, sentAll: !desc.ClientStreams}
		permit, err := g.Hold(ctx, func(permit *guard.Permit) (err error) {
			s.ClientStream, err = open(permit.Context(), desc, conn, method, options...)
			return verdictOf(err, false)
		})
		if err != nil {
			return nil, withStatus(err)
		}
		s.begin(permit)
		return s, nil
	}
}
