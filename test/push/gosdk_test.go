package push_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/centrifugal/centrifuge-go"

	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/push/sdktest"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
)

// watched is an SDK subscription and its events.
type watched struct {
	*centrifuge.Subscription
	subscribed   chan centrifuge.SubscribedEvent
	publications chan centrifuge.PublicationEvent
	presence     chan string
}

func watch(t *testing.T, c *centrifuge.Client, channel string, cfg centrifuge.SubscriptionConfig) *watched {
	t.Helper()
	sub, err := c.NewSubscription(channel, cfg)
	must(t, err)
	w := &watched{sub, make(chan centrifuge.SubscribedEvent, 100), make(chan centrifuge.PublicationEvent, 1000), make(chan string, 100)}
	sub.OnSubscribed(func(e centrifuge.SubscribedEvent) { w.subscribed <- e })
	sub.OnPublication(func(e centrifuge.PublicationEvent) { w.publications <- e })
	sub.OnJoin(func(e centrifuge.JoinEvent) { w.presence <- "join " + e.User })
	sub.OnLeave(func(e centrifuge.LeaveEvent) { w.presence <- "leave " + e.User })
	must(t, sub.Subscribe())
	receive(t, w.subscribed)
	return w
}

func TestWithNoConfigTheSDKGetsWhatTheCommandPublishes(t *testing.T) {
	s := &server{testbed.StartWeir(t, testbed.WeirOptions{}), t}
	c := sdktest.New(t, s.url(), wire.JSON, centrifuge.Config{Token: s.CLI("token", "42")})
	_ = c.Connect() // past the default header timeout, it tries again by itself
	sub := watch(t, c, "live:demo", centrifuge.SubscriptionConfig{Token: s.CLI("token", "42", "--channel", "live:demo")})

	s.CLI("publish", "live:demo", `{"text":"<hello>"}`, "--tag", "kind=greeting")
	got := receive(t, sub.publications)
	equal(t, "data", string(got.Data), `{"text":"<hello>"}`)
	equal(t, "tag", got.Tags["kind"], "greeting")

	for _, bad := range [][3]string{{"nowhere:x", "1", "nowhere"}, {"live:demo", "hello", "not JSON"}} {
		if result := s.Run("publish", bad[0], bad[1]); result.Code == 0 || !strings.Contains(result.Stderr, bad[2]) {
			t.Errorf("publish %s %s: %+v", bad[0], bad[1], result)
		}
	}
}

func TestTheSDKUsesEveryFeature(t *testing.T) {
	all := start(t, `
namespaces:
  room: {subscribe: authenticated, presence: true, join_leave: true, client_publish: true}
  state: {subscribe: authenticated}
`)
	eachFormat(t, func(t *testing.T, format wire.Format) {
		s, name := all.in(t), format.String()
		ann := sdktest.New(t, s.url(), format, centrifuge.Config{Token: token("ann", claims{"info": claims{"name": "Ann"}})})
		bob := sdktest.New(t, s.url(), format, centrifuge.Config{Token: token("bob")})
		must(t, ann.Connect())
		must(t, bob.Connect())
		annRoom := watch(t, ann, "room:"+name, centrifuge.SubscriptionConfig{})
		equal(t, "event", receive(t, annRoom.presence), "join ann")
		bobRoom := watch(t, bob, "room:"+name, centrifuge.SubscriptionConfig{})
		equal(t, "event", receive(t, annRoom.presence), "join bob")

		present, err := bobRoom.Presence(t.Context())
		must(t, err)
		stats, err := bobRoom.PresenceStats(t.Context())
		must(t, err)
		equal(t, "present", [3]int{len(present.Clients), stats.NumClients, stats.NumUsers}, [3]int{2, 2, 2})

		_, err = annRoom.Publish(t.Context(), []byte(numbered(1, 0)))
		must(t, err)
		first := receive(t, bobRoom.publications)
		equal(t, "publisher", first.Info.User+string(first.Info.ConnInfo), `ann{"name":"Ann"}`)

		must(t, bob.Disconnect())
		equal(t, "event", receive(t, annRoom.presence), "leave bob")
		s.publishRange("room:"+name, 2, 300, 0)
		must(t, bob.Connect())
		equal(t, "recovered", receive(t, bobRoom.subscribed).Recovered, true)
		for n := 2; n <= 300; n++ {
			equal(t, "offset", receive(t, bobRoom.publications).Offset, uint64(n))
		}

		history, err := bobRoom.History(t.Context(), centrifuge.WithHistoryLimit(2), centrifuge.WithHistoryReverse(true))
		must(t, err)
		equal(t, "history", [3]uint64{history.Offset, history.Publications[0].Offset, history.Publications[1].Offset}, [3]uint64{300, 300, 299})

		s.publish("state:"+name, "1")
		s.publish("state:"+name, "2")
		equal(t, "current value", string(receive(t, watch(t, bob, "state:"+name, centrifuge.SubscriptionConfig{}).publications).Data), "2")

		channel := "notice:" + name + "#bob"
		id := s.publish(channel, `"hi"`).ID
		equal(t, "id", receive(t, watch(t, bob, channel, centrifuge.SubscriptionConfig{}).publications).Tags["id"], id)
		_, err = bob.RPC(t.Context(), "ack", fmt.Appendf(nil, `{"channel":%q,"id":%q}`, channel, id))
		must(t, err)
	})
}

