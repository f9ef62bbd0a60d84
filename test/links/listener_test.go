package links_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/testbed"
)

const wholeRequest = "GET /a HTTP/1.1\r\nHost: s\r\n\r\n"

// halfCloser is a TCP or a TLS connection.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// eachTransport runs test on a plain listener and on one with TLS. Its dial
// leaves the handshake to the first read or write.
func eachTransport(t *testing.T, timeouts string, test func(t *testing.T, n node, dial func() halfCloser)) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	donor.Close()
	pair, trusting := donor.TLS.Certificates[0], donor.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	trusting.ServerName = "127.0.0.1"
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	for name, setting := range map[string]string{"plain": "", "TLS": ", tls: {cert: cert.pem, key: key.pem}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startWith(t, testbed.WeirOptions{Config: "links: {timeouts: " + timeouts + setting + "}", Files: map[string]string{
				"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
				"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
			}})
			test(t, n, func() halfCloser {
				conn, err := net.Dial("tcp", n.Links)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { conn.Close() })
				_ = conn.SetDeadline(time.Now().Add(testbed.Patience))
				if setting == "" {
					return conn.(*net.TCPConn)
				}
				return tls.Client(conn, trusting)
			})
			if setting != "" {
				n.wantVisit("/a", "0") // in the clear
				testbed.Eventually(t, "a failed handshake", func() bool { return n.Metric("weir_listener_tls_failures_total") > 0 })
			}
		})
	}
}

func (n node) awaitNoConnections() {
	n.t.Helper()
	testbed.Eventually(n.t, "every connection to be closed", func() bool { return n.Metric("weir_listener_connections", `listener="links"`) == 0 })
}

func TestAConnectionServesRequestsHoweverTheyArrive(t *testing.T) {
	eachTransport(t, "{}", servesRequestsHoweverTheyArrive)
}

func servesRequestsHoweverTheyArrive(t *testing.T, n node, dial func() halfCloser) {
	long := site + "/" + strings.Repeat("a", 8000)
	n.add("a", site+"/", "")
	n.add("long", long, "")
	conn := dial()
	received := bufio.NewReader(conn)
	get := func(code, more string) string { return "GET /" + code + " HTTP/1.1\r\nHost: s\r\n" + more + "\r\n" }
	exchange := func(sent string, answers int, want string) {
		t.Helper()
		go func() { _, _ = io.WriteString(conn, sent) }()
		for range answers {
			answer, err := http.ReadResponse(received, nil)
			if err != nil || answer.Header.Get("Location") != want {
				t.Fatalf("after %.60q: %v, %v", sent, answer, err)
			}
		}
	}
	for range 3 {
		exchange(get("a", ""), 1, site+"/")
		exchange(get("long", ""), 1, long)
		exchange(get("a", "Cookie: "+long+"\r\n"), 1, site+"/")
		exchange(get("a", "")+"GET /", 1, site+"/")
		exchange(get("a", "")[len("GET /"):], 1, site+"/")
		exchange(strings.Repeat(get("a", ""), 2000), 2000, site+"/")
	}
	exchange(get("a", "Connection: close\r\n"), 1, site+"/")
	if rest, err := io.ReadAll(received); err != nil || len(rest) > 0 {
		t.Errorf("then %q, %v", rest, err)
	}
}

