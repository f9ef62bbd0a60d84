package guardgrpc_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardgrpc"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

func TestCodesKeepTheirStatusAndGetAnOutcome(t *testing.T) {
	client, g := guarded(t, serve(t, succeed), guard.Config{})
	answer := func(code codes.Code) error {
		_, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(code)}})
		if code != codes.OK && status.Convert(err).Message() != "because" {
			t.Errorf("%v: the message became %q", code, status.Convert(err).Message())
		}
		return err
	}
	for range 60 {
		want(t, answer(codes.NotFound), guard.Declined, codes.NotFound)
	}
	for code, outcome := range map[codes.Code]guard.Outcome{
		codes.OK: guard.OK, codes.PermissionDenied: guard.Declined, codes.ResourceExhausted: guard.DependencyBusy,
		codes.DeadlineExceeded: guard.Timeout, codes.Unavailable: guard.DependencyFailed, codes.Internal: guard.DependencyFailed,
	} {
		want(t, answer(code), outcome, code)
	}
	_, err := client.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseSize: 100}, grpc.MaxCallRecvMsgSize(10))
	want(t, err, guard.Declined, codes.ResourceExhausted)
	_, err = client.UnaryCall(t.Context(), &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Message: "\xff"}})
	want(t, err, guard.Invalid, codes.Internal)
	if changes := g.Stats().BreakerChanges; changes != 0 {
		t.Errorf("%d breaker changes", changes)
	}
	g.ForceBreaker(guard.ForcedOpen)
	want(t, call(t.Context(), client), guard.DependencyUnavailable, codes.Unavailable)
}

func TestUnreachableServerIsConnectFailed(t *testing.T) {
	client, g := guarded(t, testbed.FreeAddr(t), guard.Config{})
	want(t, call(t.Context(), client), guard.ConnectFailed, codes.Unavailable)
	_, err := client.FullDuplexCall(t.Context())
	want(t, err, guard.ConnectFailed, codes.Unavailable)
	guardtest.WantSlotsBack(t, g)
}

func TestOnlySafeCallsAreRetriedAndRetryInfoIsHonoured(t *testing.T) {
	var runs atomic.Int32
	var after atomic.Int64
	client, _ := guarded(t, serve(t, func(context.Context) error {
		runs.Add(1)
		return guardgrpc.StatusOf(&guard.Error{Outcome: guard.Overloaded, RetryAfter: time.Duration(after.Load())}).Err()
	}), guard.Config{})
	for _, c := range []struct {
		ctx   context.Context
		after time.Duration
		runs  int32
	}{{t.Context(), 0, 1}, {guard.Idempotent(t.Context()), 0, 3}, {guard.Idempotent(t.Context()), time.Hour, 1}} {
		runs.Store(0)
		after.Store(int64(c.after))
		err := call(c.ctx, client)
		if e, _ := errors.AsType[*guard.Error](err); e == nil || e.RetryAfter != c.after || runs.Load() != c.runs {
			t.Errorf("%v after %d runs, want %d", err, runs.Load(), c.runs)
		}
	}
}

func TestWaitingForAStreamSpendsTheBudget(t *testing.T) {
	var runs atomic.Int32
	client, g := guarded(t, serve(t, func(ctx context.Context) error {
		runs.Add(1)
		return hang(ctx)
	}, grpc.MaxConcurrentStreams(1)), guard.Config{})
	holder, leave := context.WithCancel(t.Context())
	held := make(chan error)
	go func() { held <- call(holder, client) }()
	testbed.Eventually(t, "the only stream is taken", func() bool { return runs.Load() == 1 })

	want(t, call(guard.WithTimeout(t.Context(), short), client), guard.Timeout, codes.DeadlineExceeded)
	if runs.Load() != 1 {
		t.Error("the second call had a stream")
	}
	leave()
	want(t, <-held, guard.Canceled, codes.Canceled)
	guardtest.WantSlotsBack(t, g)
}

