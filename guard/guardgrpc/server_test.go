package guardgrpc_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardgrpc"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

func TestFullServerRefusesWithRetryInfoButStaysHealthy(t *testing.T) {
	door := guardgrpc.Admission{Gate: guardtest.NewGate(t, 1)}
	addr := serve(t, hang, door.ServerOptions()...)
	client, _ := guarded(t, addr, guard.Config{})
	holder, leave := context.WithCancel(t.Context())
	twoMessages(holder, t, client)
	testbed.Eventually(t, "the stream has the slot", func() bool { return door.Gate.Stats().InFlight == 1 })

	_, streamErr := readAll(twoMessages(t.Context(), t, client))
	for _, err := range []error{call(t.Context(), client), streamErr} {
		want(t, err, guard.DependencyBusy, codes.ResourceExhausted)
		if e, _ := errors.AsType[*guard.Error](err); e == nil || e.RetryAfter <= 0 {
			t.Errorf("%v has no RetryAfter", err)
		}
	}
	if _, err := grpc_health_v1.NewHealthClient(dial(t, addr)).Check(t.Context(), nil); err != nil {
		t.Errorf("health: %v", err)
	}
	leave()
	testbed.Eventually(t, "the slot comes back", func() bool { return door.Gate.Stats().InFlight == 0 })
}

func TestOnlyTrustedCallersShortenTheBudget(t *testing.T) {
	const budget = time.Hour
	for _, c := range []struct {
		trusted     bool
		asked, want time.Duration
	}{{true, time.Minute, time.Minute}, {true, 9 * time.Hour, budget}, {false, time.Minute, budget}} {
		door := guardgrpc.Admission{
			Gate: guardtest.NewGate(t, 8), Budget: budget,
			Trusted: func(context.Context) bool { return c.trusted },
			Class:   func(context.Context, string) string { return guard.Batch },
		}
		left := make(chan time.Duration, 1)
		client, _ := guarded(t, serve(t, func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			left <- time.Until(deadline)
			if class := guard.OptionsOf(ctx).Class; class != guard.Batch {
				t.Errorf("class = %q", class)
			}
			return nil
		}, door.ServerOptions()...), guard.Config{Timeout: c.asked})
		want(t, call(t.Context(), client), guard.OK, codes.OK)
		if got := <-left; got > c.want || got < c.want-30*time.Second {
			t.Errorf("%+v: the handler had %v", c, got)
		}
	}
}

func TestUntrustedCallerThatGivesUpStillEndsTheWork(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		door := guardgrpc.Admission{Gate: guardtest.NewGate(t, 8)}
		ended := make(chan error, 1)
		client, _ := guarded(t, serve(t, func(ctx context.Context) error {
			ended <- hang(ctx)
			return ctx.Err()
		}, door.ServerOptions()...), guard.Config{Timeout: slow * short})
		if err := call(t.Context(), client); guard.OutcomeOf(err) != guard.Timeout {
			t.Errorf("the client got %v", err)
		}
		testbed.Within(t, slow*5*time.Second, "the handler ends", func() bool { return len(ended) == 1 })
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("the handler saw %v", err)
		}
	})
}

func TestHandlersOutcomeBecomesAStatusThatNamesNothingInternal(t *testing.T) {
	door := guardgrpc.Admission{Gate: guardtest.NewGate(t, 8)}
	addr := serve(t, func(context.Context) error {
		return guard.Fail(guard.ConnectFailed, errors.New("dial tcp 10.0.0.7:3306"))
	}, door.ServerOptions()...)
	got := status.Convert(call(t.Context(), pb.NewTestServiceClient(dial(t, addr))))
	if got.Code() != codes.Unavailable || got.Message() != "connect_failed" {
		t.Errorf("status = %v", got)
	}
}
