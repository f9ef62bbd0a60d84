package listen

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
)

// MaxHeaderBytes bounds a request's line and headers on every listener.
const MaxHeaderBytes = 64 << 10

// Refusal is the whole HTTP answer to a connection past the cap.
var Refusal = refusal()

func refusal() []byte {
	body := guardhttp.NewProblem(guard.Overloaded, "too many connections").Body()
	return fmt.Appendf(nil, "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s",
		guardhttp.ProblemContentType, len(body), body)
}

// HTTPServer serves a net/http handler under a listener's timeouts. A handler
// that works or streams for long moves its own deadlines: see [Progress].
type HTTPServer struct {
	listener *Listener
	server   http.Server
	inFlight atomic.Int64
}

// NewHTTPServer returns a server for HTTP/1.1, and over TLS for HTTP/2 too.
func NewHTTPServer(l *Listener, handler http.Handler) *HTTPServer {
	if l.tls != nil {
		l.tls.NextProtos = []string{"h2", "http/1.1"}
	}
	s, timeouts := &HTTPServer{listener: l}, l.Config.Timeouts
	s.server = http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.inFlight.Add(1)
			defer s.inFlight.Add(-1)
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: timeouts.Header,
		ReadTimeout:       timeouts.Read,
		WriteTimeout:      timeouts.Read + timeouts.Write, // net/http counts it from the end of the headers
		IdleTimeout:       timeouts.Idle,
		MaxHeaderBytes:    MaxHeaderBytes,
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: timeouts.Write},
		ConnContext:       withConn,
		ErrorLog:          log.New(serverLog{l}, "", 0),
	}
	return s
}

// Serve answers requests until Shutdown, and then returns nil.
func (s *HTTPServer) Serve() error {
	if err := s.server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Shutdown closes the listener and waits for the requests in flight. When ctx
// ends first it cuts them, and the error says how many.
func (s *HTTPServer) Shutdown(ctx context.Context) error {
	if s.server.Shutdown(ctx) == nil {
		return nil
	}
	cut := s.inFlight.Load()
	s.Close()
	if cut == 0 {
		return nil
	}
	return fmt.Errorf("requests in flight cut: %d", cut)
}

// Close closes the listener and every connection at once.
func (s *HTTPServer) Close() { s.server.Close() }

// serverLog counts failed handshakes, which any client can cause at will, and
// logs the rest of what net/http has to say.
type serverLog struct{ listener *Listener }

func (w serverLog) Write(line []byte) (int, error) {
	if bytes.HasPrefix(line, []byte("http: TLS handshake error")) {
		w.listener.TLSFailures.Inc()
	} else {
		slog.Warn(string(bytes.TrimSpace(line)), "listener", w.listener.name)
	}
	return len(line), nil
}

// Progress bounds a streamed exchange by progress instead of by total time:
// each read of the request and each write of the answer gets its own timeout.
type Progress struct {
	http.ResponseWriter
	body     io.ReadCloser
	control  *http.ResponseController
	timeouts Timeouts
}

// NewProgress lifts the deadlines on w and r. Read the request's body from the
// result, and write the answer to it.
func NewProgress(w http.ResponseWriter, r *http.Request, timeouts Timeouts) *Progress {
	p := &Progress{ResponseWriter: w, body: r.Body, control: http.NewResponseController(w), timeouts: timeouts}
	// Setting a deadline fails only on a closed connection, which the next read or write reports.
	_ = p.control.SetReadDeadline(time.Time{})
	_ = p.control.SetWriteDeadline(time.Time{})
	return p
}

func (p *Progress) Read(buf []byte) (int, error) {
	_ = p.control.SetReadDeadline(time.Now().Add(p.timeouts.Read))
	n, err := p.body.Read(buf)
	if err == nil || errors.Is(err, io.EOF) {
		_ = p.control.SetReadDeadline(time.Time{})
	}
	return n, err
}

// Close closes the request's body, which reads what is left of a short one.
func (p *Progress) Close() error {
	_ = p.control.SetReadDeadline(time.Now().Add(p.timeouts.Read))
	return p.body.Close()
}

func (p *Progress) Write(buf []byte) (n int, err error) {
	err = p.bounded(func() error { n, err = p.ResponseWriter.Write(buf); return err })
	return n, err
}

// FlushError sends what has been written. [http.ResponseController] calls it.
func (p *Progress) FlushError() error { return p.bounded(p.control.Flush) }

// bounded lifts the deadline again, because HTTP/2 resets a stream whose
// deadline passes even while nothing is being written.
func (p *Progress) bounded(write func() error) error {
	_ = p.control.SetWriteDeadline(time.Now().Add(p.timeouts.Write))
	err := write()
	if err == nil {
		_ = p.control.SetWriteDeadline(time.Time{})
	}
	return err
}

// Finish bounds what net/http reads and writes once the handler has returned.
func (p *Progress) Finish() {
	_ = p.control.SetReadDeadline(time.Now().Add(p.timeouts.Read))
	_ = p.control.SetWriteDeadline(time.Now().Add(p.timeouts.Read + p.timeouts.Write))
}

// Unwrap serves [http.ResponseController].
func (p *Progress) Unwrap() http.ResponseWriter { return p.ResponseWriter }
