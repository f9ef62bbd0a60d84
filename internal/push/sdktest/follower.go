package sdktest

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/centrifugal/centrifuge-go"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
)

// Follower follows a durable channel from its start, through any number of
// reconnects. Its server must have [NoPings].
type Follower struct {
	mu         sync.Mutex
	socket     net.Conn
	subscribed bool
	got        []string
	faults     []string
	events     []string
}

// Follow returns once it is subscribed. With no channel, the token must list one.
func Follow(t *testing.T, url string, format wire.Format, token, channel string) *Follower {
	t.Helper()
	f := new(Follower)
	// The SDK notices a drop during its connect only by this timeout.
	c := New(t, url, format, centrifuge.Config{Token: token, NetDialContext: f.dial, ReadTimeout: 2 * time.Second})
	c.OnConnecting(func(e centrifuge.ConnectingEvent) { f.note("connecting: %d", e.Code) })
	c.OnConnected(func(centrifuge.ConnectedEvent) { f.note("connected") })
	c.OnDisconnected(func(e centrifuge.DisconnectedEvent) { f.note("disconnected: %d %s", e.Code, e.Reason) })
	c.OnSubscribed(func(e centrifuge.ServerSubscribedEvent) { f.noteSubscribed(e.Recovered) })
	c.OnPublication(func(e centrifuge.ServerPublicationEvent) { f.take(e.Publication) })
	if channel != "" {
		// A subscribe that fails is tried again by a reconnect, not by the SDK's timer.
		sub, err := c.NewSubscription(channel, centrifuge.SubscriptionConfig{MinResubscribeDelay: time.Hour, MaxResubscribeDelay: time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		sub.OnError(func(e centrifuge.SubscriptionErrorEvent) { f.note("%v", e.Error); f.Drop() })
		sub.OnSubscribed(func(e centrifuge.SubscribedEvent) { f.noteSubscribed(e.Recovered) })
		sub.OnPublication(func(e centrifuge.PublicationEvent) { f.take(e.Publication) })
		if err := sub.Subscribe(); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if t.Failed() {
			t.Logf("a follower's last events: %s", strings.Join(f.events[max(0, len(f.events)-10):], "; "))
		}
	})
	_ = c.Connect() // it tries again by itself
	testbed.Eventually(t, "a subscription", func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.subscribed
	})
	return f
}

// Drop pulls the network from under the SDK.
func (f *Follower) Drop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.socket.Close()
}

// Seen returns the payloads in the order they came, and a line for each that came out of turn.
func (f *Follower) Seen() (got, faults []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.got), slices.Clone(f.faults)
}

func (f *Follower) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.socket = socket
	}
	return socket, err
}

func (f *Follower) take(p centrifuge.Publication) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.got = append(f.got, string(p.Data)); p.Offset != uint64(len(f.got)) {
		f.faults = append(f.faults, fmt.Sprintf("offset %d came as message %d", p.Offset, len(f.got)))
	}
}

func (f *Follower) noteSubscribed(recovered bool) {
	f.note("subscribed, recovered: %v", recovered)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribed = true
}

func (f *Follower) note(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, fmt.Sprintf("at %d ", len(f.got))+fmt.Sprintf(format, args...))
}
