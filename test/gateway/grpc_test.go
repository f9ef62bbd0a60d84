package gateway_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weirproject/weir/examples/homepage/recspb"
	"github.com/weirproject/weir/internal/testbed"
)

func TestRedisParts(t *testing.T) {
	t.Parallel()
	g := start(t, `
sources:
  r: {redis: %q, max_body: 1KiB, `+patient+`}
gateway:
  budget: 9s
  routes:
    PUT /{key}:
      public: true
      parts:
        set: {from: r, command: [SET, "doc:{path.key}", "{body.text}"]}
        count: {from: r, command: [EVAL, "local keys = {KEYS[1]} return redis.call('INCR', keys[1])", 1, count], after: [set]}
    GET /:
      public: true
      parts:
        a: {from: r, command: [mget, "{query.key}"], json: true}
`, testbed.StartRedis(t).URL)
	g.send("PUT /a%0D%0AFLUSHALL%20b", `{"text":"{\"n\": 9007199254740993}"}`).is(200, `{"set":"OK","count":1}`)
	g.send("PUT /text", `{"text":"no JSON"}`).is(200, `{"set":"OK","count":2}`)
	g.send("PUT /large", fmt.Sprintf(`{"text":"\"%2000s\""}`, "")).is(200, `{"set":"OK","count":3}`)
	g.send("PUT /list", `{"text":["v","EX","1"]}`).fails(400, "invalid", "set")
	g.get("/?key=doc:a%0D%0AFLUSHALL%20b&key=none").is(200, `{"a":[{"n":9007199254740993},null]}`)
	g.get("/?key=doc:text").fails(502, "declined", "a")
	g.get("/?key=doc:large").fails(502, "declined", "a")
	if opened := g.Metric("weir_guard_pool_opened_total", `dependency="r"`); opened != 1 {
		t.Errorf("one caller opened %v connections", opened)
	}
}

// keyPair returns the certificate of a started TLS backend, which is good for 127.0.0.1, as files.
func keyPair(t *testing.T, b *backend) map[string]string {
	key, err := x509.MarshalPKCS8PrivateKey(b.TLS.Certificates[0].PrivateKey)
	must(t, err)
	return map[string]string{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.Certificate().Raw})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

func tellProtocol(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%q", r.Proto) }

func TestSourcesOverTLSAndHTTP2(t *testing.T) {
	t.Parallel()
	h1, h2, h2c := newBackend(t, tellProtocol), newBackend(t, tellProtocol), newBackend(t, tellProtocol)
	h1.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	h1.StartTLS()
	h2.EnableHTTP2 = true
	h2.StartTLS()
	h2c.Config.Protocols = new(http.Protocols)
	h2c.Config.Protocols.SetUnencryptedHTTP2(true)
	h2c.Start()
	secure := startRecs(t, grpc.Creds(credentials.NewServerTLSFromCert(&h2.TLS.Certificates[0])))
	g := startWith(t, testbed.WeirOptions{Files: keyPair(t, h2), Config: fmt.Sprintf(`
sources:
  h1: {http: %q, tls: {ca: cert.pem, cert: cert.pem, key: key.pem}, `+patient+`}
  h2: {http: %q, tls: {ca: cert.pem}, `+patient+`}
  stranger: {http: %[2]q, `+patient+`}
  h2c: {http: %q, h2c: true, `+patient+`}
  recs: {grpc: %q, tls: {ca: cert.pem}, `+patient+`}
gateway:
  routes:
    GET /:
      public: true
      budget: 20s
      parts:
        h1: {from: h1, get: /}
        h2: {from: h2, get: /}
        h2c: {from: h2c, get: /}
        recs: {from: recs, call: recs.v1.Recs/ForUser, pick: [videos.title]}
        stranger: {from: stranger, get: /, fallback: {value: null}}
`, h1.URL, h2.URL, h2c.URL, secure.addr)})
	for range 3 {
		g.get("/").is(200, `{"h1":"HTTP/1.1","h2":"HTTP/2.0","h2c":"HTTP/2.0","recs":{"videos":[{"title":"for "}]},"stranger":null}`,
			"stranger;outcome=connect_failed;from=static")
	}
	if h1.opened.Load() != 1 || h2c.opened.Load() != 1 {
		t.Errorf("%d and %d connections for one caller", h1.opened.Load(), h2c.opened.Load())
	}
}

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
  web: {http: "http://%s"}
  pg: {postgres: "postgres://u:p@%[2]s/d"}
  my: {mysql: "mysql://u:p@%[2]s/d"}
  lite: {sqlite: missing.db}
  cache: {redis: "redis://%[2]s"}
gateway:
  budget: 9s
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
