package gateway

import (
	"fmt"
	"strings"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/testbed"
)

const httpConfig = `
sources:
  a: {http: "http://%[1]s", ` + patient + `}
  b: {http: "http://%[1]s", ` + patient + `}
  c: {http: "http://%[1]s", ` + patient + `}
gateway:
  routes:
    GET /parts/{file}:
      public: true
      parts:
        a: {from: a, get: "/{path.file}"}
        b: {from: b, get: "/{path.file}"}
        c: {from: c, get: "/{path.file}", fallback: {value: null}}
    GET /stale/{file}:
      public: true
      parts:
        a: {from: a, get: "/{path.file}", fallback: {stale: 5m}}
        b: {from: b, get: "/{path.file}", fallback: {stale: 5m}}
        c: {from: c, get: "/{path.file}", fallback: {stale: 5m}}
    GET /pick/{file}:
      public: true
      parts:
        a: {from: a, get: "/{path.file}", pick: [items.id, items.title, items.owner.name]}
    GET /jwt/{file}:
      rate_limit: {per: auth.sub, rate: 1000000/s}
      parts:
        a: {from: a, get: "/{path.file}?user={auth.sub}"}
    GET /{file}:
      public: true
      proxy: a
`

// The sizes of the backend's files, which are also their names.
var sizes = []struct {
	name   string
	bytes  int
	target float64 // against the textbook handler
}{{"200B", 200, 1.25}, {"4KB", 4 << 10, 3.5}, {"64KB", 64 << 10, 12}, {"1MB", 1 << 20, 0}}

func startHTTP(b *harness.B) (backend harness.Server, weir *testbed.Weir, peer harness.Server) {
	files := map[string]string{}
	for _, size := range sizes {
		files[size.name], _ = document(size.bytes)
	}
	backend = b.StartNginx(harness.LoadCores, harness.Nginx{Files: files})
	return backend, startWeir(b, httpConfig, backend.Addr), b.StartPeer(harness.ServerCore, "http", backend.Addr)
}

func runHTTPCases(b *harness.B) {
	for _, size := range sizes {
		whole, picked := document(size.bytes)
		three := fmt.Sprintf(`{"a":%s,"b":%[1]s,"c":%[1]s}`, whole)
		b.Case("three parts of "+size.name, func(b *harness.B) {
			_, weir, peer := startHTTP(b)
			e := exchange{path: "/parts/" + size.name, want: three}
			b.Compare(e.weir(weir), e.peer("textbook", peer)).Ratio(harness.CPU, "weir", "textbook", size.target)
		})
		b.Case("proxy "+size.name, func(b *harness.B) { proxy(b, exchange{path: "/" + size.name, want: whole}) })
		if size.name == "200B" || size.name == "64KB" {
			b.Case("pick "+size.name, func(b *harness.B) {
				_, weir, peer := startHTTP(b)
				exchange{path: "/pick/" + size.name, want: `{"a":` + picked + `}`}.besideHand(b, weir, peer)
			})
		}
		if size.name == "4KB" {
			b.Case("stale parts of 4KB", func(b *harness.B) {
				_, weir, _ := startHTTP(b)
				plain := exchange{path: "/parts/4KB", want: three}.weir(weir)
				plain.Name = "without stale"
				b.Compare(exchange{path: "/stale/4KB", want: three}.weir(weir), plain).Ratio(harness.CPU, "weir", plain.Name, 0)
			})
		}
	}
	b.Case("the plain HTTP client", func(b *harness.B) {
		backend, weir, _ := startHTTP(b)
		whole, _ := document(200)
		e := exchange{path: "/parts/200B", want: fmt.Sprintf(`{"a":%s,"b":%[1]s,"c":%[1]s}`, whole)}
		// A pool narrower than its gate has to queue, which only net/http's transport does.
		stock := e.weir(startWeir(b, strings.ReplaceAll(httpConfig, patient, patient+", pool: {size: 127}"), backend.Addr))
		stock.Name = "weir on net/http's transport"
		b.Compare(e.weir(weir), stock).Ratio(harness.CPU, "weir", stock.Name, 0)
	})
	b.Case("jwt", func(b *harness.B) {
		_, weir, peer := startHTTP(b)
		token, err := auth.Sign(auth.Config{Secret: secret}, auth.Grant{User: "42", Lifetime: time.Hour})
		b.Must(err)
		whole, _ := document(200)
		exchange{path: "/jwt/200B", token: token, want: `{"a":` + whole + `}`}.besideHand(b, weir, peer)
	})
}

func proxy(b *harness.B, e exchange) {
	backend, weir, peer := startHTTP(b)
	nginx := b.StartNginx(harness.ServerCore, harness.Nginx{
		HTTP:   fmt.Sprintf("upstream backend { server %s; keepalive 128; keepalive_requests 1000000000; }", backend.Addr),
		Server: `location / { proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_max_temp_file_size 0; }`,
	})
	results := b.Compare(e.weir(weir), e.peer("nginx", nginx), e.peer("httputil", peer))
	harness.AtMost("weir's CPU over nginx's", results.Advantage(harness.CPU, "nginx", "weir"), 2.2)
	results.Ratio(harness.CPU, "weir", "httputil", 0)
}
