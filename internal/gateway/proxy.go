package gateway

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/source"
)

// contentHeaders describe the body or the wanted answer, not the user, so a
// proxy passes them on without being told to.
var contentHeaders = map[string]bool{
	"Accept": true, "Accept-Encoding": true, "Accept-Language": true, "Content-Encoding": true, "Content-Range": true, "Content-Type": true,
	"If-Match": true, "If-Modified-Since": true, "If-None-Match": true, "If-Range": true, "If-Unmodified-Since": true,
	"Last-Event-Id": true, "Range": true,
}

// proxy streams a request to a source, and the answer back.
type proxy struct {
	path        *ref.URL // nil: the request's own
	headers     call.Headers
	timeout     time.Duration // replaces the source's, unless zero
	retried     bool
	longestWait time.Duration // for a slot, and then for an answer
	source      *source.Source
}

func (b *routeBuilder) buildProxy() *proxy {
	c, limits := b.route.config, b.route.limits
	notNegative(b.report, "timeout", c.Timeout)
	p := &proxy{timeout: c.Timeout}
	site, ok := b.site(b.report, "proxy", c.Proxy)
	if ok && site.Source.Kind() != source.HTTP {
		b.report.At("proxy").Errorf("%s is a %s source; only http can be proxied", c.Proxy, site.Source.Kind())
	}
	// With the budget as its timeout, a source that misses it has had its chance.
	if usable := limits.Budget - limits.AnswerReserve; usable < cmp.Or(c.Timeout, site.Source.Guard.WithDefaults().Timeout) {
		p.timeout = usable
		if c.Timeout > 0 {
			b.report.At("timeout").Warnf("%s cannot fit the %s that the route's budget leaves", c.Timeout, usable)
		}
	}
	settings := site.Source.WithDefaults().Guard
	if p.longestWait = cmp.Or(p.timeout, settings.Timeout) + max(settings.MaxWait, 0); settings.ObserveOnly {
		p.longestWait = limits.Budget
	}
	p.retried = retriesReads(site.Source)
	p.headers = call.CompileHeaders(c.Headers, nil, site)
	if c.Path != "" {
		var err error
		p.path, err = b.parser.URL(c.Path)
		report(b.report, err, "path")
	}
	if b.parser.Uses(ref.Body) {
		b.report.Errorf("a proxy streams the body, so it cannot refer to it")
	}
	return p
}

func (p *proxy) serve(ctx context.Context, v *visit) error {
	if err := v.checkSwitch(v.route.config.Switch); err != nil {
		return err
	}
	v.results = make([]result, 1)
	v.results[0].began = v.arrived
	hasBody := v.r.ContentLength != 0
	ctx = guard.WithOptions(ctx, guard.Options{
		Class: v.route.config.Class, Streaming: true, Timeout: p.timeout, Timing: &v.results[0].timing,
		Idempotent: p.retried && !hasBody && (v.r.Method == http.MethodGet || v.r.Method == http.MethodHead),
	})
	// The budget runs until the answer begins, but an upload takes the time it
	// needs. Mostly the source's own timeout ends the wait sooner, with no timer here.
	var late *time.Timer
	if left := time.Until(v.deadline); !hasBody && (p.retried || left < p.longestWait) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		late = time.AfterFunc(left, cancel)
		defer late.Stop()
	}
	out, err := p.request(ctx, v)
	if err != nil {
		return err
	}
	var progress *listen.Progress
	if hasBody {
		progress = listen.NewProgress(v.w, v.r, v.route.gateway.Timeouts)
		defer progress.Finish()
		out.Body, out.ContentLength = http.MaxBytesReader(nil, newUpload(progress), int64(v.route.limits.MaxBody)), v.r.ContentLength
		defer out.Body.Close()
	}
	response, err := p.source.HTTP.RoundTrip(out)
	if err == nil {
		defer response.Body.Close()
	}
	switch {
	case late != nil && !late.Stop():
		return guard.Fail(guard.BudgetExhausted, context.DeadlineExceeded)
	case err != nil:
		return err
	}
	return v.relay(response, progress)
}

func (p *proxy) request(ctx context.Context, v *visit) (_ *http.Request, err error) {
	target := v.r.URL.RequestURI()
	if p.path != nil {
		if target, err = p.path.Fill(&v.scope); err != nil {
			return nil, err
		}
		if query := v.r.URL.RawQuery; query != "" && !p.path.HasQuery() {
			target += "?" + query
		}
	}
	listed, err := p.headers.Resolve(&v.scope)
	if err != nil {
		return nil, err
	}
	out, err := p.source.HTTP.NewRequest(ctx, v.r.Method, target, nil)
	if err != nil {
		return nil, err
	}
	for name, values := range v.r.Header {
		if contentHeaders[name] {
			out.Header[name] = values
		}
	}
	out.Header[forwardedFor] = []string{v.client.String()}
	maps.Copy(out.Header, v.withTrace(listed, 0))
	return out, nil
}
