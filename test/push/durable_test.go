package push_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
)

type history struct {
	Publications []struct{ Offset uint64 }
	Offset       uint64
}

// offsets returns what a history call lists.
func (s *server) offsets(params string, args ...any) string {
	s.t.Helper()
	result, err := api[history](s, "history", params, args...)
	equal(s.t, "error", err, apiError{})
	return fmt.Sprint(result.Publications)
}

func TestDurable(t *testing.T) {
	testbed.EachStore(t, func(t *testing.T, database string) {
		s := startOn(t, database, openNamespaces+`  short: {subscribe: authenticated, retention: {count: 10}}
  brief: {subscribe: authenticated, retention: {age: 100ms}}`)
		for name, test := range map[string]func(*testing.T, *server){
			"a recovery carries the offset asked for, and is not repeated": recoveryIsExact,
			"more than fits one reply all arrives":                         longRecoveryArrives,
			"what cannot be recovered is told":                             unrecoverableIsTold,
			"a publish during a subscribe arrives once":                    publishDuringSubscribe,
			"names differ by case, accent and trailing space":              namesAreBinary,
			"an idempotency key stores one message":                        keysStoreOnce,
			"offsets go on after pruning":                                  offsetsOutlivePruning,
			"a slow client falls behind and loses nothing":                 slowClientIsFed,
			"a client that falls behind retention is told":                 overtakenIsTold,
			"min_offset hides the past":                                    minOffsetHidesThePast,
			"history pages both ways":                                      historyPages,
		} {
			t.Run(name, func(t *testing.T) { test(t, s.in(t)) })
		}
	})
}

func recoveryIsExact(t *testing.T, s *server) {
	epoch := s.publish("exact", numbered(1, 0)).Epoch
	s.publishRange("exact", 2, 5, 0)
	c := s.connect(token("42"))
	result := c.subscribeWith(recovering("exact", 2, epoch))
	equal(t, "reply", fmt.Sprint(result.Recovered, result.WasRecovering, result.Offset, result.Epoch), fmt.Sprint(true, true, 2, epoch))
	c.expectRange(3, 5, result.Publications...)
	c.expectNothing()

	c = s.connect(token("42"))
	result = c.subscribeWith(recovering("exact", 5, epoch))
	equal(t, "second reply", fmt.Sprint(result.Recovered, result.Offset, len(result.Publications)), "true 5 0")
	c.expectNothing()
}

func longRecoveryArrives(t *testing.T, s *server) {
	s.publishRange("long", 1, 1500, 2000)
	eachFormat(t, func(t *testing.T, format wire.Format) {
		c := s.in(t).connect(token("42"), pushtest.Options{Format: format})
		result := c.subscribeWith(recovering("long", 0, ""))
		equal(t, "recovered", result.Recovered, true)
		c.expectRange(1, 1500, result.Publications...)
		c.expectNothing()
	})
}

func unrecoverableIsTold(t *testing.T, s *server) {
	s.publishRange("short:lost", 1, 29, 0)
	epoch := s.publish("short:lost", numbered(30, 0)).Epoch
	for _, from := range []*protocol.SubscribeRequest{
		recovering("short:lost", 19, epoch), recovering("short:lost", 0, ""), recovering("short:lost", 25, "other"),
		recovering("short:lost", 25, ""), recovering("short:lost", 31, epoch), recovering("short:lost", 1<<64-1, epoch),
	} {
		c := s.connect(token("42"))
		from.Flag = 2 | 1<<20
		c.refused(112, &protocol.Command{Subscribe: from})
		from.Flag = 1 | 1<<20
		result := c.subscribeWith(from)
		equal(t, "reply", fmt.Sprint(result.Recovered, result.WasRecovering, result.Offset, len(result.Publications)), "false true 30 0")
		c.expectNothing()
	}
	c := s.connect(token("42"))
	c.expectRange(21, 30, c.subscribeWith(recovering("short:lost", 20, epoch)).Publications...)
}