func TestTheSDKRecoversServerSideSubscriptions(t *testing.T) {
	all := start(t, "")
	eachFormat(t, func(t *testing.T, format wire.Format) {
		s, channel := all.in(t), "feed-"+format.String()
		c := sdktest.New(t, s.url(), format, centrifuge.Config{Token: token("42", claims{
			"channels": []string{channel}, "subs": claims{"live:hello": claims{"data": "welcome"}},
		})})
		subscribed, offsets := make(chan string, 100), make(chan uint64, 1000)
		c.OnSubscribed(func(e centrifuge.ServerSubscribedEvent) { subscribed <- string(e.Data) })
		c.OnPublication(func(e centrifuge.ServerPublicationEvent) { offsets <- e.Offset })
		next := uint64(1)
		for _, missed := range []int{0, 200, 0, 3} {
			if missed > 0 {
				s.publishRange(channel, 1, missed, 1000)
			}
			must(t, c.Connect())
			equal(t, "data", receive(t, subscribed)+receive(t, subscribed), `"welcome"`)
			for top := s.publish(channel, "0").Offset; next <= top; next++ {
				equal(t, "offset", receive(t, offsets), next)
			}
			must(t, c.Disconnect())
		}
	})
}

func TestTheSDKRefreshesTokensAndAnswersPings(t *testing.T) {
	t.Parallel()
	s := start(t, "ping_interval: 1s\npong_timeout: 2s\nrefresh_grace: 1h")
	// A token of two seconds may expire on its way.
	testbed.Steadily(t, 500*time.Millisecond, func(t *testing.T, attempt *testbed.Attempt) {
		// The fourth of a kind is asked for once the second refresh is answered. It
		// never comes, so the SDK is not sending when the connection ends.
		var logins, grants, connects atomic.Int32
		issue := func(count *atomic.Int32, more claims) (string, error) {
			if count.Add(1) > 3 {
				<-t.Context().Done()
				return "", context.Canceled
			}
			return token("42", claims{"exp": time.Now().Unix() + 2}, more), nil
		}
		c := sdktest.New(t, s.url(), wire.Protobuf, centrifuge.Config{
			Token:    token("42", claims{"exp": 1}),
			GetToken: func(centrifuge.ConnectionTokenEvent) (string, error) { return issue(&logins, nil) },
		})
		sub, err := c.NewSubscription("live:x", centrifuge.SubscriptionConfig{GetToken: func(e centrifuge.SubscriptionTokenEvent) (string, error) {
			return issue(&grants, claims{"channel": e.Channel})
		}})
		must(t, err)
		var interrupted, delivered atomic.Bool
		c.OnConnected(func(centrifuge.ConnectedEvent) { connects.Add(1) })
		sub.OnError(func(centrifuge.SubscriptionErrorEvent) { interrupted.Store(true) })
		sub.OnPublication(func(centrifuge.PublicationEvent) { delivered.Store(true) })
		must(t, errors.Join(sub.Subscribe(), c.Connect()))
		testbed.Eventually(t, "a message after two refreshes of each token", func() bool {
			began := time.Now()
			if logins.Load() > 3 && grants.Load() > 3 {
				s.publish("live:x", "1")
			} else {
				s.Ready()
			}
			attempt.Waited(time.Since(began))
			if logins.Load() > 3 && c.State() != centrifuge.StateConnected || connects.Load() > 1 {
				interrupted.Store(true)
			}
			return delivered.Load() || interrupted.Load()
		})
		if interrupted.Load() {
			attempt.Errorf("the SDK was interrupted, and is %s after %d connects", c.State(), connects.Load())
			return
		}
		s.do("disconnect", `{"user":"42"}`) // Close could race with a pong
		testbed.Eventually(t, "the end", func() bool { return c.State() == centrifuge.StateDisconnected })
	})
}

func TestTheSDKConnectsOverTLS(t *testing.T) {
	certificate, err := pushtest.NewCertificate()
	must(t, err)
	s := startWith(t, testbed.WeirOptions{Files: map[string]string{"cert.pem": certificate.CertPEM, "key.pem": certificate.KeyPEM}},
		"tls: {cert: cert.pem, key: key.pem}"+openNamespaces)
	c := sdktest.New(t, "wss://"+s.Push+wire.Path, wire.JSON, centrifuge.Config{Token: token("42"), TLSConfig: certificate.Client})
	must(t, c.Connect())
	sub := watch(t, c, "chat", centrifuge.SubscriptionConfig{})
	s.publishRange("chat", 1, 100, 40_000)
	for n := 1; n <= 100; n++ {
		equal(t, "number", numberOf(receive(t, sub.publications).Data), n)
	}
	if answer, err := http.Get("http://" + s.Push); err == nil {
		answer.Body.Close()
	}
	s.await("weir_listener_tls_failures_total", 1)
}

func TestAtTheConnectionCapTheSDKTriesAgain(t *testing.T) {
	s := start(t, "max_connections: 1")
	first := s.connect(token("1"))
	c, connected := sdktest.New(t, s.url(), wire.JSON, centrifuge.Config{Token: token("2")}), make(chan bool, 1)
	c.OnConnected(func(centrifuge.ConnectedEvent) { connected <- true })
	if c.Connect() == nil {
		t.Fatal("connected past the cap")
	}
	testbed.Eventually(t, "a second refusal", func() bool { return s.Metric("weir_push_refused_total", `reason="max_connections"`) >= 2 })
	first.Close()
	receive(t, connected)
}
