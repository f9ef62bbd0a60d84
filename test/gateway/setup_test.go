// Package gateway_test drills the gateway of the built binary against real servers.
package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weirproject/weir/examples/homepage/recspb"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	secret = "a secret for the drills, 32 bytes or more"

	// patient is for sources whose timing is not under test, on a busy machine.
	patient = "timeout: 25s"
)

// gateway is a running Weir, seen from a client.
type gateway struct {
	*testbed.Weir
	t      testing.TB
	client *http.Client
	scheme string
}

// start serves config, after filling in args as fmt does.
func start(t testing.TB, config string, args ...any) *gateway {
	t.Helper()
	return startWith(t, testbed.WeirOptions{Config: fmt.Sprintf(config, args...)})
}

func withSecret(config string) string {
	if strings.Contains("\n"+config, "\nauth:") {
		return config
	}
	return fmt.Sprintf("auth: {secret: %q}\n%s", secret, config)
}

func startWith(t testing.TB, options testbed.WeirOptions) *gateway {
	t.Helper()
	options.Config, options.Patient = withSecret(options.Config), true
	if options.Services == nil {
		options.Services = []string{"gateway"}
	}
	client := &http.Client{
		Timeout: testbed.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	g := &gateway{testbed.StartWeir(t, options), t, client, "http"}
	t.Cleanup(client.CloseIdleConnections)
	return g
}

type answer struct {
	testbed.Answer
	took time.Duration
	err  error
	what string
	t    testing.TB
}

// try sends a request such as "GET /home", with headers as name, value pairs.
func (g *gateway) try(ctx context.Context, what string, body io.Reader, header ...string) answer {
	method, target, _ := strings.Cut(what, " ")
	a := answer{what: what, t: g.t}
	request, err := http.NewRequestWithContext(ctx, method, g.scheme+"://"+g.Gateway+target, body)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(header); i += 2 {
		request.Header.Add(header[i], header[i+1])
	}
	began := time.Now()
	response, err := g.client.Do(request)
	if a.err = err; err == nil {
		defer response.Body.Close()
		var content []byte
		content, a.err = io.ReadAll(response.Body)
		a.Answer = testbed.Answer{Status: response.StatusCode, Header: response.Header, Body: string(content)}
	}
	a.took = time.Since(began)
	return a
}

func (g *gateway) get(target string, header ...string) answer {
	return g.try(g.t.Context(), "GET "+target, nil, header...)
}

func (g *gateway) send(what, body string, header ...string) answer {
	return g.try(g.t.Context(), what, strings.NewReader(body), header...)
}

func (a answer) degraded() string { return a.Header.Get("Weir-Degraded") }

func (a answer) String() string {
	return fmt.Sprintf("%s: %d [%s] %.400s (%v, %s)", a.what, a.Status, a.degraded(), a.Body, a.err, a.took)
}

func decode(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return text
	}
	return value
}

// is wants a whole answer with this status and body, degraded in just these ways.
func (a answer) is(status int, body string, degraded ...string) {
	a.t.Helper()
	if a.err != nil || a.Status != status || !reflect.DeepEqual(decode(a.Body), decode(body)) || a.degraded() != strings.Join(degraded, ", ") {
		a.t.Errorf("%s\nwant %d %s %s", a, status, degraded, body)
	}
}

// fails wants a problem document.
func (a answer) fails(status int, outcome, part string) {
	a.t.Helper()
	var problem struct{ Outcome, Part string }
	if json.Unmarshal([]byte(a.Body), &problem) != nil || a.Status != status || problem.Outcome != outcome || problem.Part != part ||
		a.Header.Get("Content-Type") != "application/problem+json" || strings.Contains(a.Body, "127.0.0.1") {
		a.t.Errorf("%s\nwant %d, %s in %q, and no address", a, status, outcome, part)
	}
}

func sign(grant auth.Grant) []string {
	token, err := auth.Sign(auth.Config{Secret: secret}, grant)
	if err != nil {
		panic(err)
	}
	return []string{"Authorization", "Bearer " + token}
}

// as returns the header that signs a user in.
func as(user string) []string { return sign(auth.Grant{User: user}) }

// inFlight returns how many of a source's slots are taken.
func (g *gateway) inFlight(source string) float64 {
	return g.Metric("weir_guard_in_flight", `dependency="`+source+`"`)
}

// backend is an HTTP server that counts what it sees.
type backend struct {
	*httptest.Server
	calls, running, peak, opened, open atomic.Int64

	handler atomic.Pointer[http.HandlerFunc]
}

func newBackend(t testing.TB, handler http.HandlerFunc) *backend {
	b := &backend{}
	b.become(handler)
	b.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.calls.Add(1)
		running := b.running.Add(1)
		defer b.running.Add(-1)
		for peak := b.peak.Load(); running > peak && !b.peak.CompareAndSwap(peak, running); {
			peak = b.peak.Load()
		}
		(*b.handler.Load())(w, r)
	}))
	b.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			b.opened.Add(1)
			b.open.Add(1)
		case http.StateClosed, http.StateHijacked:
			b.open.Add(-1)
		}
	}
	t.Cleanup(func() { b.CloseClientConnections(); b.Close() })
	return b
}

func startBackend(t testing.TB, handler http.HandlerFunc) *backend {
	b := newBackend(t, handler)
	b.Start()
	return b
}

func (b *backend) become(handler http.HandlerFunc) { b.handler.Store(&handler) }

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// hang answers only when its caller has gone.
func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // until then, net/http cannot see it go
	<-r.Context().Done()
}

// echo answers with the request's line, its body and the named headers.
func echo(headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		seen := map[string]any{"got": r.Method + " " + r.RequestURI}
		if body, _ := io.ReadAll(r.Body); len(body) > 0 {
			seen["body"] = decode(string(body))
		}
		for _, name := range headers {
			if value := r.Header.Get(name); value != "" {
				seen[name] = value
			}
		}
		_ = json.NewEncoder(w).Encode(seen) // the drill sees what is missing
	}
}

// recs is a gRPC server with reflection. It answers with one video whose title
// shows what it was asked.
type recs struct {
	addr string
	code atomic.Uint32 // to fail with
}

func startRecs(t testing.TB, options ...grpc.ServerOption) *recs {
	return startRecsAt(t, "127.0.0.1:0", options...)
}

func startRecsAt(t testing.TB, addr string, options ...grpc.ServerOption) *recs {
	listener, err := net.Listen("tcp", addr)
	must(t, err)
	r := &recs{addr: listener.Addr().String()}
	server := recspb.NewServer(func(ctx context.Context, in *recspb.ForUserRequest) (*recspb.ForUserResponse, error) {
		if code := codes.Code(r.code.Load()); code != codes.OK {
			return nil, status.Error(code, "not today")
		}
		title := "for " + in.UserId
		if in.UnseenOnly {
			title += ", unseen"
		}
		video := &recspb.Video{Id: int64(in.Limit), Title: title, Tags: metadata.ValueFromIncomingContext(ctx, "x-tag")}
		return &recspb.ForUserResponse{Videos: []*recspb.Video{video}}, nil
	}, options...)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // until Stop
	t.Cleanup(func() { server.Stop(); serving.Wait() })
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