func publishDuringSubscribe(t *testing.T, s *server) {
	const messages = 150
	var publishing sync.WaitGroup
	defer publishing.Wait()
	progress := make(chan int, messages)
	publishing.Go(func() {
		defer close(progress)
		for n := 1; n <= messages; n++ {
			progress <- n
			if _, err := s.Try(http.MethodPost, "/api/publish", `{"channel":"racing","data":`+numbered(n, 0)+`}`); err != nil {
				t.Error(err)
			}
		}
	})
	var checks []func()
	for n := range progress {
		if n%3 == 0 {
			c := s.connect(token(fmt.Sprint(n)))
			recovered := c.subscribeWith(recovering("racing", 0, "")).Publications
			checks = append(checks, func() { c.expectRange(1, messages, recovered...); c.expectNothing() })
		}
	}
	for _, check := range checks {
		check()
	}
}

func namesAreBinary(t *testing.T, s *server) {
	for _, name := range []string{"inbox#bob", "inbox#Bob", "inbox#bób", "inbox#bob ", "inbox#bob\x00", "inbox#bob'--"} {
		for _, key := range []string{"k", "K", "k "} {
			s.do("publish", `{"channel":%s,"data":1,"idempotency_key":%q}`, quote(name), key)
		}
		equal(t, name, s.offsets(`{"channel":%s,"limit":-1}`, quote(name)), "[{1} {2} {3}]")
	}
	s.connect(token("bob")).refused(103, subscribeTo("inbox#Bob", ""))
}

func keysStoreOnce(t *testing.T, s *server) {
	c := s.connect(token("42")).subscribe("once")
	keyed := func(n int) string {
		return fmt.Sprintf(`{"channel":"once","data":%s,"idempotency_key":"%d"}`, numbered(n, 0), n)
	}
	first := s.do("publish", "%s", keyed(1))
	equal(t, "repeat", s.do("publish", "%s", keyed(1)), first)
	s.batch([]string{`{"publish":` + keyed(2) + `}`, `{"publish":` + keyed(1) + `}`, `{"publish":` + keyed(2) + `}`, `{"publish":` + keyed(3) + `}`})
	equal(t, "next offset", s.publish("once", numbered(4, 0)).Offset, 4)
	c.expectRange(1, 4)
	c.expectNothing()
}

func offsetsOutlivePruning(t *testing.T, s *server) {
	s.publishRange("brief:x", 1, 4, 0)
	epoch := s.publish("brief:x", "5").Epoch
	testbed.Eventually(t, "the messages expire", func() bool { return s.offsets(`{"channel":"brief:x","limit":-1}`) == "[]" })
	equal(t, "recovered", s.connect(token("42")).subscribeWith(recovering("brief:x", 4, epoch)).Recovered, false)
	equal(t, "recovered at the top", s.connect(token("42")).subscribeWith(recovering("brief:x", 5, epoch)).Recovered, true)
	equal(t, "after expiry", s.publish("brief:x", "6"), published{Offset: 6, Epoch: epoch})

	s.publishRange("removed", 1, 3, 0)
	s.do("history_remove", `{"channel":"removed"}`)
	equal(t, "recovered", s.connect(token("42")).subscribeWith(recovering("removed", 1, epoch)).Recovered, false)
	equal(t, "after removal", s.publish("removed", "4").Offset, 4)
	equal(t, "history", s.offsets(`{"channel":"removed","limit":-1}`), "[{4}]")
}

func slowClientIsFed(t *testing.T, s *server) {
	slow := s.connect(token("slow"), stalling).subscribe("busy", "live:beside")
	for n := 1; n <= 1000; n += 100 {
		s.publishRange("busy", n, n+99, 4000)
	}
	s.await("weir_push_slow_connections", 1)
	s.await("weir_push_subscriptions_behind", 1)
	if queued := s.Metric("weir_push_queued_bytes"); queued > 256<<10 {
		t.Errorf("%v bytes are queued for one client", queued)
	}
	var listed struct {
		Connections []struct {
			User          string
			Subscriptions []struct{ Behind int }
		}
	}
	// Whenever the kernel takes a little more, the client is not slow for a moment.
	testbed.Eventually(t, "the client alone is listed as slow, and far behind", func() bool {
		s.JSON(http.MethodGet, "/api/push/connections", "", &listed)
		slowest := listed.Connections
		return len(slowest) == 1 && slowest[0].User == "slow" && slowest[0].Subscriptions[0].Behind >= 800
	})
	s.publish("live:beside", "0") // being behind on one channel leaves room for the others

	for n, live := 1, 0; n <= 1000 || live == 0; {
		if push := slow.push(); push.Channel == "live:beside" {
			live++
		} else if equal(t, "offset", push.Pub.Offset, uint64(n)); !t.Failed() {
			n++
		} else {
			return
		}
	}
	s.publish("busy", numbered(1001, 0))
	slow.expectRange(1001, 1001)
}

