package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/examples/homepage/recspb"
)

const grpcConfig = `
sources:
  recs: {grpc: "%s", ` + patient + `}
gateway:
  routes:
    GET /recs/{user}/{limit}:
      public: true
      parts:
        a: {from: recs, call: recs.v1.Recs/ForUser, request: {user_id: "{path.user}", limit: "{path.limit}"}}
`

func runGRPCCases(b *harness.B) {
	for _, videos := range []int{2, 200} {
		b.Case(fmt.Sprintf("grpc %d videos", videos), func(b *harness.B) {
			backend := b.StartPeer(harness.LoadCores, "recs")
			e := exchange{path: fmt.Sprintf("/recs/42/%d", videos), holding: fmt.Sprintf(`"Video number %d of the list"`, videos-1)}
			e.besideHand(b, startWeir(b, grpcConfig, backend.Addr), b.StartPeer(harness.ServerCore, "grpc", backend.Addr))
		})
	}
}

func serveRecs(args []string) error {
	videos := make([]*recspb.Video, 200)
	for i := range videos {
		videos[i] = &recspb.Video{Id: int64(1000 + i), Title: fmt.Sprintf("Video number %d of the list", i), Score: 0.75, Tags: []string{"music", "live"}}
	}
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	return recspb.NewServer(func(_ context.Context, request *recspb.ForUserRequest) (*recspb.ForUserResponse, error) {
		return &recspb.ForUserResponse{Videos: videos[:request.Limit], ComputedAt: timestamppb.Now()}, nil
	}).Serve(listener)
}

// serveGRPCPeer uses generated types and protojson, as grpc-gateway does.
func serveGRPCPeer(args []string) error {
	conn, err := grpc.NewClient(args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /recs/{user}/{limit}", bytesHandler(func(ctx context.Context, r *http.Request) ([]byte, error) {
		limit, err := strconv.ParseInt(r.PathValue("limit"), 10, 32)
		if err != nil {
			return nil, err
		}
		var response recspb.ForUserResponse
		if err := conn.Invoke(ctx, recspb.ForUserMethod, &recspb.ForUserRequest{UserId: r.PathValue("user"), Limit: int32(limit)}, &response); err != nil {
			return nil, err
		}
		body, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.MarshalAppend([]byte(`{"a":`), &response)
		return append(body, '}'), err
	}))
	return serve(args[0], mux)
}
