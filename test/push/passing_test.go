package push_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
)

func TestPayloads(t *testing.T) {
	s := start(t, openNamespaces+"  raw: {subscribe: authenticated, binary: true}")
	for _, channel := range []string{"live:x", "state:x", "x", "notice:x#42"} {
		c := s.connect(token("42")).subscribe(channel)
		s.publish(channel, "{\n  \"id\": 9007199254740993,\n  \"text\": \"a\\nb\"\n}")
		equal(t, channel, strings.ReplaceAll(string(c.publication().Data), " ", ""), `{"id":9007199254740993,"text":"a\nb"}`)

		s.publish(channel, `"`+strings.Repeat("x", 64<<10-2)+`"`)
		equal(t, "the largest message", len(c.publication().Data), 64<<10)
		s.refuses(106, "publish", `{"channel":%q,"data":"%s"}`, channel, strings.Repeat("x", 64<<10))
		s.refuses(107, "publish", `{"channel":%q,"b64data":"AP8="}`, channel)
		s.refuses(107, "publish", `{"channel":%q}`, channel)
		c.expectNothing()
	}

	s.connect(token("42")).refused(108, subscribeTo("raw:x", ""))
	c := s.connect(token("42"), pushtest.Options{Format: wire.Protobuf}).subscribe("raw:x")
	s.do("publish", `{"channel":"raw:x","b64data":"AP8K"}`)
	equal(t, "binary", string(c.publication().Data), "\x00\xff\n")
	stored, _ := api[struct{ Publications []struct{ B64data string } }](s, "history", `{"channel":"raw:x","limit":1}`)
	equal(t, "its history", fmt.Sprint(stored.Publications), "[{AP8K}]")
}

func TestLive(t *testing.T) {
	all := start(t, openNamespaces)

	t.Run("one batch larger than the queue all arrives", func(t *testing.T) {
		s := all.in(t)
		c := s.connect(token("42"), stalling).subscribe("live:a", "live:b")
		var commands []string
		for n := 1; n <= 6000; n++ {
			commands = append(commands, fmt.Sprintf(`{"publish":{"channel":"live:%c","data":%s}}`, 'a'+n/3%2, numbered(n, 500)))
		}
		s.batch(commands)
		c.expectRange(1, 6000)
	})

	t.Run("a client that cannot keep up gets 3008, and the others go on", func(t *testing.T) {
		s := all.in(t)
		slow, healthy := s.connect(token("1"), stalling).subscribe("live:c"), s.connect(token("2")).subscribe("live:c")
		for n := 1; n <= 60; n++ {
			s.publish("live:c", numbered(n, 20_000))
			healthy.expectRange(n, n)
		}
		equal(t, "full queues", s.Metric("weir_push_queue_full_total", `delivery="live"`), 1)
		slow.expectClose(3008)
	})

	t.Run("an idempotency key holds, and skip_history leaves no offset", func(t *testing.T) {
		s := all.in(t)
		c := s.connect(token("42")).subscribe("live:d", "d")
		for range 2 {
			s.do("publish", `{"channel":"live:d","data":%s,"idempotency_key":"k"}`, numbered(1, 0))
		}
		s.do("publish", `{"channel":"d","data":%s,"skip_history":true}`, numbered(2, 0))
		c.expectRange(1, 2)
		c.expectNothing()
		equal(t, "offset", s.publish("d", "1").Offset, 1)
		c.refused(108, &protocol.Command{History: &protocol.HistoryRequest{Channel: "live:d"}})
	})
}

func TestAStalledLatestClientHoldsLittleAndResumesAtTheNewest(t *testing.T) {
	s := start(t, openNamespaces)
	c := s.connect(token("42"), stalling).subscribe("state:price")
	const last = 400
	for n := 1; n <= last; n++ {
		s.publish("state:price", numbered(n, 2000))
	}
	if s.Metric("weir_push_coalesced_total") == 0 || s.Metric("weir_push_queued_bytes") > 64<<10 {
		t.Errorf("%v coalesced, %v bytes queued", s.Metric("weir_push_coalesced_total"), s.Metric("weir_push_queued_bytes"))
	}
	resumed, stale := time.Now(), 0
	for n, before := 0, 0; n != last; stale, before = stale+1, n {
		if n = numberOf(c.publication().Data); n <= before {
			t.Fatalf("%d came after %d", n, before)
		}
	}
	t.Logf("the newest value came %v after resuming, behind %d older ones", time.Since(resumed), stale-1)
	if stale*2000 > 128<<10 {
		t.Errorf("%d older values came first", stale-1)
	}
}

func TestLatestValuesStayWithinTheirMemory(t *testing.T) {
	s := start(t, "latest_memory: 1MiB"+openNamespaces)
	var commands []string
	for n := range 300 {
		commands = append(commands, fmt.Sprintf(`{"publish":{"channel":"state:%d","data":%s}}`, n, numbered(n, 10_000)))
	}
	s.batch(commands)
	testbed.Eventually(t, "two thirds are forgotten", func() bool { return s.Metric("weir_push_latest_evicted_total") >= 190 })
}

func TestAllQueuesTogetherStayWithinTheirBound(t *testing.T) {
	const bound = 1 << 20
	s := start(t, "queue: {total: 1MiB}"+openNamespaces)
	healthy := s.connect(token("healthy")).subscribe("live:healthy")
	for i := range 60 {
		s.connect(token(fmt.Sprint(i)), stalling).subscribe(fmt.Sprintf("%s%d", []string{"live:", "state:", ""}[i%3], i))
	}
	for round := 1; round <= 5; round++ {
		var commands []string
		for i := range 60 {
			commands = append(commands, fmt.Sprintf(`{"publish":{"channel":"%s%d","data":%s}}`, []string{"live:", "state:", ""}[i%3], i, numbered(round, 60_000)))
		}
		s.batch(commands)
		s.publish("live:healthy", numbered(round, 100))
		healthy.expectRange(round, round)
		// A catch-up's message counts for the moment between its push and its write. The
		// stalled clients never read, so waiting frees nothing else.
		testbed.Within(t, testbed.Patience/2, "the queues are within their bound", func() bool { return s.Metric("weir_push_queued_bytes") <= bound })
	}
	if s.Metric("weir_push_shed_total") == 0 {
		t.Error("the bound was never reached")
	}
}

func TestDuringALargeFanOutTheServerStillAnswers(t *testing.T) {
	s := start(t, openNamespaces)
	clients := s.crowd(testbed.Size(300, 15_000), func(int) (pushtest.Options, string) { return stalling, "live:all" })
	s.publishRange("live:all", 1, 100, 2000)
	if s.Metric("weir_push_queued_bytes") == 0 {
		t.Fatal("the fan-out is over already")
	}
	began := time.Now()
	s.publish("other", "1")
	answer, err := http.Get("http://" + s.Diagnostics + "/healthz")
	must(t, err)
	answer.Body.Close()
	equal(t, "/healthz", answer.StatusCode, http.StatusOK)
	t.Logf("a publish and /healthz took %v", time.Since(began))
	for _, c := range clients[:50] {
		c.expectRange(1, 100)
	}
}
