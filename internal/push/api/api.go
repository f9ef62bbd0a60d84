// Package api serves Centrifugo's server API on the admin listener, and a few
// operations of Weir's own for looking at connections.
package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/socket"
	"github.com/weirproject/weir/internal/push/wire"
)

const (
	maxBodyBytes        = 16 << 20
	typicalCommandBytes = 160
	// maxCommands bounds the commands of one request, and the messages they publish.
	maxCommands = 100_000
	// maxPublishedBytes bounds what a request or a record publishes. A broadcast
	// multiplies its message, and each copy may be stored or sent to a node.
	maxPublishedBytes = 64 << 20
	// maxAnswerBytes bounds what one request may list, as history, presence or channels.
	maxAnswerBytes = 32 << 20
)

// Server answers the calls.
type Server struct {
	Hub     *hub.Hub
	Sockets *socket.Server

	budget time.Duration
}

// Register adds the operations to api.
func (s *Server) Register(api *admin.API) {
	s.budget = api.Timeouts().Write
	handle := func(name, path, summary string, answer func(context.Context, []byte) ([]byte, error)) {
		op := huma.Operation{OperationID: "push-" + name, Method: http.MethodPost, Path: path, Summary: summary, Tags: []string{"push"}}
		api.Handle(admin.ScopePublish, op, func(w http.ResponseWriter, r *http.Request) error { return s.serve(w, r, answer) })
	}
	for name, m := range methods {
		handle(name, "/api/"+name, m.summary, func(ctx context.Context, body []byte) ([]byte, error) { return s.single(ctx, name, body) })
	}
	handle("batch", "/api/batch", "Run several commands in order", s.batch)
	handle("lines", "/api", "Run lines of {method, params}", s.lines)
	s.registerInspection(api)
}

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, answer func(context.Context, []byte) ([]byte, error)) error {
	body := bodies.Get().(*bytes.Buffer) // decoding copies what it keeps
	defer bodies.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBodyBytes)); err != nil {
		if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
			return guardhttp.NewProblem(guard.TooLarge, fmt.Sprintf("the body is longer than %d bytes", maxBodyBytes))
		}
		return admin.BrokenBody(err)
	}
	ctx, cancel := context.WithTimeout(r.Context(), s.budget)
	defer cancel()
	out, err := answer(ctx, body.Bytes())
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(out) // a client that left cannot be told
	return nil
}

// reading lets a payload repeat a name, as JSON does: it is the publisher's business.
var reading = jsontext.AllowDuplicateNames(true)

func malformed(err error) error {
	return admin.Invalid("the body is not what this call takes: %v", err)
}

var errTooMany = guardhttp.NewProblem(guard.TooLarge, fmt.Sprintf("a request may hold %d commands or messages", maxCommands))

var errTooMuch = guardhttp.NewProblem(guard.TooLarge, fmt.Sprintf("a request may publish %d bytes, a broadcast's counted for each channel", maxPublishedBytes))

// single answers POST /api/NAME.
func (s *Server) single(ctx context.Context, name string, body []byte) ([]byte, error) {
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	c := newCall(name)
	if err := json.Unmarshal(body, c.command, reading); err != nil {
		return nil, malformed(err)
	}
	calls := []call{c}
	if err := s.run(ctx, calls); err != nil {
		return nil, err
	}
	return calls[0].appendReply(nil, "result"), nil
}

// lines answers POST /api, with a line for each line.
func (s *Server) lines(ctx context.Context, body []byte) ([]byte, error) {
	var calls []call
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(body), reading); len(calls) <= maxCommands; {
		var line struct {
			Method string         `json:"method"`
			Params jsontext.Value `json:"params"`
		}
		err := json.UnmarshalDecode(decoder, &line)
		if errors.Is(err, io.EOF) && len(calls) > 0 {
			break
		}
		c := newCall(line.Method)
		if err == nil && c.command != nil && line.Params != nil {
			err = json.Unmarshal(line.Params, c.command, reading)
		}
		if err != nil {
			return nil, malformed(err)
		}
		calls = append(calls, c)
	}
	if err := s.run(ctx, calls); err != nil {
		return nil, err
	}
	var out []byte
	for i := range calls {
		out = append(calls[i].appendReply(out, "result"), '\n')
	}
	return out, nil
}

// batch answers POST /api/batch. Its commands always run in order, which is one
// of the orders that parallel allows.
func (s *Server) batch(ctx context.Context, body []byte) ([]byte, error) {
	var request struct {
		Commands callList `json:"commands"`
	}
	request.Commands = make(callList, 0, min(len(body)/typicalCommandBytes, maxCommands))
	if err := json.Unmarshal(body, &request, reading); errors.Is(err, errTooMany) {
		return nil, errTooMany
	} else if err != nil {
		return nil, malformed(err)
	}
	calls := request.Commands
	if err := s.run(ctx, calls); err != nil {
		return nil, err
	}
	out := append(make([]byte, 0, 16+64*len(calls)), `{"replies":[`...)
	for i := range calls {
		if i > 0 {
			out = append(out, ',')
		}
		out = calls[i].appendReply(out, calls[i].method)
	}
	return append(out, "]}"...), nil
}

// failureLog spaces the lines that an outage would write for every call.
var failureLog = rate.Sometimes{Interval: time.Second}

// appendError writes Centrifugo's form of an error, and logs the cause that it hides.
func appendError(out []byte, err error) []byte {
	answer := wire.ErrorOf(err)
	if answer.Temporary {
		failureLog.Do(func() { slog.Error("a push call failed", "error", err) })
	}
	out = fmt.Appendf(out, `{"error":{"code":%d,"message":`, answer.Code)
	out, _ = jsontext.AppendQuote(out, answer.Message) // bad UTF-8 is replaced
	return append(out, "}}"...)
}
