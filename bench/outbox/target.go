package outbox

import (
	"bytes"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/valyala/fasthttp"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

const heavyJob = 5 * time.Second

// target receives deliveries in this process, and checks each one.
type target struct {
	addr      string
	b         *harness.B
	verifier  *webhooks.Webhook
	heavyOpen atomic.Int64

	mu       sync.Mutex
	expected map[string]expectation // by idempotency key
	lags     []time.Duration
}

type expectation struct {
	sent time.Time
	body []byte
}

func startTarget(b *harness.B) *target {
	verifier, err := webhooks.NewWebhook(secret)
	b.Must(err)
	t := &target{addr: testbed.FreeAddr(b), b: b, verifier: verifier, expected: map[string]expectation{}}
	listener, err := net.Listen("tcp", t.addr)
	b.Must(err)
	server := &fasthttp.Server{Handler: t.receive}
	go func() { _ = server.Serve(listener) }() // ends with Shutdown
	b.Cleanup(func() { b.Must(server.Shutdown()) })
	return t
}

func (t *target) expect(key string, sent time.Time, body []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expected[key] = expectation{sent, body}
}

func (t *target) receive(ctx *fasthttp.RequestCtx) {
	if string(ctx.Path()) == "/heavy" {
		t.heavyOpen.Add(1)
		defer t.heavyOpen.Add(-1)
		select {
		case <-time.After(heavyJob):
		case <-ctx.Done():
		}
		return
	}
	key := string(ctx.Request.Header.Peek("Idempotency-Key"))
	t.mu.Lock()
	want, ok := t.expected[key]
	delete(t.expected, key)
	t.lags = append(t.lags, time.Since(want.sent))
	arrived := len(t.lags)
	t.mu.Unlock()
	if !ok || !bytes.Equal(ctx.PostBody(), want.body) {
		t.b.Errorf("delivery %q came twice, or with the wrong body", key)
	}
	if arrived%64 == 1 {
		header := http.Header{}
		for name, value := range ctx.Request.Header.All() {
			header.Set(string(name), string(value))
		}
		if err := t.verifier.Verify(want.body, header); err != nil {
			t.b.Errorf("delivery %q: %v", key, err)
		}
	}
}

// collect waits for everything expected, and returns how long each took.
func (t *target) collect(b *harness.B) (lags []time.Duration) {
	testbed.Eventually(b, "every delivery to arrive", func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.expected) > 0 {
			return false
		}
		lags, t.lags = t.lags, nil
		return true
	})
	return lags
}

// jsonOfSize returns an order with as many lines as make about size bytes.
func jsonOfSize(size int) []byte {
	var lines strings.Builder
	for n := 0; lines.Len() < size-50; n++ {
		lines.WriteString(`{"sku":"A-` + strconv.Itoa(1000+n) + `","count":2,"price":19.99},`)
	}
	return []byte(`{"event":"order.paid","lines":[` + strings.TrimSuffix(lines.String(), ",") + `]}`)
}
