package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/source"
)

const proxyBufferSize = 64 << 10

var proxyBuffers = sync.Pool{New: func() any { return new([proxyBufferSize]byte) }}

// contentHeaders describe the body or the wanted answer, not the user, so a
// proxy passes them on without being told to.
var contentHeaders = map[string]bool{
	"Accept": true, "Accept-Encoding": true, "Accept-Language": true, "Content-Encoding": true, "Content-Range": true, "Content-Type": true,
	"If-Match": true, "If-Modified-Since": true, "If-None-Match": true, "If-Range": true, "If-Unmodified-Since": true,
	"Last-Event-Id": true, "Range": true,
}

// proxy streams a request to a source, and the answer back.
type proxy struct {
	path    *ref.URL // nil: the request's own
	headers call.Headers
	timeout time.Duration // replaces the source's, unless zero
	source  *source.Source
}

// passedOn is a source's failure that the client got whole, as its answer.
type passedOn struct{ error }

func (p passedOn) Unwrap() error { return p.error }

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
	ctx, cancel := context.WithCancel(guard.WithOptions(ctx, guard.Options{
		Class: v.route.config.Class, Streaming: true, Timeout: p.timeout, Timing: &v.results[0].timing,
		Idempotent: !hasBody && (v.r.Method == http.MethodGet || v.r.Method == http.MethodHead),
	}))
	defer cancel()
	out, err := p.request(ctx, v)
	if err != nil {
		return err
	}
	progress := listen.NewProgress(v.w, v.r, v.route.gateway.Timeouts)
	defer progress.Finish()

	// The budget runs until the answer begins. An upload takes the time it needs.
	var response *http.Response
	if hasBody {
		out.Body, out.ContentLength = http.MaxBytesReader(nil, newUpload(progress), int64(v.route.limits.MaxBody)), v.r.ContentLength
		defer out.Body.Close()
		response, err = p.source.HTTP.RoundTrip(out)
	} else {
		late := time.AfterFunc(time.Until(v.deadline), cancel)
		response, err = p.source.HTTP.RoundTrip(out)
		if !late.Stop() {
			if err == nil {
				response.Body.Close()
			}
			return guard.Fail(guard.BudgetExhausted, context.DeadlineExceeded)
		}
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return v.relay(progress, response)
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

var errUpgrade = errors.New("the source switched protocols unasked")

// relay sends each piece as it comes, but the last with no flush of its own.
func (v *visit) relay(to *listen.Progress, response *http.Response) error {
	if response.StatusCode < http.StatusOK {
		return errUpgrade
	}
	v.copyHeaders(response)
	v.status, v.answerBegan = response.StatusCode, time.Now()
	to.WriteHeader(v.status)
	if response.ContentLength < 0 { // events may be long in coming
		if err := to.FlushError(); err != nil {
			return guard.Fail(guard.Canceled, err)
		}
	}
	buffer := proxyBuffers.Get().(*[proxyBufferSize]byte)
	defer proxyBuffers.Put(buffer)
	for {
		n, readErr := response.Body.Read(buffer[:])
		var err error
		if n > 0 {
			if _, err = to.Write(buffer[:n]); err == nil && response.ContentLength < 0 {
				err = to.FlushError()
			}
		}
		switch {
		case err != nil:
			return guard.Fail(guard.Canceled, err)
		case readErr == nil:
		case readErr != io.EOF: //nolint:errorlint // as io.Reader specifies
			return readErr
		case response.StatusCode >= http.StatusBadRequest:
			return passedOn{guardhttp.ErrorOf(response)}
		default:
			return nil
		}
	}
}

func (v *visit) copyHeaders(response *http.Response) {
	for _, line := range response.Header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			response.Header.Del(textproto.TrimString(name))
		}
	}
	header, ownCORS := v.w.Header(), v.route.table.config.CORS != nil
	for name, values := range response.Header {
		switch {
		case source.IsHopHeader(name), ownCORS && strings.HasPrefix(name, "Access-Control-"):
		case header[name] != nil:
			header[name] = slices.Concat(header[name], values)
		default:
			header[name] = values
		}
	}
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // or net/http would guess one
	}
	if response.StatusCode < http.StatusBadRequest {
		v.addResponseHeaders()
	}
}
