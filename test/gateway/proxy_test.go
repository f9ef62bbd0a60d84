package gateway_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

func TestAProxyPassesOnlyWhatItShould(t *testing.T) {
	t.Parallel()
	mirror := echo("Range", "Cookie", "Authorization", "X-Tenant", "X-User", "X-Forwarded-For")
	b := startBackend(t, mirror)
	g := start(t, `
sources:
  b: {http: %q, breaker: {disabled: true}, `+patient+`}
gateway:
  budget: 40s
  routes:
    /files/{rest...}:
      proxy: b
      path: /v2/{path.rest}
      max_body: 1KiB
      forward_headers: [X-Tenant]
      headers: {X-User: "{auth.sub}"}
`, b.URL)
	ann := as("ann")
	g.send("PUT /files/a/b%2Fc?x=1&x=%20", "[1]", append(ann, "Range", "bytes=0-", "Cookie", "c=1", "X-Tenant", "t", "X-User", "root", "X-Forwarded-For", "203.0.113.9")...).
		is(200, `{"got":"PUT /v2/a/b%2Fc?x=1&x=%20","body":[1],"Range":"bytes=0-","X-Tenant":"t","X-User":"ann","X-Forwarded-For":"127.0.0.1"}`)
	g.get("/files/a/%2e%2e/secret", ann...).fails(400, "invalid", "")
	g.send("TRACE /files/a", "", ann...).fails(501, "invalid", "")
	g.send("CONNECT /files/a", "", ann...).fails(501, "invalid", "")
	g.send("PUT /files/a", strings.Repeat("x", 2000), ann...).fails(413, "too_large", "")
	g.try(t.Context(), "PUT /files/a", io.LimitReader(strings.NewReader(strings.Repeat("x", 2000)), 2000), ann...).fails(413, "too_large", "")

	b.become(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		w.Header()["Set-Cookie"] = []string{"a=1", "b=2"}
		w.Header().Set("Connection", "X-Hop")
		w.Header().Set("X-Hop", "1")
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusFound)
		fmt.Fprint(w, "<html>")
	})
	a := g.get("/files/a", ann...)
	a.is(302, "<html>")
	if h := a.Header; len(h["Set-Cookie"]) != 2 || h["X-Hop"] != nil || h["Content-Type"] != nil || h.Get("Location") != "/elsewhere" {
		t.Error(h)
	}
	b.become(reply(503, "its own words"))
	g.get("/files/a", ann...).is(503, "its own words")

	b.become(gzipped([]byte("packed")))
	if a := g.get("/files/a", append(ann, "Accept-Encoding", "gzip")...); a.Header.Get("Content-Encoding") != "gzip" || !strings.HasPrefix(a.Body, "\x1f\x8b") {
		t.Error(a)
	}
	for _, length := range []string{"", "100"} {
		b.become(func(w http.ResponseWriter, r *http.Request) {
			if length != "" {
				w.Header().Set("Content-Length", length)
			}
			cutShort(w, r)
		})
		if a := g.get("/files/a", ann...); a.err == nil {
			t.Errorf("an answer that was cut looks whole: %s", a)
		}
	}
}

// startImpatientProxy returns how long a slow client must dawdle to pass every timeout.
func startImpatientProxy(t testing.TB, b *backend, slow time.Duration) (g *gateway, pastEveryTimeout time.Duration) {
	return start(t, `
sources:
  b: {http: %q, timeout: %s, retry: {attempts: 1}, breaker: {dead_calls: 1, dead_after: 1ms, probe_interval: 1h}}
gateway:
  routes:
    /: {public: true, budget: %s, max_body: 1GiB, proxy: b}
`, b.URL, slow*400*time.Millisecond, slow*500*time.Millisecond), slow * 600 * time.Millisecond
}

func TestAProxyStreamsBothWaysAtTheClientsPace(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); {
				fmt.Fprintln(w, strings.ToUpper(lines.Text()))
				_ = control.Flush() // the drill sees what is missing
			}
		})
		g, pastEveryTimeout := startImpatientProxy(t, b, slow)
		upload, writer := io.Pipe()
		defer writer.Close()
		response, err := g.client.Post("http://"+g.Gateway, "text/plain", io.MultiReader(strings.NewReader("one\n"), upload))
		must(t, err)
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		if !lines.Scan() || lines.Text() != "ONE" {
			t.Fatalf("before the upload has ended, got %q", lines.Text())
		}
		time.Sleep(pastEveryTimeout)
		fmt.Fprintln(writer, "two")
		writer.Close()
		if !lines.Scan() || lines.Text() != "TWO" || lines.Scan() || lines.Err() != nil {
			t.Fatalf("got %q, %v", lines.Text(), lines.Err())
		}
	})
}

func TestSlowReadersLeaveTheBreakerClosed(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		const size = 32 << 20 // more than the sockets hold
		b := startBackend(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(bytes.Repeat([]byte("x"), size)) })
		g, pastEveryTimeout := startImpatientProxy(t, b, slow)
		open := func() *http.Response {
			response, err := g.client.Get("http://" + g.Gateway)
			must(t, err)
			return response
		}
		dawdler, quitter := open(), open()
		defer dawdler.Body.Close()
		time.Sleep(pastEveryTimeout)
		quitter.Body.Close()
		if n, err := io.Copy(io.Discard, dawdler.Body); n != size || err != nil {
			t.Errorf("read %d bytes: %v", n, err)
		}
		testbed.Eventually(t, "both slots come back", func() bool { return g.inFlight("b") == 0 })
		b.become(reply(200, "1"))
		g.get("/").is(200, "1")

		b.become(hang)
		g.get("/").fails(504, "timeout", "")
		g.get("/").fails(503, "dependency_unavailable", "")
	})
}
