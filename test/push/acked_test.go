package push_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/testbed"
)

func ack(channel, id string) *protocol.Command {
	return &protocol.Command{Rpc: &protocol.RPCRequest{Method: "ack", Data: fmt.Appendf(nil, `{"channel":%q,"id":%q}`, channel, id)}}
}

// notices subscribes anew and returns the ids that are waiting. It finds their
// end by a notice of its own, which it acknowledges.
func (s *server) notices(user, channel string) (ids []string) {
	s.t.Helper()
	c := s.connect(token(user)).subscribe(channel)
	defer c.Close()
	last := s.publish(channel, "0").ID
	for id := c.publication().Tags["id"]; id != last; id = c.publication().Tags["id"] {
		ids = append(ids, id)
	}
	c.call(ack(channel, last))
	return ids
}

func TestAcked(t *testing.T) {
	t.Parallel()
	testbed.EachStore(t, func(t *testing.T, database string) {
		s := startOn(t, database, `
namespaces:
  notice: {redelivery: {first: 1h}}
  eager: {delivery: acked, redelivery: {first: 100ms}}
  few: {delivery: acked, retention: {count: 3}, redelivery: {first: 1h}}
  brief: {delivery: acked, retention: {age: 100ms, count: 1}}`)
		for name, test := range map[string]func(*testing.T, *server){
			"a notice comes again with back-off, its id and no offset": noticesComeAgain,
			"an ack counts for all devices, and for no other user":     acksAreByUser,
			"past the limit a publish is refused":                      noticesAreNotPruned,
			"an expired notice is gone":                                noticesExpire,
			"more notices than the queue holds all arrive":             manyNoticesArrive,
		} {
			t.Run(name, func(t *testing.T) { test(t, s.in(t)) })
		}
		id := s.publish("notice:x#restart", "1").ID
		s.Restart()
		equal(t, "after a restart", fmt.Sprint(s.notices("restart", "notice:x#restart")), "["+id+"]")
	})
}

func noticesComeAgain(t *testing.T, s *server) {
	c := s.connect(token("42")).subscribe("eager:x#42")
	began := time.Now()
	id := s.do("publish", `{"channel":"eager:x#42","data":1,"tags":{"kind":"mention"}}`).ID
	for range 4 {
		p := c.publication()
		equal(t, "notice", fmt.Sprint(p.Offset, p.Tags), "0 map[id:"+id+" kind:mention]")
	}
	if took := time.Since(began); took < 700*time.Millisecond {
		t.Errorf("three redeliveries took %v, less than 100, 200 and 400 ms", took)
	}
	c.call(ack("eager:x#42", id))
	if got := s.Metric("weir_push_redeliveries_total"); got < 3 {
		t.Errorf("%v redeliveries were counted", got)
	}
	// Once a later notice has come round twice, the first has had its chance to.
	later, seen := s.publish("eager:x#42", "2").ID, 0
	for seen < 2 {
		if got := c.publication().Tags["id"]; got == later {
			seen++
		} else if seen > 0 {
			t.Fatalf("%s came again after its ack", got)
		}
	}
}

func acksAreByUser(t *testing.T, s *server) {
	const channel = "notice:team#ann,bob"
	phone, laptop := s.connect(token("ann")).subscribe(channel), s.connect(token("ann")).subscribe(channel)
	first := s.do("publish", `{"channel":%q,"data":1,"idempotency_key":"k"}`, channel)
	equal(t, "repeat", s.do("publish", `{"channel":%q,"data":1,"idempotency_key":"k"}`, channel), first)
	equal(t, "ids", phone.publication().Tags["id"]+laptop.publication().Tags["id"], first.ID+first.ID)
	phone.call(ack(channel, first.ID))
	laptop.call(ack(channel, first.ID))

	eve := s.connect(token("eve"))
	eve.refused(103, ack(channel, first.ID))
	eve.refused(103, subscribeTo(channel, token("eve", claims{"channel": channel})))
	phone.refused(107, ack(channel, "nonsense"))
	equal(t, "bob's", fmt.Sprint(s.notices("bob", channel)), "["+first.ID+"]")
	equal(t, "ann's, which is only bob's marker", len(s.notices("ann", channel)), 1)
	s.refuses(107, "publish", `{"channel":"notice:nobody","data":1}`)
}

func noticesAreNotPruned(t *testing.T, s *server) {
	first := s.publish("few:a#7", "1").ID
	s.publish("few:b#7", "2")
	s.publish("few:b#7", "3")
	s.refuses(106, "publish", `{"channel":"few:a#7","data":4}`)
	s.refuses(106, "publish", `{"channel":"few:c#7,8","data":4}`)
	s.publish("few:a#8", "1")

	c := s.connect(token("7")).subscribe("few:a#7")
	equal(t, "oldest", c.publication().Tags["id"], first)
	c.call(ack("few:a#7", first))
	equal(t, "offset after a refusal", s.publish("few:a#7", "5").Offset, 2)
}

func noticesExpire(t *testing.T, s *server) {
	s.publish("brief:x#9", "1")
	testbed.Eventually(t, "room for another", func() bool {
		_, err := api[published](s, "publish", `{"channel":"brief:y#9","data":1}`)
		return err.Code == 0
	})
	c := s.connect(token("9")).subscribe("brief:x#9")
	testbed.Eventually(t, "the first round", func() bool { return s.Metric("weir_push_subscriptions_behind") == 0 })
	c.expectNothing()
}

func manyNoticesArrive(_ *testing.T, s *server) {
	s.publishRange("notice:many#5", 1, 400, 3000)
	c := s.connect(token("5"), stalling).subscribe("notice:many#5")
	s.publishRange("notice:many#5", 401, 500, 3000)
	c.expectRange(1, 500)
	c.expectNothing()
}
