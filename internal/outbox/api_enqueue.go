package outbox

import (
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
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

type receipt struct {
	ID string `json:"id"`
}

// registerEnqueue bypasses huma, which would decode the whole body twice.
func (s *Service) registerEnqueue(api *admin.API) {
	op := operation("add-delivery", http.MethodPost, "", "Hand in a call that must arrive")
	op.RequestBody = &huma.RequestBody{Required: true, Content: admin.Content[submission](api)}
	op.Responses = map[string]*huma.Response{"202": {Description: "It is in SQL", Content: admin.Content[receipt](api)}}
	op.MaxBodyBytes = s.maxRequestBytes()
	api.Handle(admin.ScopeDeliveries, op, s.serveEnqueue)
}

func (s *Service) maxRequestBytes() int64 { return int64(s.config.MaxBody) + envelopeBytes }

func (s *Service) serveEnqueue(w http.ResponseWriter, r *http.Request) error {
	in, err := admin.ReadBody[submission](w, r, s.maxRequestBytes(), s.tooLarge)
	if err != nil {
		return err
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
