package call

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// Headers makes the headers of a call: those of the client that are listed,
// and over them the config's own.
type Headers struct {
	forward []string
	own     map[string]ref.Text
}

// CompileHeaders reads the keys headers and forward_headers, and adds the
// site's forwarded headers.
func CompileHeaders(own map[string]string, forward []string, site Site) Headers {
	h := Headers{own: map[string]ref.Text{}}
	CheckForwarded(site.Report, forward)
	for _, name := range slices.Concat(site.ForwardHeaders, forward) {
		h.forward = append(h.forward, http.CanonicalHeaderKey(name))
		site.Parser.Forwards(name)
		for fixed := range site.Source.Headers {
			if strings.EqualFold(name, fixed) {
				site.Report.Errorf("%s is both forwarded and set by the source, so a client could choose between them", name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		value := own[name]
		source.CheckHeader(site.Report.At("headers", name), name, value)
		template, err := site.Parser.Text(value)
		site.check(err, "headers", name)
		h.own[http.CanonicalHeaderKey(name)] = template
	}
	return h
}

// CheckForwarded reports what cannot be in a forward_headers list.
func CheckForwarded(r setting.Report, names []string) {
	r = r.At("forward_headers")
	for _, name := range names {
		source.CheckHeader(r, name, "")
		if name == "*" || http.CanonicalHeaderKey(name) == "Host" {
			r.Errorf("%s cannot be forwarded; list each header by name, and set Host on the source", name)
		}
	}
}

// Sends reports whether the header may be sent.
func (h Headers) Sends(name string) bool {
	_, own := h.own[name]
	return own || slices.Contains(h.forward, name)
}

// Resolve returns the headers for one request, or nil for none. One whose
// value comes out empty is left out.
func (h Headers) Resolve(s *ref.Scope) (http.Header, error) {
	if len(h.forward)+len(h.own) == 0 {
		return nil, nil
	}
	header := http.Header{}
	for _, name := range h.forward {
		if values := s.Request.Header[name]; values != nil {
			header[name] = values
		}
	}
	for name, template := range h.own {
		value, err := template.FillHeader(s)
		if err != nil {
			return nil, err
		}
		if header[name] = []string{value}; value == "" {
			delete(header, name)
		}
	}
	return header, nil
}
