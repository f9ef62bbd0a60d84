package push_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/gobwas/ws"

	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/testbed"
)

func (s *server) upgradeStatus(header http.Header) int {
	c, err := pushtest.Dial(s.Push, pushtest.Options{Header: header})
	if status, refused := errors.AsType[ws.StatusError](err); refused {
		return int(status)
	}
	if err != nil {
		return 0
	}
	c.Close()
	return http.StatusSwitchingProtocols
}

func TestLimits(t *testing.T) {
	s := start(t, `
max_connections_per_user: 2
max_subscriptions: 2
command_rate: 2
max_frame_size: 4KiB
allowed_origins: ["https://*.example.com"]`+openNamespaces)

	first := s.connect(token("42"))
	s.connect(token("42"))
	_, err := s.dial().Connect(token("42"))
	expectClosed(t, err, 3504)
	first.Close()
	testbed.Eventually(t, "room for the user again", func() bool { _, err := s.dial().Connect(token("42")); return err == nil })

	s.connect(token("1")).subscribe("a", "b").refused(106, subscribeTo("c", ""))
	_, err = s.dial().Connect(token("2", claims{"channels": []string{"a", "b", "c"}}))
	expectClosed(t, err, 3505)

	c := s.connect(token("3"))
	must(t, c.WriteFrame(ws.NewTextFrame(make([]byte, 4097))))
	c.expectClose(1009)

	c = s.connect(token("4"))
	answers := map[string]int{}
	for err = nil; !errors.As(err, new(pushtest.Closed)) && len(answers) < 4; {
		_, err = c.Call(&protocol.Command{Ping: new(protocol.PingRequest)})
		answers[fmt.Sprintf("%.9v", err)]++
	}
	expectClosed(t, err, 3013)
	if answers["<nil>"] < 19 || answers["error 111"] < 19 {
		t.Errorf("a flood of commands was answered %v", answers)
	}

	c = s.connect(token("5"))
	must(t, c.Send(slices.Repeat([]*protocol.Command{{}}, 1000)...))
	c.expectClose(3013) // pongs in one frame count as commands

	for origin, want := range map[string]int{
		"": 101, "http://" + s.Push: 101, "https://app.example.com": 101, "HTTPS://App.Example.com": 101,
		"https://example.com.evil.test": 403, "https://evilexample.com": 403, "http://app.example.com": 403, "null": 403,
	} {
		equal(t, origin, s.upgradeStatus(http.Header{"Origin": {origin}}), want)
	}
}

func TestPastTheAcceptRateClientsAreToldToWait(t *testing.T) {
	s := start(t, "accept_rate: 2")
	testbed.Eventually(t, "a 429", func() bool { return s.upgradeStatus(nil) == http.StatusTooManyRequests })
	testbed.Eventually(t, "an upgrade", func() bool { return s.upgradeStatus(nil) == http.StatusSwitchingProtocols })
}

func TestTheOldConnectionsEndLeavesTheNewOneAlone(t *testing.T) {
	s := start(t, "")
	old, renewed := s.connect(token("42")).subscribe("live:x#42"), s.connect(token("42")).subscribe("live:x#42")
	old.Close()
	s.await("weir_push_subscriptions", 1)
	s.publish("live:x#42", numbered(1, 0))
	renewed.expectRange(1, 1)
	s.do("disconnect", `{"user":"42"}`)
	renewed.expectClose(3503)
}

func TestWhenAllClientsLeaveNothingRemains(t *testing.T) {
	s := startWith(t, testbed.WeirOptions{Config: "store: {max_connections: 2}"}, openNamespaces)
	s.connect(token("first")).subscribe("warm").Close()
	s.publish("warm", "1")
	s.await("weir_push_connections", 0)
	goroutines, descriptors := s.Metric("go_goroutines"), s.Metric("process_open_fds")

	clients := s.crowd(300, func(i int) (pushtest.Options, string) {
		return stalling, []string{"live:x", "state:x", "x", fmt.Sprintf("notice:x#%d", i)}[i%4]
	})
	testbed.Eventually(t, "idle connections hold no goroutine", func() bool { return s.Metric("go_goroutines") <= goroutines+5 })
	s.publishRange("x", 1, 50, 10_000)
	for i, c := range clients {
		if i%2 == 0 {
			must(t, c.WriteFrame(ws.NewCloseFrame(nil)))
		}
		c.Close()
	}
	for _, gauge := range []string{"connections", "slow_connections", "users", "channels", "subscriptions", "subscriptions_behind", "queued_bytes", "unparsed_bytes"} {
		s.await("weir_push_"+gauge, 0)
	}
	// The store may have opened its other connections, each with files and a goroutine.
	testbed.Eventually(t, "goroutines and descriptors return", func() bool {
		return s.Metric("go_goroutines") <= goroutines+5 && s.Metric("process_open_fds") <= descriptors+10
	})
}

func TestADrainSendsClientsAwayOverTime(t *testing.T) {
	t.Parallel()
	s := start(t, openNamespaces)
	clients := s.crowd(60, func(int) (pushtest.Options, string) { return pushtest.Options{}, "live:x" })
	closed := make(chan time.Time, len(clients))
	for _, c := range clients {
		go func() { c.expectClose(3001); c.Close(); closed <- time.Now() }()
	}
	began := time.Now()
	equal(t, "exit code", s.Terminate(), 0)
	var last time.Time
	for range clients {
		last = receive(t, closed)
	}
	if spread := last.Sub(began); spread < time.Second {
		t.Errorf("all had left after %v", spread)
	}
}
