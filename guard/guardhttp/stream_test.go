package guardhttp_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/guardtest"
)

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

// late returns a body whose text arrives after a delay.
func late(delay time.Duration, text string) io.Reader {
	body, writer := io.Pipe()
	time.AfterFunc(delay, func() {
		_, _ = io.WriteString(writer, text)
		_ = writer.Close()
	})
	return body
}

func TestStalledUploadEndsOnTimeAndBlamesNobody(t *testing.T) {
	eachProtocolTimed(t, echo, func(t testing.TB, d *dependency, _ time.Duration) {
		never, _ := io.Pipe()
		_, _, err := whole(d.send(t.Context(), http.MethodPost, "/", never))
		guardtest.WantOutcome(t, err, guard.BudgetExhausted)
		d.wantNoBlame(t)
	})
}

func TestBrokenUploadIsTheRequestsFault(t *testing.T) {
	eachProtocol(t, func(t *testing.T, serve serveFunc) {
		d := serve(guard.Config{}, echo)
		_, _, err := whole(d.send(t.Context(), http.MethodPost, "/", iotest.ErrReader(io.ErrUnexpectedEOF)))
		guardtest.WantOutcome(t, err, guard.Invalid)
		_, _, err = whole(d.send(t.Context(), http.MethodPost, "/", http.MaxBytesReader(nil, io.NopCloser(strings.NewReader("too long")), 3)))
		guardtest.WantOutcome(t, err, guard.TooLarge)
		d.wantNoBlame(t)
	})
}

func TestSlowReaderBlamesNobody(t *testing.T) {
	begin := func(w http.ResponseWriter, r *http.Request) {
		flush(w, "first")
		hang(w, r)
	}
	eachProtocolTimed(t, begin, func(t testing.TB, d *dependency, timeout time.Duration) {
		resp, err := d.send(t.Context(), http.MethodGet, "/", nil)
		if err != nil {
			t.Fatal(err)
		}
		<-time.After(timeout) // the slow reader itself
		_, _, err = whole(resp, nil)
		guardtest.WantOutcome(t, err, guard.BudgetExhausted)
		d.wantNoBlame(t)
	})
}

func TestStreamOutlivesTheTimeoutWhileOurSideIsSlow(t *testing.T) {
	eachProtocolTimed(t, echo, func(t testing.TB, d *dependency, timeout time.Duration) {
		d.transport.MaxBodyBytes = 10
		text := strings.Repeat("x", 1<<20)
		resp, err := d.send(guard.Streaming(t.Context()), http.MethodPost, "/", late(timeout*3/2, text))
		if err != nil {
			t.Fatal(err)
		}
		<-time.After(timeout * 3 / 2) // the slow reader itself
		if _, body, err := whole(resp, nil); body != text {
			t.Errorf("%d bytes, %v", len(body), err)
		}
		d.wantNoBlame(t)
	})
}

func TestStreamIsBoundedByProgress(t *testing.T) {
	t.Parallel()
	guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
		timeout := slow * short
		d := serve(t, guard.Config{Timeout: timeout}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/events" {
				flush(w, "first ")
				<-time.After(2 * timeout)
				flush(w, "second")
			}
			hang(w, r)
		})
		ctx := guard.Streaming(t.Context())
		_, _, err := d.get(ctx, "/silent")
		guardtest.WantOutcome(t, err, guard.Timeout)
		_, _, err = d.get(ctx, "/events")
		guardtest.WantOutcome(t, err, guard.Timeout)

		d.transport.StreamIdle = 4 * timeout
		_, body, err := d.get(ctx, "/events")
		if guardtest.WantOutcome(t, err, guard.Timeout); body != "first second" || !errors.Is(err, guardhttp.ErrStalled) {
			t.Errorf("body = %q, %v", body, err)
		}
		guardtest.WantSlotsBack(t, d.guard)
	})
}
