package whole

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	secret = "a secret of thirty-two bytes or more"
	// patience is how long a client waits: past every deadline of Weir's own.
	patience = 30 * time.Second
)

// siteConfig leaves every limit at its default. It takes the secret, a listener's
// TLS setting and the backend's address.
const siteConfig = `
auth: {secret: %[1]q}
admin: {key: %[1]q, %[2]s}
links: {%[2]s}
push:
  namespaces: {default: {subscribe: authenticated}, live: {subscribe: authenticated}, state: {subscribe: authenticated}}
  %[2]s
sources:
  app:   {http: "http://%[3]s"}
  slow:  {http: "http://%[3]s"}
  hooks: {http: "http://%[3]s"}
  bulk:  {http: "http://%[3]s"}
gateway:
  %[2]s
  routes:
    GET /page/{size}:
      parts:
        a: {from: app, get: "/documents/{path.size}"}
        b: {from: app, get: "/documents/{path.size}?user={auth.sub}"}
        c: {from: app, get: "/documents/{path.size}", pick: [id], fallback: {stale: 1m, value: null}}
    GET /slow:
      parts:
        a: {from: slow, get: /slow}
    GET /documents/{size}:
      proxy: app
`

// setUp is what a site runs on. The zero value is SQLite without TLS.
type setUp struct {
	database, redis string
	secure          bool
	memory          int                      // the most bytes that the kernel lets Weir map for its data; zero for no limit
	backendVia      func(addr string) string // puts a proxy before the backend
}

// site is one Weir with every service, and a client of it.
type site struct {
	*testbed.Weir
	backend *backend
	scheme  string
	tls     *tls.Config
	client  *http.Client
	token   string
}

func startSite(b *harness.B, on setUp) *site {
	s := &site{backend: startBackend(b), scheme: "http://"}
	options, listenerTLS, backendAddr := testbed.WeirOptions{Database: on.database}, "", s.backend.addr
	if on.secure {
		certificate, err := pushtest.NewCertificate()
		b.Must(err)
		cert, key, err := certificate.Save(b.TempDir())
		b.Must(err)
		s.scheme, s.tls, listenerTLS = "https://", certificate.Client, fmt.Sprintf("tls: {cert: %q, key: %q}", cert, key)
		options.Env = []string{"SSL_CERT_FILE=" + cert}
	}
	if on.memory > 0 {
		options.Launcher = append(harness.ServerCore.Launcher(), testbed.Need(b, "prlimit"), fmt.Sprint("--data=", on.memory))
	}
	if on.backendVia != nil {
		backendAddr = on.backendVia(backendAddr)
	}
	if options.Config = fmt.Sprintf(siteConfig, secret, listenerTLS, backendAddr); on.redis != "" {
		options.Config += "redis: " + on.redis
	}
	s.Weir = b.StartWeir(options)
	s.client = &http.Client{
		Transport:     &http.Transport{TLSClientConfig: s.tls, MaxIdleConnsPerHost: 64},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       patience,
	}
	b.Cleanup(s.client.CloseIdleConnections)
	s.token = tokenOf(b, "42")
	return s
}

func tokenOf(b *harness.B, user string) string {
	token, err := auth.Sign(auth.Config{Secret: secret}, auth.Grant{User: user, Lifetime: 24 * time.Hour})
	b.Must(err)
	return token
}

// call is a request, and what its answer must have.
type call struct {
	method, addr, path, body string
	status                   int    // 200 if zero
	want                     string // a piece of the body or of Location
}

func (s *site) do(c call) (body string, err error) {
	request, err := http.NewRequest(cmp.Or(c.method, http.MethodGet), s.scheme+c.addr+c.path, strings.NewReader(c.body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.addr == s.Admin {
		request.Header.Set("X-API-Key", s.AdminKey)
	} else {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var text strings.Builder
	if _, err = io.Copy(&text, response.Body); err != nil {
		return "", err
	}
	if response.StatusCode != cmp.Or(c.status, http.StatusOK) || !strings.Contains(cmp.Or(response.Header.Get("Location"), text.String()), c.want) {
		err = fmt.Errorf("%s %s: %s %.300s", request.Method, c.path, response.Status, text.String())
	}
	return text.String(), err
}

func (s *site) check(c call) error {
	_, err := s.do(c)
	return err
}

func (s *site) get(path, want string) error {
	return s.check(call{addr: s.Admin, path: path, want: want})
}

func (s *site) post(path, body string, status int, want string) error {
	return s.check(call{method: http.MethodPost, addr: s.Admin, path: path, body: body, status: status, want: want})
}
