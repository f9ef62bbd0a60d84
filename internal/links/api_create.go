package links

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/link"
)

const (
	maxIdempotencyKeyBytes = 255
	mostMaxClicks          = 1_000_000_000_000_000
)

// NewLink asks for a link.
type NewLink struct {
	URL          string     `json:"url"`
	Code         string     `json:"code,omitempty" doc:"Absent: six random characters"`
	Domain       string     `json:"domain,omitempty" doc:"A configured host; absent for the default domain"`
	Title        string     `json:"title,omitempty"`
	Tags         []string   `json:"tags,omitempty"`
	ForwardQuery *bool      `json:"forward_query,omitempty" doc:"Whether a visitor's query is added to the URL; true if absent"`
	ExpiresAt    *time.Time `json:"expires_at,omitempty" nullable:"true"`
	MaxClicks    *int64     `json:"max_clicks,omitempty" nullable:"true" minimum:"1" maximum:"1000000000000000"`
}

// registerCreate bypasses huma, which would be a fifth of a create's cost.
func (s *Service) registerCreate(api *admin.API, op huma.Operation) {
	text := &huma.Schema{Type: huma.TypeString}
	op.Parameters = []*huma.Param{{Name: "Idempotency-Key", In: "header", Schema: text, Description: "A repeat within 24 hours returns the first link"}}
	op.RequestBody = &huma.RequestBody{Required: true, Content: admin.Content[NewLink](api)}
	op.Responses = map[string]*huma.Response{
		"201": {Description: "Created", Headers: map[string]*huma.Param{"ETag": {Schema: text}}, Content: admin.Content[Link](api)},
	}
	api.Handle(admin.ScopeLinks, op, func(w http.ResponseWriter, r *http.Request) error {
		if r.URL.RawQuery != "" { // an ignored ?domain= would make the link on the wrong one
			return admin.Invalid("this call takes no query: everything goes in the body")
		}
		body, err := admin.ReadBody[NewLink](w, r, maxRequestBytes, tooLarge)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.Context(), api.Timeouts().Write)
		defer cancel()
		l, err := s.create(ctx, &body, r.Header.Get("Idempotency-Key"))
		if err != nil {
			return err
		}
		shown := s.show(l)
		w.Header()["Content-Type"], w.Header()["Etag"] = []string{"application/json"}, []string{shown.ETag}
		w.WriteHeader(http.StatusCreated)
		_ = json.MarshalWrite(w, &shown) // a client that left cannot be told
		return nil
	})
}

func tooLarge() error {
	return guardhttp.NewProblem(guard.TooLarge, fmt.Sprintf("the request is longer than %d bytes", maxRequestBytes))
}

func (s *Service) create(ctx context.Context, body *NewLink, idempotencyKey string) (*link.Link, error) {
	domain, err := s.configuredDomain(body.Domain)
	if err != nil {
		return nil, err
	}
	if body.URL == "" {
		return nil, admin.Invalid("url is missing or empty")
	}
	if len(idempotencyKey) > maxIdempotencyKeyBytes {
		return nil, admin.Invalid("the Idempotency-Key is longer than %d bytes", maxIdempotencyKeyBytes)
	}
	if body.Code != "" {
		if err := link.CheckCode(body.Code); err != nil {
			return nil, admin.Invalid("%v", err)
		}
	}
	draft := link.Link{Key: link.Key{Domain: domain.Name, Code: body.Code}}
	edit := LinkEdit{URL: &body.URL, Title: &body.Title, Tags: &body.Tags, ForwardQuery: body.ForwardQuery}
	if body.ExpiresAt != nil {
		draft.ExpiresAt = *body.ExpiresAt
	}
	if body.MaxClicks != nil {
		if draft.MaxClicks = *body.MaxClicks; draft.MaxClicks < 1 || draft.MaxClicks > mostMaxClicks {
			return nil, admin.Invalid("max_clicks must be from 1 to %d", mostMaxClicks)
		}
	}
	if err := s.apply(&edit, &draft); err != nil {
		return nil, err
	}
	l, err := s.catalog.Create(ctx, draft, idempotencyKey)
	if errors.Is(err, catalog.ErrNotFound) {
		return nil, admin.Conflict("the link made with this Idempotency-Key has been deleted")
	}
	return l, s.explain(draft.Key, err)
}
