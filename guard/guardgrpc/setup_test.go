package guardgrpc_test

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardgrpc"
	"github.com/weirproject/weir/internal/guardtest"
)

const short = 200 * time.Millisecond

// service answers a unary call, and each message of a stream, as work says.
type service struct {
	pb.UnimplementedTestServiceServer
	work func(context.Context) error
}

func (s service) UnaryCall(ctx context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if code := codes.Code(request.GetResponseStatus().GetCode()); code != codes.OK {
		return nil, status.Error(code, "because")
	}
	return &pb.SimpleResponse{Payload: &pb.Payload{Body: make([]byte, request.GetResponseSize())}}, s.work(ctx)
}

func (s service) StreamingOutputCall(request *pb.StreamingOutputCallRequest, stream pb.TestService_StreamingOutputCallServer) error {
	for range request.GetResponseParameters() {
		if err := stream.Send(new(pb.StreamingOutputCallResponse)); err != nil {
			return err
		}
	}
	return s.work(stream.Context())
}

func (s service) StreamingInputCall(stream pb.TestService_StreamingInputCallServer) error {
	var count int32
	for _, err := stream.Recv(); err == nil; _, err = stream.Recv() {
		count++
	}
	return stream.SendAndClose(&pb.StreamingInputCallResponse{AggregatedPayloadSize: count})
}

func (s service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		_, err := stream.Recv()
		if err == nil {
			err = s.work(stream.Context())
		}
		if err == nil {
			err = stream.Send(new(pb.StreamingOutputCallResponse))
		}
		if err != nil {
			return err
		}
	}
}

func succeed(context.Context) error { return nil }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func serve(t testing.TB, work func(context.Context) error, options ...grpc.ServerOption) (addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(options...)
	pb.RegisterTestServiceServer(server, service{work: work})
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func dial(t testing.TB, addr string, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// guarded returns a guarded client. Its timeout is generous unless config sets one.
func guarded(t testing.TB, addr string, config guard.Config) (pb.TestServiceClient, *guard.Guard) {
	t.Helper()
	g := guardtest.New(t, config)
	return pb.NewTestServiceClient(dial(t, addr, guardgrpc.DialOptions(g)...)), g
}

func call(ctx context.Context, client pb.TestServiceClient) error {
	_, err := client.UnaryCall(ctx, new(pb.SimpleRequest))
	return err
}

func want(t testing.TB, err error, outcome guard.Outcome, code codes.Code) {
	t.Helper()
	if guard.OutcomeOf(err) != outcome || status.Code(err) != code {
		t.Errorf("got %v and %v (%v), want %v and %v", guard.OutcomeOf(err), status.Code(err), err, outcome, code)
	}
}