func TestBrokenRequestsAreRefusedAndCountForNothing(t *testing.T) {
	eachTransport(t, "{}", func(t *testing.T, n node, dial func() halfCloser) {
		n.add("a", site+"/", "")
		const head = "GET /a HTTP/1.1\r\nHost: s\r\n"
		large := strings.Repeat("x", 1<<20)
		for sent, want := range map[string]string{
			"nonsense\r\n\r\n":                                                   `^HTTP/1.1 400 .*not valid HTTP`,
			"\x00\xff\x16\x03\x01\r\n\r\n":                                       `^HTTP/1.1 400 `,
			"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n":                                   `^HTTP/1.1 40[05] `,
			"GET /a HTTP/1.1\r\n\r\n":                                            `^HTTP/1.1 400 `,
			"GET /a\x00 HTTP/1.1\r\nHost: s\r\n\r\n":                             `^HTTP/1.1 400 `,
			head + "Content-Length: -1\r\n\r\n":                                  `^HTTP/1.1 400 `,
			head + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx":            `^HTTP/1.1 400 `,
			head + "Transfer-Encoding: chunked\r\n\r\nzz\r\n":                    `^HTTP/1.1 400 `,
			head + "Cookie: " + large + "\r\n\r\n":                               `^HTTP/1.1 431 .*65536 bytes`,
			"GET /" + large + " HTTP/1.1\r\nHost: s\r\n\r\n":                     `^HTTP/1.1 431 `,
			head + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(large)) + large: `^HTTP/1.1 413 .*no body`,
			head + "Transfer-Encoding: chunked\r\n\r\nfffffff\r\n":               `^HTTP/1.1 413 `,
			head + "Cook": `^(HTTP/1.1 400 |$)`,
			wholeRequest:  `^HTTP/1.1 302 `, // the only click
		} {
			conn := dial()
			_, err := io.WriteString(conn, sent)
			_ = conn.CloseWrite() // the server may have gone first
			got, readErr := io.ReadAll(conn)
			if err != nil || readErr != nil || !regexp.MustCompile("(?s)"+want).Match(got) {
				t.Errorf("after %.70q: %q, %v, %v", sent, got, err, readErr)
			}
			conn.Close()
		}
		n.awaitNoConnections()
		n.wantClicks("a", 1, 0)
	})
}

func TestSlowAndSilentClientsAreCut(t *testing.T) {
	eachTransport(t, "{header: 300ms, write: 300ms, idle: 300ms}", func(t *testing.T, n node, dial func() halfCloser) {
		n.add("a", site+"/"+strings.Repeat("a", 8000), "")
		// A client that the machine held up is cut before it has sent anything, and tries again.
		cutWith := func(want string, send func(net.Conn)) {
			t.Helper()
			testbed.Eventually(t, want, func() bool {
				conn := dial()
				defer conn.Close()
				go send(conn)
				got, err := io.ReadAll(conn) // a reset is a cut too
				return !errors.Is(err, os.ErrDeadlineExceeded) && regexp.MustCompile("(?s)"+want).Match(got)
			})
		}
		for sent, want := range map[string]string{
			wholeRequest[:20]: `^HTTP/1.1 408 `,
			wholeRequest:      `^HTTP/1.1 302 `,
			wholeRequest + wholeRequest + wholeRequest[:9]:             `^HTTP/1.1 302 .*HTTP/1.1 302 .*HTTP/1.1 408 `,
			"GET /a HTTP/1.1\r\nHost: s\r\nContent-Length: 9\r\n\r\nx": `^HTTP/1.1 408 `,
		} {
			cutWith(want, func(conn net.Conn) { _, _ = io.WriteString(conn, sent) })
		}
		cutWith(`^HTTP/1.1 408 `, func(conn net.Conn) { // a header that never pauses for long, and never ends
			_, err := io.WriteString(conn, "GET /a HTTP/1.1\r\nCookie: ")
			for pace := time.Tick(20 * time.Millisecond); err == nil; <-pace {
				_, err = io.WriteString(conn, "x")
			}
		})

		silent, err := net.Dial("tcp", n.Links) // not even a handshake
		if err != nil {
			t.Fatal(err)
		}
		defer silent.Close()
		_ = silent.SetDeadline(time.Now().Add(testbed.Patience))
		if got, err := io.ReadAll(silent); err != nil || len(got) > 0 {
			t.Errorf("a silent client got %q, %v", got, err)
		}
		deaf := dial()
		_, _ = io.WriteString(deaf, strings.Repeat(wholeRequest, 2000)) // for 16 MB of answers
		_, _ = deaf.Read(make([]byte, 1))                               // so it has been accepted
		n.awaitNoConnections()
	})
}
