package gateway_test

import (
	"fmt"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weirproject/weir/examples/homepage/recspb"
	"github.com/weirproject/weir/internal/testbed"
)

func TestGRPCPartsAndSourcesThatAreDownAtTheStart(t *testing.T) {
	t.Parallel()
	set, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(timestamppb.File_google_protobuf_timestamp_proto), protodesc.ToFileDescriptorProto(recspb.File_recs_proto),
	}})
	must(t, err)
	later, nowhere := testbed.FreeAddr(t), testbed.FreeAddr(t)
	g := startWith(t, testbed.WeirOptions{Files: map[string]string{"recs.pb": string(set)}, Config: fmt.Sprintf(`
sources:
  asked: {grpc: %q, `+patient+`}
  told: {grpc: %[1]q, descriptor_set: recs.pb, headers: {X-Tag: fixed}, `+patient+`}
  web: {http: "http://%s", `+patient+`}
  pg: {postgres: "postgres://u:p@%[2]s/d", `+patient+`}
  my: {mysql: "mysql://u:p@%[2]s/d", `+patient+`}
  lite: {sqlite: missing.db, `+patient+`}
  cache: {redis: "redis://%[2]s", `+patient+`}
gateway:
  budget: 40s
  routes:
    POST /:
      public: true
      parts:
        asked:
          from: asked
          call: recs.v1.Recs/ForUser
          request: {user_id: "{body.user}", limit: "{query.limit?3}", unseenOnly: "{query.unseen?}"}
          forward_headers: [X-Tag]
          pass_errors: [400]
        told: {from: told, call: recs.v1.Recs/ForUser, after: [asked], pick: [videos.tags]}
    GET /unknown: {public: true, parts: {a: {from: asked, call: recs.v1.Recs/Nothing}}}
    GET /web: {public: true, parts: {a: {from: web, get: /}}}
    GET /pg: {public: true, parts: {a: {from: pg, one: select 1}}}
    GET /my: {public: true, parts: {a: {from: my, one: select 1}}}
    GET /lite: {public: true, parts: {a: {from: lite, one: select 1}}}
    GET /cache: {public: true, parts: {a: {from: cache, command: [PING]}}}
`, later, nowhere)})
	for _, source := range []string{"web", "pg", "my", "lite", "cache"} {
		g.get("/"+source).fails(502, "connect_failed", "a")
	}
	g.send("POST /", `{"user":"1"}`).fails(502, "connect_failed", "asked")

	server := startRecsAt(t, later)
	testbed.Eventually(t, "it is found", func() bool { return g.send("POST /", `{"user":"1"}`).Status == http.StatusOK })
	g.send("POST /?unseen=true", `{"user":9007199254740993}`, "X-Tag", "sent").is(200,
		`{"asked":{"videos":[{"id":"3","title":"for 9007199254740993, unseen","score":0,"tags":["sent"]}]},"told":{"videos":[{"tags":["fixed"]}]}}`)
	g.send("POST /?limit=many", `{"user":"1"}`).fails(400, "invalid", "asked")
	g.send("POST /", `{"user":"1"}`, "X-Tag", "ü").fails(400, "invalid", "asked")
	g.get("/unknown").fails(502, "dependency_failed", "a")
	server.code.Store(uint32(codes.NotFound))
	g.send("POST /", `{"user":"1"}`).fails(404, "declined", "asked")
	server.code.Store(uint32(codes.InvalidArgument))
	g.send("POST /", `{"user":"1"}`).is(400, `{"code":"InvalidArgument","message":"not today"}`)
}
