// Package redirect answers visitors: it is the public side of short links.
package redirect

import (
	"bytes"
	"context"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unsafe"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/control"
	"github.com/weirproject/weir/internal/links/cache"
	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/clicks"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/links/visitor"
	"github.com/weirproject/weir/internal/listen"
)

// Options are what a [Server] is built from.
type Options struct {
	Domains       link.Domains
	Cache         *cache.Cache
	Catalog       *catalog.Catalog
	Budget        time.Duration // bounds the wait for a click of a link that has max_clicks
	Clicks        *clicks.Recorder
	Controls      *control.Controls
	Proxies       listen.Proxies
	CountryHeader string         // believed from Proxies only; may be empty
	Atlas         *visitor.Atlas // may be nil
	Metrics       prometheus.Registerer
}

// answer writes the response to one request.
func (s *Server) answer(ctx *fasthttp.RequestCtx) guard.Outcome {
	ctx.Response.Header.AddBytesKV(headerCacheControl, noStore) // or a browser or a CDN would hide clicks and edits
	if !ctx.IsGet() && !ctx.IsHead() {
		ctx.Response.Header.Set("Allow", "GET, HEAD")
		return writeProblem(ctx, guardhttp.NewProblem(guard.Invalid, "a short link answers GET and HEAD").WithStatus(fasthttp.StatusMethodNotAllowed))
	}
	client, proxied := s.client(ctx)
	if problem := s.Controls.Admit("links", client); problem != nil {
		return writeProblem(ctx, problem)
	}

	now := ctx.Time()
	domain := s.Domains.Serving(borrow(ctx.Host()))
	key, entry, err := s.find(domain, borrow(ctx.URI().PathOriginal()), now)
	switch {
	case err != nil:
		return writeUnavailable(ctx, err)
	case entry == "" && domain.NotFoundRedirect != "":
		writeRedirect(ctx, domain.NotFoundRedirect, "")
		return guard.Declined
	case entry == "":
		return notFoundPage.write(ctx)
	case entry.Gone(now):
		return gonePage.write(ctx)
	}

	header := &ctx.Request.Header
	click := clicks.Click{Link: entry.ID(), At: now, Agent: s.agents.Parse(header.UserAgent())}
	prefetch := isPrefetch(header)
	if prefetch {
		click.Agent = visitor.Bot
	}
	if entry.Limited() {
		if outcome := s.takeClick(ctx, key, &click, prefetch); outcome != guard.OK {
			return outcome
		}
	}
	if ctx.IsGet() {
		if click.Agent != visitor.Bot {
			click.Referrer, click.Country = visitor.ReferrerHost(header.Referer()), s.country(header, client, proxied)
		}
		s.Clicks.Record(ctx.ConnID(), &click)
	}
	query := borrow(ctx.URI().QueryString())
	if entry.DropsQuery() {
		query = ""
	}
	writeRedirect(ctx, entry.URL(), query)
	return guard.OK
}

// find looks for the code in path as it is, and then without the punctuation after it.
func (s *Server) find(domain *link.Domain, path string, now time.Time) (key string, entry cache.Entry, err error) {
	code := strings.TrimPrefix(path, "/")
	if unescaped, err := url.PathUnescape(code); err == nil {
		code = unescaped
	}
	for code := range link.Readings(code) {
		key = link.Key{Domain: domain.Name, Code: code}.String()
		if entry, err = s.Cache.Get(key, now); entry != "" || err != nil {
			return key, entry, err
		}
	}
	return "", "", nil
}

// takeClick returns OK if the visitor may follow a limited link, and
// has answered otherwise. Only a person's GET uses up a click or sees the target.
func (s *Server) takeClick(ctx *fasthttp.RequestCtx, key string, click *clicks.Click, prefetch bool) guard.Outcome {
	switch {
	case prefetch:
		return prefetchPage.write(ctx)
	case click.Agent == visitor.Bot || ctx.IsHead():
		return previewPage.write(ctx)
	}
	budget, cancel := context.WithDeadline(context.Background(), click.At.Add(s.Budget))
	defer cancel()
	taken, err := s.Catalog.TakeClick(budget, click.Link)
	switch {
	case err != nil:
		return writeUnavailable(ctx, err)
	case !taken:
		s.Cache.Forget(strings.Clone(key)) // read again, it is known to be spent
		return gonePage.write(ctx)
	}
	return guard.OK
}

// client returns the visitor's address, and whether a trusted proxy sent the request.
func (s *Server) client(ctx *fasthttp.RequestCtx) (client netip.Addr, proxied bool) {
	client = ctx.Conn().(*conn).peer
	var forwardedFor []byte
	if proxied = s.Proxies.Trusts(client); proxied {
		if lines := ctx.Request.Header.PeekAll("X-Forwarded-For"); len(lines) == 1 {
			forwardedFor = lines[0]
		} else {
			forwardedFor = bytes.Join(lines, []byte{','})
		}
	}
	return s.Proxies.Client(client, borrow(forwardedFor)), proxied
}

func (s *Server) country(header *fasthttp.RequestHeader, client netip.Addr, proxied bool) (country visitor.Country) {
	if proxied && s.CountryHeader != "" {
		country = visitor.ParseCountry(header.Peek(s.CountryHeader))
	}
	if country == 0 && s.Atlas != nil {
		country = s.Atlas.Country(client)
	}
	return country
}

// isPrefetch reports whether a browser asks ahead of any click.
func isPrefetch(header *fasthttp.RequestHeader) bool {
	for _, name := range [...]string{"Sec-Purpose", "Purpose", "X-Purpose", "X-Moz"} {
		if bytes.HasPrefix(header.Peek(name), []byte("pre")) { // prefetch, prerender or preview
			return true
		}
	}
	return false
}

// borrow reads a request's bytes as a string, which must not outlive the request.
func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
