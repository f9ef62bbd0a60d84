package links

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/clicks"
	"github.com/weirproject/weir/internal/links/link"
)

// Link is a link as the API shows it.
type Link struct {
	Code         string     `json:"code"`
	Domain       string     `json:"domain"`
	ShortURL     string     `json:"short_url"`
	URL          string     `json:"url"`
	Title        string     `json:"title"`
	Tags         []string   `json:"tags" nullable:"false"`
	ForwardQuery bool       `json:"forward_query"`
	ExpiresAt    *time.Time `json:"expires_at"`
	MaxClicks    *int64     `json:"max_clicks"`
	Clicks       int64      `json:"clicks"`
	BotClicks    int64      `json:"bot_clicks"`
	CreatedAt    time.Time  `json:"created_at"`
	UpdatedAt    time.Time  `json:"updated_at"`
	ETag         string     `json:"etag" doc:"As in the ETag header. Edits change it; clicks do not"`
}

// LinkPage is some links of a list.
type LinkPage struct {
	Links []Link `json:"links" nullable:"false"`
	Next  string `json:"next,omitempty" doc:"The cursor of the next page; absent on the last"`
}

// LinkDomain is a configured domain.
type LinkDomain struct {
	Domain string `json:"domain"`
	URL    string `json:"url"`
}

// LinkDomains is every domain, the default one first.
type LinkDomains struct {
	Domains []LinkDomain `json:"domains" nullable:"false"`
}

type linkAnswer struct {
	ETag string `header:"ETag"`
	Body Link
}

type listRequest struct {
	Search string   `query:"search" maxLength:"200" doc:"Terms that all occur in the code, URL, title or tags"`
	Tags   []string `query:"tag,explode" maxItems:"32" doc:"Only links with each of these tags"`
	Domain string   `query:"domain" doc:"Only links on this host"`
	Limit  int      `query:"limit" minimum:"1" maximum:"1000" default:"50"`
	Cursor uint64   `query:"cursor" doc:"The last page's next"`
}

func (s *Service) get(ctx context.Context, in *Address) (*linkAnswer, error) {
	l, err := s.find(ctx, *in)
	if err == nil {
		err = s.addClicks(ctx, l)
	}
	if err != nil {
		return nil, err
	}
	return s.answer(l), nil
}

func (s *Service) find(ctx context.Context, a Address) (*link.Link, error) {
	key := s.key(a)
	l, err := s.catalog.Get(ctx, key)
	return l, s.explain(key, err)
}

func (s *Service) list(ctx context.Context, in *listRequest) (*admin.Body[LinkPage], error) {
	filter := catalog.Filter{Search: in.Search, Tags: in.Tags}
	if in.Domain != "" {
		filter.Domain = s.domains.Of(s.key(Address{Domain: in.Domain}))
	}
	links, next, err := s.catalog.List(ctx, filter, in.Cursor, in.Limit)
	if err == nil {
		err = s.addClicks(ctx, links...)
	}
	if err != nil {
		return nil, err
	}
	page := LinkPage{Links: make([]Link, len(links))}
	for i, l := range links {
		page.Links[i] = s.show(l)
	}
	if next != 0 {
		page.Next = strconv.FormatUint(next, 10)
	}
	return &admin.Body[LinkPage]{Body: page}, nil
}

func (s *Service) listDomains(context.Context, *struct{}) (*admin.Body[LinkDomains], error) {
	var list LinkDomains
	for _, domain := range s.domains {
		list.Domains = append(list.Domains, LinkDomain{domain.Host, domain.BaseURL})
	}
	return &admin.Body[LinkDomains]{Body: list}, nil
}

// addClicks adds to the links' totals the clicks counted here.
func (s *Service) addClicks(ctx context.Context, links ...*link.Link) error {
	ids := make([]uint64, len(links))
	for i, l := range links {
		ids[i] = l.ID
	}
	totals, err := clicks.ReadTotals(ctx, s.db, ids)
	for _, l := range links {
		// A limited link's click is taken before it reaches the journal.
		l.Clicks = max(l.Clicks+totals[l.ID].Clicks, l.Taken)
		l.BotClicks += totals[l.ID].BotClicks
	}
	return err
}

func (s *Service) answer(l *link.Link) *linkAnswer {
	shown := s.show(l)
	return &linkAnswer{ETag: shown.ETag, Body: shown}
}

func (s *Service) show(l *link.Link) Link {
	domain := s.domains.Of(l.Key)
	shown := Link{
		Code: l.Code, Domain: domain.Host, ShortURL: domain.ShortURL(l.Code), URL: l.URL, Title: l.Title,
		Tags: append([]string{}, l.Tags...), ForwardQuery: !l.DropQuery, Clicks: l.Clicks, BotClicks: l.BotClicks,
		CreatedAt: l.CreatedAt, UpdatedAt: l.UpdatedAt, ETag: etag(l),
	}
	if !l.ExpiresAt.IsZero() {
		shown.ExpiresAt = &l.ExpiresAt
	}
	if l.MaxClicks > 0 {
		shown.MaxClicks = &l.MaxClicks
	}
	return shown
}

// etag holds the ID, so that it fits no later link with the same code.
func etag(l *link.Link) string { return fmt.Sprintf(`"%d-%d"`, l.ID, l.Version) }