func overtakenIsTold(t *testing.T, s *server) {
	own := s.connect(token("1"), stalling).subscribe("short:fast")
	serverSide := s.connect(token("2", claims{"channels": []string{"short:fast"}}), stalling)
	s.publishRange("short:fast", 1, 200, 10_000)

	push := own.push()
	for offset := uint64(1); push.Pub != nil; push, offset = own.push(), offset+1 {
		equal(t, "offset", push.Pub.Offset, offset)
	}
	equal(t, "unsubscribe", push.Unsubscribe.GetCode(), 2500)
	serverSide.expectClose(3010)
}

func minOffsetHidesThePast(t *testing.T, s *server) {
	s.publishRange("$members", 1, 10, 0)
	c := s.connect(token("new"))
	everything := &protocol.Command{History: &protocol.HistoryRequest{Channel: "$members", Limit: -1, Since: new(protocol.StreamPosition)}}
	c.refused(103, everything)
	request := recovering("$members", 0, "")
	request.Token = token("new", claims{"channel": "$members", "min_offset": 8})
	c.expectRange(8, 10, c.subscribeWith(request).Publications...)
	c.expectRange(8, 10, c.call(everything).History.Publications...)
	backwards := c.call(&protocol.Command{History: &protocol.HistoryRequest{Channel: "$members", Limit: 100, Reverse: true}})
	equal(t, "backwards", len(backwards.History.Publications), 3)
}

func historyPages(t *testing.T, s *server) {
	s.publishRange("pages", 1, 600, 0)
	for params, want := range map[string]string{
		`"limit":0`: "[]", `"limit":2`: "[{1} {2}]", `"limit":2,"reverse":true`: "[{600} {599}]",
		`"limit":2,"since":{"offset":10}`: "[{11} {12}]", `"limit":2,"since":{"offset":10},"reverse":true`: "[{9} {8}]",
		`"limit":-1,"since":{"offset":598}`: "[{599} {600}]", `"limit":5,"since":{"offset":18446744073709551615}`: "[]",
	} {
		equal(t, params, s.offsets(`{"channel":"pages",%s}`, params), want)
	}
	all, _ := api[history](s, "history", `{"channel":"pages","limit":-1}`)
	equal(t, "all", len(all.Publications), 600)
	s.refuses(112, "history", `{"channel":"pages","limit":1,"since":{"offset":1,"epoch":"other"}}`)
}

func TestWritersOnOneMySQLShareTheOffsets(t *testing.T) {
	const each = 60
	options := testbed.WeirOptions{Database: testbed.MySQLDatabase(t).URL, Config: "redis: " + testbed.StartRedis(t).URL}
	nodes := []*server{startWith(t, options, openNamespaces), startWith(t, options, openNamespaces)}
	c := nodes[0].connect(token("42")).subscribe("a")
	var publishers sync.WaitGroup
	for i := range 4 {
		publishers.Go(func() {
			// Both nodes get every key, and the channels in both orders.
			channels := []string{`"a","b"`, `"b","a"`}[i%2]
			for n := range each {
				body := fmt.Sprintf(`{"channels":[%s],"data":1,"idempotency_key":"%d-%d"}`, channels, i/2, n)
				if answer, err := nodes[i%2].Try(http.MethodPost, "/api/broadcast", body); err != nil || failed(answer) {
					t.Errorf("%v %+v", err, answer)
				}
			}
		})
	}
	publishers.Wait()
	equal(t, "b's top", nodes[1].publish("b", "1").Offset, 2*each+1)
	equal(t, "a's top", nodes[0].publish("a", "1").Offset, 2*each+1)
	for offset := range uint64(2*each + 1) {
		equal(t, "offset", c.publication().Offset, offset+1)
	}
}
