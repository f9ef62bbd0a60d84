package links

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/clicks"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

// LinkEdit changes the members that it has.
type LinkEdit struct {
	URL          *string              `json:"url,omitempty"`
	Title        *string              `json:"title,omitempty"`
	Tags         *[]string            `json:"tags,omitempty"`
	ForwardQuery *bool                `json:"forward_query,omitempty"`
	ExpiresAt    removable[time.Time] `json:"expires_at,omitzero" required:"false" doc:"null removes it"`
	MaxClicks    removable[int64]     `json:"max_clicks,omitzero" required:"false" minimum:"1" maximum:"1000000000000000" doc:"null removes it"`
}

// removable tells a member that is null, which leaves value zero, from one that is absent.
type removable[T any] struct {
	sent  bool
	value T
}

func (r *removable[T]) UnmarshalJSON(text []byte) error {
	r.sent = true
	return json.Unmarshal(text, &r.value)
}

// Schema describes the member to huma.
func (removable[T]) Schema(registry huma.Registry) *huma.Schema {
	schema := registry.Schema(reflect.TypeFor[T](), true, "")
	schema.Nullable = true
	return schema
}

// Version is the condition of an edit or a delete.
type Version struct {
	IfMatch string `header:"If-Match" doc:"The link's ETag; any other gets 412"`
}

type editRequest struct {
	Address
	Version
	Body LinkEdit
}

type deleteRequest struct {
	Address
	Version
}

// apply checks an edit and makes it.
func (s *Service) apply(edit *LinkEdit, l *link.Link) error {
	var errs [3]error
	if edit.URL != nil {
		l.URL, errs[0] = link.CleanTarget(*edit.URL, s.schemes)
	}
	if edit.Title != nil {
		l.Title, errs[1] = link.CleanTitle(*edit.Title)
	}
	if edit.Tags != nil {
		l.Tags, errs[2] = link.CleanTags(*edit.Tags)
	}
	if edit.ForwardQuery != nil {
		l.DropQuery = !*edit.ForwardQuery
	}
	if edit.ExpiresAt.sent {
		l.ExpiresAt = edit.ExpiresAt.value
	}
	if edit.MaxClicks.sent {
		l.MaxClicks = edit.MaxClicks.value
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return admin.Invalid("%v", err)
	}
	return nil
}

func (s *Service) edit(ctx context.Context, in *editRequest) (*linkAnswer, error) {
	// Read first: the answer shows the clicks, and a new limit starts from them.
	counted, err := s.find(ctx, in.Address)
	if err == nil {
		err = s.addClicks(ctx, counted)
	}
	if err != nil {
		return nil, err
	}
	l, err := s.catalog.Update(ctx, counted.Key, func(l *link.Link) error {
		if l.ID != counted.ID {
			return catalog.ErrNotFound
		}
		l.Taken = counted.Clicks
		return cmp.Or(in.check(l), s.apply(&in.Body, l))
	})
	if err != nil {
		return nil, s.explain(counted.Key, err)
	}
	l.Clicks, l.BotClicks = counted.Clicks, counted.BotClicks
	return s.answer(l), nil
}

func (s *Service) delete(ctx context.Context, in *deleteRequest) (*struct{}, error) {
	key := s.key(in.Address)
	return nil, s.explain(key, s.catalog.Delete(ctx, key, func(ctx context.Context, tx *store.Tx, l *link.Link) error {
		if err := in.check(l); err != nil {
			return err
		}
		return clicks.Forget(ctx, tx, l.ID)
	}))
}

// check also takes a weak tag, which is what a compressing proxy makes of ours.
func (v Version) check(l *link.Link) error {
	if v.IfMatch == "" || v.IfMatch == "*" {
		return nil
	}
	for tag := range strings.SplitSeq(v.IfMatch, ",") {
		if strings.TrimPrefix(strings.TrimSpace(tag), "W/") == etag(l) {
			return nil
		}
	}
	return admin.Conflict("the link has changed; its ETag is now %s", etag(l)).WithStatus(http.StatusPreconditionFailed)
}
