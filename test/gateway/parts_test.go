package gateway_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/testbed"
)

func TestValuesReachTheSourceEscapedAndWhole(t *testing.T) {
	t.Parallel()
	list := startBackend(t, reply(200, `[{"id":4,"secret":1},{"id":9007199254740993}]`))
	mirror := startBackend(t, echo("X-Tenant", "X-Key", "X-User", "Cookie", "Authorization", "X-Forwarded-For"))
	g := start(t, `
sources:
  list: {http: %q, `+patient+`}
  mirror: {http: "%s/base/", headers: {X-Key: k}, `+patient+`}
gateway:
  budget: 40s
  routes:
    GET /tag/{id}:
      public: true
      parts:
        a: {from: mirror, get: "/tag/{path.id}?user={path.id}&role=viewer", pick: [got]}
    GET /chain:
      parts:
        list: {from: list, get: /, pick: [id]}
        a: {from: mirror, get: "/v/{auth.org}?id={parts.list.id}", pick: [got]}
    GET /missing:
      public: true
      parts:
        list: {from: list, get: /, hidden: true}
        a: {from: mirror, get: "/v/{parts.list.0.nothing}"}
    PATCH /headers:
      status: 201
      forward_headers: [x-tenant]
      response_headers: {Cache-Control: private}
      parts:
        a:
          from: mirror
          patch: /x
          forward_headers: [X-Forwarded-For]
          headers: {X-User: "user {auth.sub}"}
          body: {n: "{body.n}", note: "{body.note?}", all: "{body}"}
    POST /long:
      public: true
      parts:
        a: {from: mirror, get: "/{body.path?a}?id={body.ids?}", headers: {X-User: "{body.user?}"}}
    GET /greeting:
      public: true
      parts:
        me: {from: mirror, get: "/{auth.sub}", when: "{auth.sub}", pick: [got]}
        more: {from: mirror, get: "/?{{={parts.me.got}", pick: [got]}
        guest: {from: mirror, get: /guest, unless: "{auth.sub}", pick: [got]}
`, list.URL, mirror.URL)

	g.get("/tag/AC%2FDC").is(200, `{"a":{"got":"GET /base/tag/AC%2FDC?user=AC%2FDC&role=viewer"}}`)
	g.get("/tag/100%25").is(200, `{"a":{"got":"GET /base/tag/100%25?user=100%25&role=viewer"}}`)
	g.get("/tag/a&role=editor").is(200, `{"a":{"got":"GET /base/tag/a&role=editor?user=a%26role%3Deditor&role=viewer"}}`)
	g.get("/chain", sign(auth.Grant{User: "1", Extra: map[string]json.RawMessage{"org": []byte("9007199254740993")}})...).
		is(200, `{"list":[{"id":4},{"id":9007199254740993}],"a":{"got":"GET /base/v/9007199254740993?id=4&id=9007199254740993"}}`)

	patched := g.send("PATCH /headers", `{"n": 9007199254740993}`, append(as("7"), "X-Tenant", "t", "Cookie", "c=1", "X-Forwarded-For", "203.0.113.9")...)
	patched.is(201, `{"a":{"got":"PATCH /base/x","body":{"n":9007199254740993,"all":{"n":9007199254740993}},
		"X-Tenant":"t","X-Key":"k","X-User":"user 7","X-Forwarded-For":"127.0.0.1"}}`)
	if got := patched.Header.Get("Cache-Control"); got != "private" {
		t.Errorf("Cache-Control is %q", got)
	}
	g.get("/greeting").is(200, `{"me":null,"more":null,"guest":{"got":"GET /base/guest"}}`)
	g.get("/greeting", as("7")...).is(200, `{"me":{"got":"GET /base/7"},"more":{"got":"GET /base/?%7B=GET+%2Fbase%2F7"},"guest":null}`)

	before := mirror.calls.Load()
	for _, target := range []string{"/tag/..", "/tag/%2e%2e", "/tag/.", "/tag/..%2Fadmin", "/tag/..%5Cadmin"} {
		g.get(target).fails(400, "invalid", "")
	}
	g.get("/missing").fails(502, "declined", "a")
	g.get("/chain", as("1")...).fails(403, "forbidden", "a")
	g.send("PATCH /headers", `{}`, as("7")...).fails(400, "invalid", "a")
	g.send("PATCH /headers", `{"n":1,"n":2}`, as("7")...).fails(400, "invalid", "")
	g.send("PATCH /headers", strings.Repeat("[", 1<<19), as("7")...).fails(400, "invalid", "")
	long := strings.Repeat("1", 70<<10)
	for _, body := range []string{`{"path":` + long + `}`, `{"user":` + long + `}`, `{"ids":[` + strings.Repeat("1,", 20<<10) + `1]}`} {
		g.send("POST /long", body).fails(400, "invalid", "a")
	}
	if calls := mirror.calls.Load() - before; calls != 0 {
		t.Errorf("%d refused requests reached the source", calls)
	}
}

