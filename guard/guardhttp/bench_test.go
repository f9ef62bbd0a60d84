package guardhttp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/guardtest"
)

// BenchmarkGet times client and server together, over loopback: with no deadline
// at all, under a plain timeout, and through the guard, which brings its own.
func BenchmarkGet(b *testing.B) {
	answer := make([]byte, 200)
	d := serve(b, guard.Config{}, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(answer) })
	template, _ := http.NewRequest(http.MethodGet, d.URL, nil)
	run := func(transport http.RoundTripper, timed bool) func(*testing.B) {
		return func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				ctx, cancel := context.Background(), func() {}
				if timed {
					ctx, cancel = context.WithTimeout(ctx, time.Minute)
				}
				resp, err := transport.RoundTrip(template.WithContext(ctx))
				if err != nil {
					b.Fatal(err)
				}
				if n, err := io.Copy(io.Discard, resp.Body); n != 200 {
					b.Fatal(n, err)
				}
				_ = resp.Body.Close()
				cancel()
			}
		}
	}
	b.Run("bare", run(d.newPool(), false))
	b.Run("timeout", run(d.newPool(), true))
	b.Run("guarded", run(d.transport, false))
}

func BenchmarkAdmission(b *testing.B) {
	for name, budget := range map[string]time.Duration{"slot": 0, "slot and budget": time.Second} {
		b.Run(name, func(b *testing.B) {
			handler := guardhttp.Admission{Gate: guardtest.NewGate(b, 8), Budget: budget}.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			answer, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
			b.ReportAllocs()
			for b.Loop() {
				handler.ServeHTTP(answer, req)
			}
		})
	}
}
