package gateway_test

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/testbed"
)

func TestWhoGetsIn(t *testing.T) {
	t.Parallel()
	g := start(t, `
trusted_proxies: [127.0.0.1]
sources:
  b: {http: %q, `+patient+`}
gateway:
  budget: 40s
  cors: {origins: ["https://app.example.com"], credentials: true}
  routes:
    GET /private: {parts: &one {a: {from: b, get: /}}}
    GET /public: {public: true, parts: *one}
    GET /user: {rate_limit: {per: auth.sub, rate: 1/h}, parts: *one}
    GET /key: {public: true, rate_limit: {per: header.X-Key, rate: 1/h}, parts: *one}
    GET /address: {public: true, rate_limit: {rate: 1/h, burst: 2}, parts: *one}
    POST /small: {public: true, max_body: 16, parts: {a: {from: b, post: /, body: "{body}", forward_headers: [Cookie]}}}
    POST /quick: {public: true, budget: 200ms, parts: {a: {from: b, post: /, body: "{body}"}}}
`, startBackend(t, reply(200, "1")).URL)
	const ok = `{"a":1}`
	from := func(address string) []string { return []string{"X-Forwarded-For", address} }

	t.Run("tokens", func(t *testing.T) {
		g.t = t
		g.get("/private", as("ann")...).is(200, ok)
		g.get("/public").is(200, ok)
		g.get("/public", "Authorization", "Bearer nonsense").fails(401, "unauthenticated", "")
		for _, grant := range []auth.Grant{{User: "ann", Channel: "room:1"}, {User: "ann", Lifetime: -time.Hour}, {}} {
			g.get("/private", sign(grant)...).fails(401, "unauthenticated", "")
		}
		if a := g.get("/private"); a.Header.Get("WWW-Authenticate") != "Bearer" {
			t.Error(a, a.Header)
		}
	})

	t.Run("rates", func(t *testing.T) {
		g.t = t
		for _, who := range []string{"ann", "bob"} {
			g.get("/user", as(who)...).is(200, ok)
			g.get("/user", as(who)...).fails(429, "rate_limited", "")
			g.get("/key", "X-Key", who).is(200, ok)
			g.get("/key", "X-Key", who, "X-Key", "extra").fails(429, "rate_limited", "")
		}
		g.get("/address", from("2001:db8::1")...).is(200, ok)
		g.get("/address", from("2001:db8::2")...).is(200, ok)
		g.get("/address", from("203.0.113.1")...).is(200, ok)
		if a := g.get("/address", from("2001:db8::3")...); a.Status != http.StatusTooManyRequests || len(a.Header.Get("Retry-After")) != len("3600") {
			t.Error(a, a.Header)
		}
	})

	t.Run("bodies", func(t *testing.T) {
		g.t = t
		json := []string{"Content-Type", "application/json; charset=utf-8"}
		g.send("POST /small", `"16 bytes, just"`, json...).is(200, ok)
		g.send("POST /small", `"17 bytes, sadly"`, json...).fails(413, "too_large", "")
		g.try(t.Context(), "POST /small", io.MultiReader(strings.NewReader(`"17 bytes, sadly"`)), json...).fails(413, "too_large", "")
		g.send("POST /small", `1`, "Content-Type", "text/plain").fails(415, "invalid", "")
		var late answer
		testbed.Eventually(t, "the budget lasts until the body is read", func() bool {
			never, writer := io.Pipe()
			defer writer.Close()
			late = g.try(t.Context(), "POST /quick", io.MultiReader(strings.NewReader("["), never))
			return late.Status != http.StatusGatewayTimeout
		})
		late.fails(408, "budget_exhausted", "")
	})

	t.Run("routes", func(t *testing.T) {
		g.t = t
		g.get("/nothing").fails(404, "invalid", "")
		if a := g.get("/small"); a.Status != http.StatusMethodNotAllowed || a.Header.Get("Allow") != "POST" {
			t.Error(a, a.Header)
		}
		g.send("HEAD /public", "").is(200, "")
	})

	t.Run("cors", func(t *testing.T) {
		g.t = t
		const app, allow = "https://app.example.com", "Access-Control-Allow-Origin"
		preflight := g.send("OPTIONS /private", "", "Origin", app, "Access-Control-Request-Method", "GET", "Access-Control-Request-Headers", "authorization")
		refused, stranger := g.get("/private", "Origin", app), g.get("/public", "Origin", "https://other.example")
		if preflight.Status != http.StatusNoContent || preflight.Header.Get(allow) != app || refused.Header.Get(allow) != app || stranger.Header.Get(allow) != "" ||
			!strings.Contains(refused.Header.Get("Access-Control-Expose-Headers"), "Weir-Degraded") {
			t.Error(preflight.Header, refused.Header, stranger.Header)
		}
	})

	t.Run("controls", func(t *testing.T) {
		g.t = t
		g.CLI("block", "add", "--user", "eve")
		g.CLI("block", "add", "--address", "198.51.100.0/24")
		g.get("/private", as("eve")...).fails(403, "forbidden", "")
		g.get("/public", from("198.51.100.7")...).fails(403, "forbidden", "")
		g.get("/nothing", from("198.51.100.7")...).fails(403, "forbidden", "")
		g.get("/private", as("ann")...).is(200, ok)

		g.JSON("PUT", "/api/backoff", `{"share":1,"retry_after":30}`, nil)
		if a := g.get("/public"); a.Status != http.StatusTooManyRequests || a.Header.Get("Retry-After") != "30" {
			t.Error(a, a.Header)
		}
		g.JSON("DELETE", "/api/backoff", "", nil)

		g.JSON("PUT", "/api/switches/b", `{"on":false}`, nil)
		g.Restart()
		g.get("/public").fails(503, "switched_off", "a")
		g.JSON("PUT", "/api/switches/b", `{"on":false,"for":"100ms"}`, nil)
		testbed.Eventually(t, "it comes back by itself", func() bool { return g.get("/public").Status == http.StatusOK })
	})
}

