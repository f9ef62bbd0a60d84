package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/source/h1"
)

// streamIdle is how long a streamed answer may be silent, once it has begun.
const streamIdle = time.Minute

// HTTPClient calls one base URL. Its RoundTrip is guarded, follows no redirect
// and leaves a compressed body as it is.
type HTTPClient struct {
	*guardhttp.Transport

	base   *url.URL
	prefix string // the base's escaped path, without a last slash
	host   string // the Host header
	header http.Header

	closePool func()
}

func (c Config) baseURL() (*url.URL, error) {
	u, err := url.Parse(c.HTTP)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("must be a URL that starts with http:// or https://")
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("is a base URL, so it cannot have a query or a fragment")
	case u.Scheme == "http" && c.TLS != nil:
		return nil, errors.New("must start with https:// where tls is set")
	case u.Scheme == "https" && c.H2C:
		return nil, errors.New("needs no h2c: over TLS, HTTP/2 is negotiated")
	}
	return u, nil
}

func openHTTP(config Config, g *guard.Guard, tlsConfig *tls.Config) (*HTTPClient, error) {
	base, err := config.baseURL()
	if err != nil {
		return nil, err
	}
	pool := guardhttp.NewPool(config.Pool.Size)
	pool.IdleConnTimeout, pool.TLSClientConfig, pool.DisableCompression = config.Pool.Idle, tlsConfig, true
	if config.H2C {
		pool.Protocols = new(http.Protocols)
		pool.Protocols.SetUnencryptedHTTP2(true)
	}
	c := &HTTPClient{
		base:   base,
		prefix: strings.TrimSuffix(base.EscapedPath(), "/"),
		header: http.Header{"User-Agent": {"weir"}},
	}
	if proxy, _ := pool.Proxy(&http.Request{URL: base}); h1.Supported && base.Scheme == "http" && !config.H2C && proxy == nil &&
		config.Pool.Size >= config.Guard.MaxInFlight {
		direct := h1.New(net.JoinHostPort(base.Hostname(), cmp.Or(base.Port(), "80")), pool)
		c.Transport, c.closePool = guardhttp.NewTransport(g, direct), direct.Close
		direct.WatchDials(c.WatchDials)
	} else {
		c.Transport = guardhttp.NewTransport(g, pool)
		c.closePool = c.CloseIdleConnections
	}
	c.MaxBodyBytes, c.StreamIdle = int64(config.MaxBody), max(streamIdle, config.Guard.Timeout)
	if password, ok := base.User.Password(); ok {
		(&http.Request{Header: c.header}).SetBasicAuth(base.User.Username(), password)
	}
	for name, value := range config.Headers {
		c.header.Set(name, value)
	}
	c.host = c.header.Get("Host")
	c.header.Del("Host")
	return c, nil
}

// NewRequest returns a request with the source's headers. target is an escaped
// path and query that [CheckTarget] accepts; body may be nil.
func (c *HTTPClient) NewRequest(ctx context.Context, method, target string, body []byte) (*http.Request, error) {
	u, err := url.ParseRequestURI(c.prefix + target)
	if err != nil {
		return nil, guard.Fail(guard.Invalid, errors.Unwrap(err)) // without the URL, which is the user's data
	}
	u.Scheme, u.Host = c.base.Scheme, c.base.Host
	request := http.Request{Method: method, URL: u, Host: c.host, Header: maps.Clone(c.header)}
	if len(body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return request.WithContext(ctx), nil
}

// Close closes the idle connections, which by now are all of them.
func (c *HTTPClient) Close() error {
	c.closePool()
	return nil
}

// IsHopHeader reports whether a header, by its canonical name, describes one
// connection and so is never passed on.
func IsHopHeader(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}
