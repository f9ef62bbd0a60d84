package h1

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

// server answers each request with the bytes in its X-Answer header, then does
// what X-Then says.
type server struct {
	*Transport
	opened, open atomic.Int64
}

func startServer(t testing.TB) *server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &server{Transport: New(listener.Addr().String(), &http.Transport{
		DialContext: new(net.Dialer).DialContext, MaxConnsPerHost: 4, IdleConnTimeout: time.Hour,
	})}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.opened.Add(1)
			s.open.Add(1)
			serving.Go(func() { serve(conn); s.open.Add(-1) })
		}
	})
	t.Cleanup(func() { s.Close(); listener.Close(); serving.Wait() })
	return s
}

func serve(conn net.Conn) {
	defer conn.Close()
	for in := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(in)
		if err != nil {
			return
		}
		fmt.Fprint(conn, strings.ReplaceAll(request.Header.Get("X-Answer"), "|", "\r\n"))
		if request.Header.Get("X-Then") == "close" {
			return
		}
	}
}

func (s *server) ask(ctx context.Context, method, answer, then string) (string, error) {
	request, _ := http.NewRequestWithContext(ctx, method, "http://host/", nil)
	request.Header = http.Header{"X-Answer": {answer}, "X-Then": {then}}
	response, err := s.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

const ok = "HTTP/1.1 200 OK|Content-Length: 2||ok"

func TestAConnectionIsReusedOnlyAfterAWholeAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		method, answer, then, want string
		reused                     bool
	}{
		"sized":           {"GET", ok, "", "ok", true},
		"chunked":         {"GET", "HTTP/1.1 200 OK|Transfer-Encoding: chunked||2|ok|0||", "", "ok", true},
		"after hints":     {"GET", "HTTP/1.1 103 Early Hints||" + ok, "", "ok", true},
		"head":            {"HEAD", "HTTP/1.1 200 OK|Content-Length: 2||", "", "", true},
		"answered twice":  {"GET", ok + strings.Replace(ok, "ok", "no", 1), "", "ok", false},
		"told to close":   {"GET", "HTTP/1.1 200 OK|Connection: close|Content-Length: 2||ok", "", "ok", false},
		"closed unsaid":   {"GET", ok, "close", "ok", false},
		"ended by close":  {"GET", "HTTP/1.0 200 OK||ok", "close", "ok", false},
		"cut":             {"GET", "HTTP/1.1 200 OK|Content-Length: 9||ok", "close", "error", false},
		"upgraded":        {"GET", "HTTP/1.1 101 Switching Protocols||", "", "error", false},
		"endless headers": {"GET", "HTTP/1.1 200 OK|" + strings.Repeat("A: b|", 1<<18), "", "error", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(t)
			got, err := s.ask(t.Context(), c.method, c.answer, c.then)
			if err != nil {
				got = "error"
			}
			if got != c.want {
				t.Fatalf("got %q, %v", got, err)
			}
			if !c.reused {
				testbed.Eventually(t, "it is closed", func() bool { return s.open.Load() == 0 })
			}
			// A POST is never tried again, so this fails if the pool hands out a bad connection.
			if got, err := s.ask(t.Context(), "POST", ok, ""); got != "ok" || (s.opened.Load() == 1) != c.reused {
				t.Errorf("next came %q, %v, on connection %d", got, err, s.opened.Load())
			}
		})
	}
}

func TestTheEndOfAContextClosesTheConnection(t *testing.T) {
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		for _, answer := range []string{"", "HTTP/1.1 200 OK|Content-Length: 9||ok"} {
			s := startServer(t)
			if _, err := s.ask(t.Context(), "GET", ok, ""); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), slow*100*time.Millisecond)
			if _, err := s.ask(ctx, "GET", answer, ""); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			cancel()
			testbed.Within(t, slow*5*time.Second, "it is closed", func() bool { return s.open.Load() == 0 })
		}
	})
}

func TestIdleConnectionsExpire(t *testing.T) {
	s := startServer(t)
	s.pool.idleTime = time.Millisecond
	if _, err := s.ask(t.Context(), "GET", ok, ""); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, "it is closed", func() bool { return s.open.Load() == 0 })
}

// Whatever a server sends, the connection is kept only if nothing of it is left
// for the next caller to read.
func FuzzNoAnswerReachesTheNextCaller(f *testing.F) {
	for _, seed := range []string{ok, ok + ok, "HTTP/1.1 200 OK|Transfer-Encoding: chunked||2|ok|0|A: b||x", "HTTP/1.1 100 Go||HTTP/1.1 204 No|Content-Length: 1||x", "HTTP/1.1 200 OK|Content-Length: -1||"} {
		f.Add(strings.ReplaceAll(seed, "|", "\r\n"))
	}
	f.Fuzz(func(t *testing.T, answer string) {
		if len(answer) > readBufferSize {
			return // what is still in the socket is for the quiet check to find
		}
		wire := &scripted{answer: strings.NewReader(answer)}
		c := &conn{Conn: wire, out: bufio.NewWriter(wire), abort: func() {}, quiet: func() bool { return true }}
		c.in = bufio.NewReaderSize(c, readBufferSize)
		s := &server{Transport: New("", &http.Transport{MaxConnsPerHost: 1, IdleConnTimeout: time.Hour})}
		defer s.Close()
		s.pool.keep(c)
		_, err := s.ask(t.Context(), "GET", "", "")
		if kept := len(s.pool.idle) == 1; kept == wire.closed || kept && (err != nil || c.in.Buffered() > 0 || wire.answer.Len() > 0) {
			t.Errorf("kept %v and closed %v, after %v", kept, wire.closed, err)
		}
	})
}

type scripted struct {
	net.Conn
	answer *strings.Reader
	closed bool
}

func (s *scripted) Read(p []byte) (int, error)  { return s.answer.Read(p) }
func (s *scripted) Write(p []byte) (int, error) { return len(p), nil }
func (s *scripted) Close() error                { s.closed = true; return nil }
