package gateway_test

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

func TestBadInputIsRefusedAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			guardtest.Timed(t, func(t testing.TB, slow time.Duration) { drillBadInput(t, scheme, slow*500*time.Millisecond) })
		})
	}
}

func drillBadInput(t testing.TB, scheme string, timeout time.Duration) {
	issuer, b := startIssuer(t), startBackend(t, echo())
	g := startWith(t, testbed.WeirOptions{Files: keyPair(t, issuer), Config: fmt.Sprintf(`
sources:
  b: {http: %q, `+patient+`}
gateway:
  %s
  timeouts: {header: %s, read: %[3]s}
  budget: 1h
  routes:
    POST /: {public: true, max_body: 64KiB, parts: {a: {from: b, post: /, body: "{body}"}}}
`, b.URL, map[string]string{"https": "tls: {cert: cert.pem, key: key.pem}"}[scheme], timeout)})
	dial := func() (net.Conn, error) { return net.Dial("tcp", g.Gateway) }
	if g.scheme = scheme; scheme == "https" {
		g.client = issuer.Client()
		trust := &tls.Config{RootCAs: g.client.Transport.(*http.Transport).TLSClientConfig.RootCAs}
		dial = func() (net.Conn, error) { return tls.Dial("tcp", g.Gateway, trust) }
	}
	sendBrokenRequests(t, dial)

	silent, err := net.Dial("tcp", g.Gateway) // over TLS, not even a handshake
	must(t, err)
	if got, err := untilClosed(silent); got != "" || err != nil {
		t.Errorf("a silent client got %q, %v", got, err)
	}

	const tooDeep = 10_001
	g.send("POST /", strings.Repeat("[", tooDeep)+strings.Repeat("]", tooDeep)).fails(400, "invalid", "")
	g.send("POST /", "\"\xff\"").fails(400, "invalid", "")
	g.try(t.Context(), "POST /", io.MultiReader(strings.NewReader(strings.Repeat(" ", 65<<10)))).fails(413, "too_large", "")

	forge := func(method jwt.SigningMethod, key any) []string {
		token, err := jwt.NewWithClaims(method, jwt.MapClaims{"sub": "ann"}).SignedString(key)
		must(t, err)
		return []string{"Authorization", "Bearer " + token}
	}
	for _, c := range []struct {
		header []string
		cause  string
	}{
		{sign(auth.Grant{User: "ann", Lifetime: -time.Hour}), "expired"},
		{forge(jwt.SigningMethodHS256, []byte("another secret, also of 32 bytes")), "signature"},
		{forge(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType), "signature"},
		{[]string{"Authorization", "Bearer a.b.c"}, "malformed"},
		{[]string{"Authorization", "Bearer " + strings.Repeat("a", auth.MaxTokenBytes+1)}, "long"},
	} {
		a := g.send("POST /", "1", c.header...)
		if a.fails(401, "unauthenticated", ""); !strings.Contains(a.Body, c.cause) {
			t.Errorf("%s\nwant the word %q", a, c.cause)
		}
	}

	if calls := b.calls.Load(); calls != 0 {
		t.Errorf("%d bad requests reached the source", calls)
	}
	g.send("POST /", "1", as("ann")...).is(200, `{"a":{"got":"POST /","body":1}}`)
	g.client.CloseIdleConnections()
	testbed.Eventually(t, "slots come back", func() bool { return g.Metric("weir_admission_in_flight") == 0 })
}

// sendBrokenRequests wants each to get its status, or none, and then to be hung up on.
func sendBrokenRequests(t testing.TB, dial func() (net.Conn, error)) {
	const start = "POST / HTTP/1.1\r\nHost: a\r\n"
	var clients sync.WaitGroup
	defer clients.Wait()
	for name, c := range map[string]struct {
		sent   string
		then   func(net.Conn)
		status string
	}{
		"headers that stop":    {sent: start},
		"headers that trickle": {sent: start + "X: ", then: trickle},
		"a body that stops":    {sent: start + "Content-Length: 9\r\n\r\n[", status: "408"},
		"a body that trickles": {sent: start + "Content-Length: 60000\r\n\r\n[", then: trickle, status: "408"},
		"half closed":          {sent: start + "Content-Length: 9\r\n\r\n[", then: closeWrite, status: "400"},
		"a promised gigabyte":  {sent: start + "Content-Length: 1000000000\r\n\r\n", status: "413"},
		"broken chunks":        {sent: start + "Transfer-Encoding: chunked\r\n\r\nzz\r\n", status: "400"},
		"two lengths":          {sent: start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n11", status: "400"},
		"huge headers":         {sent: start + "X: " + strings.Repeat("x", 70<<10) + "\r\n\r\n", status: "431"},
		"not HTTP":             {sent: "\x00\x01 \r\n\r\n", status: "400"},
	} {
		conn, err := dial()
		must(t, err)
		clients.Go(func() {
			_, _ = io.WriteString(conn, c.sent) // it may be refused before its end
			if c.then != nil {
				c.then(conn)
			}
		})
		clients.Go(func() {
			got, err := untilClosed(conn)
			// net/http answers 400 to some headers that it has given up on.
			if err != nil || !strings.HasPrefix(got, "HTTP/1.1 "+cmp.Or(c.status, "400")) && got+c.status != "" {
				t.Errorf("%s: got %.200q, %v", name, got, err)
			}
		})
	}
}

// trickle sends a byte now and then, until the connection is closed.
func trickle(conn net.Conn) {
	for range time.Tick(50 * time.Millisecond) {
		if _, err := io.WriteString(conn, " "); err != nil {
			return
		}
	}
}

func closeWrite(conn net.Conn) { _ = conn.(interface{ CloseWrite() error }).CloseWrite() } // the answer shows a failure

// untilClosed fails only if the server keeps the connection open.
func untilClosed(conn net.Conn) (string, error) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(testbed.Patience / 2)) // the read reports a closed connection
	got, err := io.ReadAll(conn)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	}
	return string(got), err
}
