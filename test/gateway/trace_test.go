package gateway_test

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/weirproject/weir/internal/guardtest"
)

func TestFailedAndSlowRequestsAreTracedPartByPart(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		var mu sync.Mutex
		var exported []byte
		upstream := map[string]string{} // the path that each traceparent came with
		collector := startBackend(t, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // the drill sees what is missing
			mu.Lock()
			defer mu.Unlock()
			exported = append(exported, body...) // protobuf messages merge when joined
		})
		b := startBackend(t, func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			upstream[r.Header.Get("Traceparent")] = r.URL.Path
			mu.Unlock()
			switch r.URL.Path {
			case "/broken":
				w.WriteHeader(http.StatusInternalServerError)
			case "/slow":
				time.Sleep(slow * 600 * time.Millisecond)
			}
		})
		g := start(t, `
traces: {otlp: %q, sample: 0}
sources:
  b: {http: %q, headers: {X-Key: private}, `+patient+`}
gateway:
  routes:
    GET /fine: {public: true, budget: 1h, parts: {a: {from: b, get: /fine}}}
    GET /slow: {public: true, budget: %s, answer_reserve: 1ms, proxy: b}
    GET /failed/{id}:
      budget: 40s
      parts:
        first: {from: b, get: "/fine?q={path.id}"}
        second: {from: b, get: /broken, after: [first]}
`, collector.URL, b.URL, slow*800*time.Millisecond)
		const callerTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
		token := as("ann")
		g.get("/fine").is(200, `{"a":null}`)
		g.get("/slow")
		g.get("/failed/private", append(token, "Traceparent", "00-"+callerTrace+"-00f067aa0ba902b7-00")...).fails(502, "dependency_failed", "second")
		g.Terminate() // which sends what is queued

		mu.Lock()
		defer mu.Unlock()
		var traces collectorpb.ExportTraceServiceRequest
		must(t, proto.Unmarshal(exported, &traces))
		var spans []string
		for _, resource := range traces.ResourceSpans {
			for _, span := range resource.ScopeSpans[0].Spans {
				trace := hex.EncodeToString(span.TraceId)
				description := span.Name + upstream["00-"+trace+"-"+hex.EncodeToString(span.SpanId)+"-00"]
				if trace == callerTrace {
					description += " of the caller"
				}
				spans = append(spans, description)
			}
		}
		slices.Sort(spans)
		want := "GET /failed/{id} of the caller, GET /slow, first/fine of the caller, proxy/slow, second/broken of the caller"
		if got := strings.Join(spans, ", "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if bytes.Contains(exported, []byte("private")) || bytes.Contains(exported, []byte(token[1])) || !strings.Contains(g.Logs(), callerTrace) {
			t.Errorf("the spans hold a secret, or the log lacks the trace's id:\n%q", exported)
		}
	})
}