func gzipped(content []byte) http.HandlerFunc {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(content) // to memory
	_ = w.Close()
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed.Bytes()) // Weir may hang up
	}
}

func cutShort(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, `12`)
	w.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}

func TestWhatASourceMayAnswer(t *testing.T) {
	t.Parallel()
	b := startBackend(t, nil)
	g := start(t, `
sources:
  b: {http: %q, breaker: {disabled: true}, `+patient+`}
gateway:
  budget: 40s
  routes:
    GET /:
      public: true
      max_answer: 1MiB
      parts:
        a: {from: b, get: /, pass_errors: [422]}
`, b.URL)
	ask := func(handler http.HandlerFunc) answer {
		b.become(handler)
		return g.get("/")
	}
	ask(reply(204, "")).is(200, `{"a":null}`)
	ask(reply(200, "\ufeff [1, 2]\r\n")).is(200, `{"a":[1,2]}`)
	ask(reply(200, `9007199254740993`)).is(200, `{"a":9007199254740993}`)
	ask(gzipped([]byte(`"packed"`))).is(200, `{"a":"packed"}`)
	ask(reply(422, `{"why":"too long"}`)).is(422, `{"why":"too long"}`)
	ask(reply(404, `internal`)).fails(404, "declined", "a")
	ask(reply(409, `internal`)).fails(409, "declined", "a")
	ask(reply(403, `internal`)).fails(502, "declined", "a")
	ask(reply(302, ``)).fails(502, "declined", "a")
	ask(reply(429, ``)).fails(503, "dependency_busy", "a")
	ask(reply(500, `internal`)).fails(502, "dependency_failed", "a")
	ask(reply(200, `1,"admin":true`)).fails(502, "dependency_failed", "a")
	ask(cutShort).fails(502, "dependency_failed", "a")
	ask(reply(200, `"`+strings.Repeat("x", 2<<20)+`"`)).fails(502, "declined", "a")

	bomb, brackets := gzipped(bytes.Repeat([]byte(" "), 50<<20)), reply(200, strings.Repeat("[", 8<<20))
	before := g.Metric("go_memstats_alloc_bytes_total")
	ask(bomb).fails(502, "declined", "a")
	ask(brackets).fails(502, "declined", "a")
	if grown := g.Metric("go_memstats_alloc_bytes_total") - before; before == 0 || grown > 45<<20 {
		t.Errorf("two answers past a cap of 4 MiB cost %.0f bytes", grown)
	}
}

func TestPartsRunTogetherUnlessOneNeedsAnother(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var order []string
	var together sync.WaitGroup
	together.Add(2)
	b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		order = append(order, r.URL.Path)
		mu.Unlock()
		if r.URL.Path == "/middle" { // each of the two waits for the other
			together.Done()
			together.Wait()
		}
		fmt.Fprint(w, `"middle"`)
	})
	g := start(t, `
sources:
  b: {http: %q, `+patient+`}
gateway:
  budget: 40s
  routes:
    GET /:
      public: true
      parts:
        z: {from: b, get: /first, hidden: true}
        b: {from: b, get: "/{parts.z}"}
        c: {from: b, get: /middle, after: [z]}
        a: {from: b, get: /last, after: [b, c], hidden: true}
`, b.URL)
	g.get("/").is(200, `{"b":"middle","c":"middle"}`)
	if got := strings.Join(order, " "); got != "/first /middle /middle /last" {
		t.Errorf("the calls were %s", got)
	}
}

