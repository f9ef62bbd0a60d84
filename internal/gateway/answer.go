package gateway

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/listen"
)

const (
	degradedHeader = "Weir-Degraded"
	wholePage      = "*" // in that header, in place of a part's name
)

var (
	jsonType = []string{"application/json"}
	noStore  = []string{"no-store"}
)

// answer splices the parts into one object, whole before its first byte is sent.
func (v *visit) answer(pageKey memo.Key) error {
	route := v.route
	buffer := getBuffer(&route.answers)
	defer putBuffer(&route.answers, buffer)
	page := append(*buffer, '{')
	for i, p := range route.parts {
		res, value := &v.results[i], v.scope.Parts[i]
		if res.err != nil {
			v.noteDegraded(p.name, res.err, res.from)
		}
		if p.config.Hidden {
			continue
		}
		switch page = append(rawjson.AppendComma(page), p.member...); {
		case value == nil:
			page = append(page, rawjson.Null...)
		case res.from == fromStatic:
			page = append(page, value...)
		default:
			page = p.pick.Append(page, value)
		}
		if limit := route.limits.MaxAnswer; len(page) >= int(limit) {
			return &partFailure{part: p.name, err: guardhttp.NewProblem(guard.Declined, fmt.Sprintf("the answer is larger than %s", limit))}
		}
	}
	page = append(page, '}')
	*buffer = page
	if route.fallback.stale > 0 && v.degraded == "" {
		route.table.memory.Put(pageKey, *buffer, v.arrived)
	}
	return v.send(*buffer)
}

// answerFallback answers with a whole stale or static page, or returns err.
func (v *visit) answerFallback(pageKey memo.Key, err error) error {
	if failure, ok := errors.AsType[*partFailure](err); ok && !failure.allowsFallback() {
		return err
	}
	page, from := v.route.fallback.find(v.route.table.memory, pageKey, err)
	if page == nil {
		return err
	}
	v.pageFrom = from
	v.noteDegraded(wholePage, err, from)
	return v.send(page)
}

func (v *visit) noteDegraded(name string, cause error, from origin) {
	if v.degraded != "" {
		v.degraded += ", "
	}
	v.degraded += name + ";outcome=" + guard.OutcomeOf(cause).String() + ";from=" + string(from)
	v.route.gateway.metrics.degraded.WithLabelValues(v.route.pattern, name, string(from)).Inc()
}

func (v *visit) send(page []byte) error {
	header := v.w.Header()
	v.status = v.route.status
	hasBody := v.status != http.StatusNoContent && v.status != http.StatusResetContent
	if hasBody {
		header["Content-Type"], header["Content-Length"] = jsonType, []string{strconv.Itoa(len(page))}
	}
	v.addResponseHeaders()
	if v.degraded != "" {
		header[degradedHeader], header["Cache-Control"] = []string{v.degraded}, noStore
	}
	v.allowForWriting()
	v.w.WriteHeader(v.status)
	if !hasBody {
		return nil
	}
	return guard.Fail(guard.Canceled, listen.WriteWhole(v.w, v.r, page))
}

func (v *visit) addResponseHeaders() {
	header := v.w.Header()
	vary := header["Vary"] // CORS has said Origin
	maps.Copy(header, v.route.header)
	if own := v.route.header["Vary"]; own != nil {
		header["Vary"] = slices.Concat(vary, own)
	}
}

// mayOutlastListener reports whether the listener's write deadline could pass
// before the answer begins.
func (v *visit) mayOutlastListener() bool {
	return v.route.limits.Budget > v.route.gateway.Timeouts.Read || v.route.proxy != nil && v.r.ProtoMajor == 2
}

// allowForWriting gives such an answer a deadline of its own.
func (v *visit) allowForWriting() {
	if v.mayOutlastListener() {
		_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(v.route.gateway.Timeouts.Write)) // the write reports a closed connection
	}
}

// refuse answers with a problem document, or with what pass_errors lets through.
func (v *visit) refuse(err error) {
	problem := *guardhttp.ProblemOf(err)
	refusal, refused := errors.AsType[*call.Refusal](err)
	failure, inPart := errors.AsType[*partFailure](err)
	if inPart {
		problem.Part = failure.part
	}
	if refused && (failure.passed || refusal.Status == http.StatusNotFound || refusal.Status == http.StatusConflict) {
		problem = *problem.WithStatus(refusal.Status)
	}
	header := v.w.Header()
	if v.status = problem.Status; v.status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	v.allowForWriting()
	if !refused || !failure.passed || len(refusal.Body) == 0 {
		problem.Write(v.w)
		return
	}
	for _, name := range []string{"Content-Type", "Retry-After"} {
		if values := refusal.Header[name]; values != nil {
			header[name] = values
		}
	}
	// The body may quote the request, so a browser must not run it.
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox")
	v.w.WriteHeader(v.status)
	_, _ = v.w.Write(refusal.Body) // a client that left cannot be told
}
