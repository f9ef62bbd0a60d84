package outbox

import (
	"errors"
	"io"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirproject/weir/internal/admin"
)

// envelopeBytes is what a request may hold besides the delivery's body.
const envelopeBytes = 16 << 10

type submission struct {
	Source         string         `json:"source" doc:"The name of an HTTP source"`
	Path           string         `json:"path" doc:"Escaped, with any query; it is appended to the source's base URL"`
	Body           jsontext.Value `json:"body,omitempty" doc:"Any JSON; it is sent byte for byte"`
	Lane           string         `json:"lane,omitempty" default:"light"`
	IdempotencyKey string         `json:"idempotency_key,omitempty"`
}

// A name that is repeated inside the body is the target's affair.
var submissionOptions = json.JoinOptions(json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(true))

type receipt struct {
	ID string `json:"id"`
}

// registerEnqueue bypasses huma, which would decode the whole body twice.
func (s *Service) registerEnqueue(api *admin.API) {
	content := func(t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{"application/json": {Schema: huma.SchemaFromType(huma.NewMapRegistry("", huma.DefaultSchemaNamer), t)}}
	}
	op := operation("add-delivery", http.MethodPost, "", "Hand in a call that must arrive")
	op.RequestBody = &huma.RequestBody{Required: true, Content: content(reflect.TypeFor[submission]())}
	op.RequestBody.Content["application/json"].Schema.Properties["body"].Type = "" // not the bytes that it is in Go
	op.RequestBody.Content["application/json"].Schema.Properties["body"].ContentEncoding = ""
	op.Responses = map[string]*huma.Response{"202": {Description: "It is in SQL", Content: content(reflect.TypeFor[receipt]())}}
	op.MaxBodyBytes = s.maxRequestBytes()
	api.Handle(admin.ScopeDeliveries, op, s.serveEnqueue)
}

func (s *Service) maxRequestBytes() int64 { return int64(s.config.MaxBody) + envelopeBytes }

func (s *Service) serveEnqueue(w http.ResponseWriter, r *http.Request) error {
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, s.maxRequestBytes()))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return s.tooLarge()
	} else if err != nil {
		return admin.BrokenBody(err)
	}
	var in submission
	if err := json.Unmarshal(text, &in, submissionOptions); err != nil {
		return describeMalformed(err)
	}
	// A key that was silently ignored would make a second delivery.
	if header := r.Header.Get("Idempotency-Key"); in.IdempotencyKey == "" {
		in.IdempotencyKey = header
	}
	id, err := s.Enqueue(r.Context(), Request{Source: in.Source, Path: in.Path, Lane: in.Lane, IdempotencyKey: in.IdempotencyKey, Body: in.Body})
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusAccepted)
	_, _ = io.WriteString(w, `{"id":"`+id+`"}`+"\n") // a client that left cannot be told
	return nil
}

func describeMalformed(err error) error {
	e, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return admin.Invalid("the request is not valid JSON: %.300v", err)
	case errors.Is(e, json.ErrUnknownName):
		return admin.Invalid("unknown member %.100q; there are source, path, body, lane and idempotency_key", e.JSONPointer.LastToken())
	case e.JSONPointer == "":
		return admin.Invalid("the request must be a JSON object")
	}
	return admin.Invalid("%s must be a string", e.JSONPointer.LastToken())
}