func TestExportsCannotCrowdOutPages(t *testing.T) {
	t.Parallel()
	slow := startBackend(t, hang)
	g := start(t, `
sources:
  slow: {http: %q, timeout: 1h}
  quick: {http: %q, `+patient+`}
gateway:
  budget: 2h
  admission: {max_in_flight: 8, classes: {online: {reserve: 4}}}
  routes:
    GET /export: {public: true, class: batch, proxy: slow}
    GET /page: {public: true, parts: {a: {from: quick, get: /}}}
`, slow.URL, startBackend(t, reply(200, "1")).URL)
	ctx, leave := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer leave()
	const exports = 20
	for range exports {
		clients.Go(func() {
			if a := g.try(ctx, "GET /export", nil); a.err == nil && (a.Status != http.StatusTooManyRequests || a.Header.Get("Retry-After") == "") {
				t.Error(a)
			}
		})
	}
	testbed.Eventually(t, "each is in or refused", func() bool {
		return g.Metric("weir_gateway_requests_total", `outcome="overloaded"`)+float64(slow.running.Load()) == exports
	})
	if running := slow.running.Load(); running < 4 || running > 7 {
		t.Errorf("%d exports run behind a door of 8", running)
	}
	g.get("/page").is(200, `{"a":1}`)
}

func TestSigningKeysRotate(t *testing.T) {
	t.Parallel()
	provider := startBackend(t, nil)
	publish := func(id string) []string {
		public, private, err := ed25519.GenerateKey(nil)
		must(t, err)
		provider.become(reply(200, fmt.Sprintf(`{"keys":[{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}]}`, id, base64.RawURLEncoding.EncodeToString(public))))
		token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"sub": id, "iss": "idp", "aud": "app"})
		token.Header["kid"] = id
		signed, err := token.SignedString(private)
		must(t, err)
		return []string{"Authorization", "Bearer " + signed}
	}
	first := publish("first")
	g := start(t, `
auth: {jwks: %q, issuer: idp, audience: app}
sources:
  b: {http: %q, `+patient+`}
gateway:
  routes:
    GET /: {budget: 40s, parts: {a: {from: b, get: "/{auth.sub}"}}}
`, provider.URL, startBackend(t, echo()).URL)
	known := func(token []string, id string) {
		// The keys are fetched once a second at most.
		testbed.Eventually(t, id+" is known", func() bool { return g.get("/", token...).Body == `{"a":{"got":"GET /`+id+`"}}` })
	}
	known(first, "first")
	known(publish("second"), "second")
	g.get("/", as("ann")...).fails(401, "unauthenticated", "")
}

func TestTheListenerServesHTTP2OverTLSUpToItsCap(t *testing.T) {
	t.Parallel()
	issuer := startIssuer(t)
	g := startWith(t, testbed.WeirOptions{Files: keyPair(t, issuer), Config: fmt.Sprintf(`
sources:
  b: {http: %q, `+patient+`}
gateway:
  tls: {cert: cert.pem, key: key.pem}
  max_connections: 1
  budget: 40s
  routes:
    POST /parts: {public: true, parts: {a: {from: b, post: /, body: "{body}"}}}
    POST /proxy: {public: true, proxy: b}
`, startBackend(t, echo()).URL)})
	second := &http.Client{Transport: issuer.Client().Transport.(*http.Transport).Clone()}
	for _, path := range []string{"/parts", "/proxy"} {
		response, err := issuer.Client().Post("https://"+g.Gateway+path, "application/json", strings.NewReader("[1]"))
		must(t, err)
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.ProtoMajor != 2 || !strings.Contains(string(body), `"body":[1]`) {
			t.Errorf("%s: %s %s, %v", path, response.Proto, body, err)
		}
	}
	if response, err := second.Get("https://" + g.Gateway); err == nil {
		response.Body.Close()
		t.Error("a connection past the cap was served")
	}
}
