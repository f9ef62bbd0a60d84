package call

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

var (
	errNotJSON = errors.New("the answer is not JSON")
	jsonType   = []string{"application/json"}
)

type httpCall struct {
	method  string
	url     *ref.URL
	headers Headers
	body    *ref.JSON // nil for none
	writes  bool
}

func compileHTTP(c *Config, verb string, site Site) Call {
	call := &httpCall{
		method:  strings.ToUpper(verb),
		headers: CompileHeaders(c.Headers, c.ForwardHeaders, site),
		body:    site.json(&c.Body, "body"),
		writes:  c.writes(verb != "get" && verb != "head" && verb != "options"),
	}
	var err error
	call.url, err = site.Parser.URL(c.texts()[verb])
	site.check(err, verb)
	if call.headers.Sends("Accept-Encoding") {
		site.Report.Errorf("Accept-Encoding belongs on the source, since Weir reads the answer; it can read gzip")
	}
	return call
}

func (c *httpCall) Writes() bool { return c.writes }

// Repeatable reports whether a write is safe to make twice, as far as the config shows.
func Repeatable(c Call) bool {
	h, ok := c.(*httpCall)
	return ok && (h.method == http.MethodPut || h.method == http.MethodDelete || h.headers.Sends(idempotencyHeader))
}

func (c *httpCall) Resolve(s *ref.Scope) (request Request, err error) {
	if request.Target, err = c.url.Fill(s); err != nil {
		return request, err
	}
	if request.Header, err = c.headers.Resolve(s); err == nil && c.body != nil {
		request.Body, err = c.body.Append(nil, s)
	}
	return request, err
}

func (c *httpCall) Do(ctx context.Context, to *source.Source, request Request, dst []byte) ([]byte, error) {
	out, err := to.HTTP.NewRequest(ctx, c.method, request.Target, request.Body)
	if err != nil {
		return nil, err
	}
	if out.Header["Accept"] == nil {
		out.Header["Accept"] = jsonType
	}
	if c.body != nil {
		out.Header["Content-Type"] = jsonType
	}
	maps.Copy(out.Header, request.Header)
	response, err := to.HTTP.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := readBody(dst, response, to.Config.MaxBody)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, refusalOf(response, body)
	}
	if err != nil {
		return nil, err
	}
	switch doc := rawjson.Trim(body); {
	case len(doc) == 0:
		return append(body[:0], rawjson.Null...), nil
	case !rawjson.Valid(doc):
		return nil, errNotJSON
	case &doc[0] == &body[0]:
		return doc, nil
	default:
		return append(body[:0], doc...), nil
	}
}

// refusalOf keeps the status even if the body could not be read: a 403 must
// never pass for an outage.
func refusalOf(response *http.Response, body []byte) *Refusal {
	err := guardhttp.ErrorOf(response)
	if err == nil {
		err = guard.Decline(fmt.Errorf("answered %d, and redirects are not followed", response.StatusCode))
	}
	return &Refusal{Status: response.StatusCode, Header: response.Header, Body: bytes.Clone(body), Err: err}
}

func readBody(buf []byte, response *http.Response, limit setting.Size) ([]byte, error) {
	switch encoding := response.Header["Content-Encoding"]; {
	case response.Body == http.NoBody:
		return buf, nil
	case encoding == nil || strings.EqualFold(encoding[0], "identity"):
		return readAll(buf, response.Body, response.ContentLength, limit)
	case strings.EqualFold(encoding[0], "gzip"):
		inflated, err := gzip.NewReader(response.Body)
		if err != nil {
			return nil, err
		}
		return readAll(buf, inflated, 0, limit)
	default:
		return nil, fmt.Errorf("the answer is encoded as %q", encoding[0])
	}
}

// readAll reads r into buf, which is empty, and stops one byte past limit.
// expected is r's size where that is known.
func readAll(buf []byte, r io.Reader, expected int64, limit setting.Size) ([]byte, error) {
	const minRoom = 512
	buf = slices.Grow(buf, int(min(max(expected, minRoom), int64(limit)))+1)
	for {
		n, err := r.Read(buf[len(buf):min(cap(buf), int(limit)+1)])
		buf = buf[:len(buf)+n]
		switch {
		case len(buf) > int(limit):
			return nil, source.TooLarge(limit)
		case err == io.EOF:
			return buf, nil
		case err != nil:
			return nil, err
		case len(buf) == cap(buf):
			buf = slices.Grow(buf, min(len(buf), int(limit)+1-len(buf)))
		}
	}
}