func TestCallsEndWithTheRequest(t *testing.T) {
	t.Parallel()
	slow := startBackend(t, hang)
	broken := startBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		for slow.running.Load() == 0 {
			time.Sleep(time.Millisecond)
		}
		w.WriteHeader(http.StatusInternalServerError)
	})
	g := start(t, `
sources:
  slow: {http: %q, timeout: 1h, breaker: {dead_calls: 1, dead_after: 1ms}}
  broken: {http: %q, `+patient+`}
gateway:
  budget: 1h
  routes:
    GET /both:
      public: true
      parts:
        a: {from: slow, get: /, fallback: {value: 0}}
        b: {from: broken, get: /}
        c: {from: slow, get: /, after: [b]}
    GET /slow: {public: true, parts: {a: {from: slow, get: /}}}
`, slow.URL, broken.URL)
	ended := func() bool { return slow.running.Load() == 0 && slow.open.Load() == 0 && g.inFlight("slow") == 0 }

	g.get("/both").fails(502, "dependency_failed", "b")
	testbed.Eventually(t, "the other call ends", ended)

	const clients = 8
	for range clients {
		ctx, leave := context.WithCancel(t.Context())
		var asking sync.WaitGroup
		asking.Go(func() { g.try(ctx, "GET /slow", nil) })
		testbed.Eventually(t, "the call begins", func() bool { return slow.running.Load() == 1 })
		leave()
		asking.Wait()
		testbed.Eventually(t, "the call and its connection end", ended)
	}
	testbed.Eventually(t, "they count as canceled", func() bool { return g.Metric("weir_gateway_requests_total", `outcome="canceled"`) == clients })
	if calls := slow.calls.Load(); calls != 1+clients {
		t.Errorf("the source saw %d calls", calls)
	}
	slow.become(reply(200, "1"))
	g.get("/slow").is(200, `{"a":1}`) // the breaker has not moved
}

func TestOnlyFaultsOpenTheBreaker(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"parts: {a: {from: b, get: /}}", "proxy: b"} {
		b := startBackend(t, reply(404, ""))
		g := start(t, `
sources:
  b: {http: %q, breaker: {probe_interval: 1h}, `+patient+`}
gateway:
  routes:
    GET /: {public: true, budget: 40s, %s}
`, b.URL, route)
		for range 51 {
			if a := g.get("/"); a.Status != http.StatusNotFound {
				t.Fatal(a)
			}
		}
		b.become(reply(503, ""))
		for range 50 {
			g.get("/")
		}
		before, a := b.calls.Load(), g.get("/")
		if !strings.Contains(a.Body, "dependency_unavailable") || a.Header.Get("Retry-After") == "" || b.calls.Load() != before {
			t.Errorf("after fifty 503s: %s", a)
		}
		if opened := b.opened.Load(); opened != 1 {
			t.Errorf("%d connections for one caller", opened)
		}
	}
}

func TestReadsAreRetriedAndWritesAreNot(t *testing.T) {
	t.Parallel()
	b := startBackend(t, nil)
	g := start(t, `
sources:
  b: {http: %q, timeout: 25s, retry: {attempts: 2, backoff: 1ms}}
gateway:
  budget: 40s
  routes:
    POST /read: {public: true, parts: {a: {from: b, post: /, body: [1], read_only: true}}}
    POST /write: {public: true, parts: {a: {from: b, post: /, body: [1]}}}
    POST /safe: {public: true, parts: {a: {from: b, put: /, body: [1], idempotent: true}}}
`, b.URL)
	failOnce := func(what string) answer {
		first := b.calls.Load() + 1
		b.become(func(w http.ResponseWriter, r *http.Request) {
			if b.calls.Load() == first {
				w.WriteHeader(http.StatusBadGateway)
			}
			_, _ = io.Copy(w, r.Body)
		})
		return g.send(what, "")
	}
	failOnce("POST /read").is(200, `{"a":[1]}`)
	failOnce("POST /safe").is(200, `{"a":[1]}`)
	failOnce("POST /write").fails(502, "dependency_failed", "a")
}
