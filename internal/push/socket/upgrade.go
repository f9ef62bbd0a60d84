package socket

import (
	"bytes"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/gobwas/ws"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/listen"
)

var (
	endOfHeaders = []byte("\r\n\r\n")
	tooFast      = httpAnswer(guardhttp.NewProblem(guard.RateLimited, "too many new connections"))
)

// upgradeLocked collects the HTTP request and answers it. It returns the bytes
// that follow the request.
func (c *Conn) upgradeLocked(data []byte) []byte {
	searched := 0
	if c.in != nil {
		searched = max(0, len(c.in.partial)-len(endOfHeaders))
		c.in.partial = append(c.in.partial, data...)
		data = c.in.partial
	}
	end := bytes.Index(data[searched:], endOfHeaders)
	if len(data) > listen.MaxHeaderBytes && (end < 0 || searched+end > listen.MaxHeaderBytes) {
		problem := guardhttp.NewProblem(guard.TooLarge, fmt.Sprintf("the headers are longer than %d bytes", listen.MaxHeaderBytes))
		c.rejectLocked(problem.WithStatus(http.StatusRequestHeaderFieldsTooLarge))
		return nil
	}
	if end < 0 {
		if c.in == nil {
			c.inputLocked().partial = bytes.Clone(data)
		}
		return nil
	}
	end += searched + len(endOfHeaders)
	c.forgetPartialLocked()

	answer, problem := c.negotiateLocked(data[:end])
	if problem != nil {
		c.rejectLocked(problem)
		return nil
	}
	c.session = c.server.cfg.Open(c)
	c.phase, c.deadline = open, after(c.server.cfg.AuthTimeout)
	c.rearmLocked()
	c.pushLocked(&Message{payload: answer, kind: verbatim})
	return data[end:]
}

// exchange is a request that has all arrived, and its answer.
type exchange struct {
	request bytes.Reader
	answer  []byte
}

func (e *exchange) Read(p []byte) (int, error) { return e.request.Read(p) }

func (e *exchange) Write(p []byte) (int, error) {
	e.answer = append(e.answer, p...)
	return len(p), nil
}

func (c *Conn) negotiateLocked(request []byte) ([]byte, *guardhttp.Problem) {
	cfg := &c.server.cfg
	var host, origin string
	var forwardedFor []string
	var e exchange
	e.request.Reset(request)
	found := true
	handshake, err := ws.Upgrader{
		Protocol: func(name []byte) bool { return string(name) == cfg.BinaryProtocol || string(name) == cfg.TextProtocol },
		OnRequest: func(uri []byte) error {
			target, _, _ := bytes.Cut(uri, []byte("?"))
			found = string(target) == cfg.Path
			return nil
		},
		OnHost: func(value []byte) error { host = string(value); return nil },
		OnHeader: func(name, value []byte) error {
			switch string(name) {
			case "Origin":
				origin = string(value)
			case "X-Forwarded-For":
				forwardedFor = append(forwardedFor, string(value))
			}
			return nil
		},
	}.Upgrade(&e)
	switch {
	case !found:
		return nil, guardhttp.NewProblem(guard.Invalid, "connect to "+cfg.Path).WithStatus(http.StatusNotFound)
	case err != nil:
		problem := guardhttp.NewProblem(guard.Invalid, "not a WebSocket request: "+err.Error())
		if rejected, ok := err.(*ws.ConnectionRejectedError); ok { //nolint:errorlint // never wrapped
			problem = problem.WithStatus(rejected.StatusCode())
		}
		return nil, problem
	case !originAllowed(origin, host, cfg.Origins):
		return nil, guardhttp.NewProblem(guard.Forbidden, "this origin is not in push.allowed_origins")
	}
	c.binary = handshake.Protocol == cfg.BinaryProtocol
	c.client = cfg.Proxies.Client(c.client, strings.Join(forwardedFor, ","))
	if err := cfg.Allow(c.client); err != nil {
		return nil, guardhttp.ProblemOf(err)
	}
	return e.answer, nil
}

// originAllowed lets in what sends no Origin: only browsers do, and the check
// exists to keep other sites' pages from using a visitor's network.
func originAllowed(origin, host string, patterns []string) bool {
	origin = strings.ToLower(origin)
	if _, from, _ := strings.Cut(origin, "://"); origin == "" || strings.EqualFold(from, host) {
		return true
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(strings.ToLower(pattern), origin) // the config's check refused bad patterns
		return matched || pattern == "*"
	})
}

func (c *Conn) rejectLocked(problem *guardhttp.Problem) {
	c.server.metrics.refused.WithLabelValues(problem.Outcome).Inc()
	c.finishLocked(httpAnswer(problem))
}

func httpAnswer(p *guardhttp.Problem) []byte {
	answer := fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nConnection: close\r\nSec-WebSocket-Version: 13\r\n", p.Status, p.Title)
	if after := p.RetryAfterHeader(); after != "" {
		answer = fmt.Appendf(answer, "Retry-After: %s\r\n", after)
	}
	body := p.Body()
	return fmt.Appendf(answer, "Content-Type: %s\r\nContent-Length: %d\r\n\r\n%s", guardhttp.ProblemContentType, len(body), body)
}