func twoMessages(ctx context.Context, t testing.TB, client pb.TestServiceClient) pb.TestService_StreamingOutputCallClient {
	t.Helper()
	stream, err := client.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{ResponseParameters: []*pb.ResponseParameters{{}, {}}})
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func readAll(stream pb.TestService_StreamingOutputCallClient) (count int, err error) {
	for _, err = stream.Recv(); err == nil; _, err = stream.Recv() {
		count++
	}
	return count, err
}

func TestStreamHoldsItsSlotToItsEnd(t *testing.T) {
	client, g := guarded(t, serve(t, succeed), guard.Config{MaxInFlight: 1, MaxWait: -1})
	stream := twoMessages(t.Context(), t, client)
	want(t, call(t.Context(), client), guard.DependencyBusy, codes.Unavailable)
	if count, err := readAll(stream); count != 2 || err != io.EOF { //nolint:errorlint // programs compare it
		t.Errorf("%d messages, %v", count, err)
	}

	upload, err := client.StreamingInputCall(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_ = upload.Send(new(pb.StreamingInputCallRequest))
	if reply, err := upload.CloseAndRecv(); reply.GetAggregatedPayloadSize() != 1 {
		t.Errorf("reply = %v, %v", reply, err)
	}

	abandoned, leave := context.WithCancel(t.Context())
	twoMessages(abandoned, t, client)
	leave()
	guardtest.WantSlotsBack(t, g)
	if outcomes := g.Stats().Outcomes; outcomes[guard.OK] != 2 || outcomes[guard.Canceled] != 1 {
		t.Errorf("outcomes = %v", outcomes)
	}
}

func TestStalledStreamTimesOutButAnUnreadOneBlamesNobody(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		client, g := guarded(t, serve(t, hang), guard.Config{Timeout: slow * short})
		twoMessages(t.Context(), t, client)
		guardtest.WantSlotsBack(t, g)
		if outcomes := g.Stats().Outcomes; outcomes[guard.BudgetExhausted] != 1 {
			t.Errorf("outcomes = %v", outcomes)
		}
		_, err := readAll(twoMessages(t.Context(), t, client))
		want(t, err, guard.Timeout, codes.DeadlineExceeded)
	})
}

func TestStreamingOutlivesTheTimeoutUntilTheServerStalls(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		var stall atomic.Bool
		timeout := slow * short
		client, g := guarded(t, serve(t, func(ctx context.Context) error {
			if stall.Load() {
				return hang(ctx)
			}
			return nil
		}), guard.Config{Timeout: timeout})
		stream, err := client.FullDuplexCall(guard.Streaming(t.Context()))
		if err != nil {
			t.Fatal(err)
		}
		// The server is asked nothing for longer than the timeout, while Recv waits.
		time.AfterFunc(timeout*3/2, func() { _ = stream.Send(new(pb.StreamingOutputCallRequest)) })
		if _, err := stream.Recv(); err != nil {
			t.Fatal(err)
		}
		stall.Store(true)
		_ = stream.Send(new(pb.StreamingOutputCallRequest))
		_, err = stream.Recv()
		want(t, err, guard.Timeout, codes.DeadlineExceeded)
		guardtest.WantSlotsBack(t, g)
	})
}

func BenchmarkUnary(b *testing.B) {
	addr := serve(b, succeed)
	withGuard, _ := guarded(b, addr, guard.Config{})
	run := func(client pb.TestServiceClient, timed bool) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				ctx, cancel := context.Background(), func() {}
				if timed {
					ctx, cancel = context.WithTimeout(ctx, time.Minute)
				}
				if err := call(ctx, client); err != nil {
					b.Fatal(err)
				}
				cancel()
			}
		}
	}
	b.Run("timeout", run(pb.NewTestServiceClient(dial(b, addr)), true))
	b.Run("guarded", run(withGuard, false))
}
