package guardhttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/guardtest"
)

const short = 200 * time.Millisecond

// dependency is a real server, and a guarded client for it.
type dependency struct {
	*httptest.Server
	guard     *guard.Guard
	transport *guardhttp.Transport
	client    *http.Client
}

func serve(t testing.TB, config guard.Config, handler http.HandlerFunc) *dependency {
	return connect(t, config, httptest.NewServer(handler))
}

// serveH2 serves HTTP/2 over TLS, with at most streams on a connection.
func serveH2(t testing.TB, config guard.Config, streams int, handler http.HandlerFunc) *dependency {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: streams}
	server.StartTLS()
	return connect(t, config, server)
}

func connect(t testing.TB, config guard.Config, server *httptest.Server) *dependency {
	d := &dependency{Server: server, guard: guardtest.New(t, config)}
	d.use(d.newPool())
	t.Cleanup(func() {
		d.transport.CloseIdleConnections()
		server.CloseClientConnections()
		server.Close()
	})
	return d
}

func (d *dependency) newPool() *http.Transport {
	pool := guardhttp.NewPool(d.guard.Config().MaxInFlight)
	pool.TLSClientConfig = d.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	return pool
}

func (d *dependency) use(base http.RoundTripper) {
	d.transport = guardhttp.NewTransport(d.guard, base)
	d.client = &http.Client{Transport: d.transport}
}

// eachProtocol runs a test over HTTP/1.1, and over HTTP/2 with TLS.
func eachProtocol(t *testing.T, test func(*testing.T, func(guard.Config, http.HandlerFunc) *dependency)) {
	t.Run("http1", func(t *testing.T) {
		t.Parallel()
		test(t, func(c guard.Config, h http.HandlerFunc) *dependency { return serve(t, c, h) })
	})
	t.Run("http2", func(t *testing.T) {
		t.Parallel()
		test(t, func(c guard.Config, h http.HandlerFunc) *dependency { return serveH2(t, c, 0, h) })
	})
}

// eachProtocolTimed is eachProtocol for a test that must outlast the guard's timeout.
func eachProtocolTimed(t *testing.T, handler http.HandlerFunc, test func(t testing.TB, d *dependency, timeout time.Duration)) {
	for name, http2 := range map[string]bool{"http1": false, "http2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
				config := guard.Config{Timeout: slow * short}
				if http2 {
					test(t, serveH2(t, config, 0, handler), config.Timeout)
				} else {
					test(t, serve(t, config, handler), config.Timeout)
				}
			})
		})
	}
}

func (d *dependency) send(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, d.URL+path, body)
	if err != nil {
		return nil, err
	}
	return d.client.Do(req)
}

// get reads a whole answer.
func (d *dependency) get(ctx context.Context, path string) (status int, body string, err error) {
	return whole(d.send(ctx, http.MethodGet, path, nil))
}

func whole(resp *http.Response, err error) (int, string, error) {
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body), err
}

func (d *dependency) wantNoBlame(t testing.TB) {
	t.Helper()
	stats := d.guard.Stats()
	if n := stats.Outcomes[guard.Timeout] + stats.Outcomes[guard.ConnectFailed] + stats.Outcomes[guard.DependencyFailed]; n+stats.BreakerChanges != 0 {
		t.Errorf("%d failures and %d breaker changes, want none", n, stats.BreakerChanges)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}
