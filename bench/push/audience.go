package push

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/centrifugal/protocol"
	"golang.org/x/sync/errgroup"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	numberMark = `{"n":`
	timeMark   = `,"t":`
	dialers    = 128
)

// member is one client, with two subscriptions: the shared channel and its own.
type member struct {
	*pushtest.Client
	token, own string
	stalls     bool
	position   *protocol.SubscribeResult // of its own channel, as subscribed

	sent int    // on its own channel; the publishing goroutine's
	got  [2]int // the last number on the shared channel and on its own
}

// audience is the clients of one server. Each checks that it gets the messages
// of both its channels once, whole and in order.
type audience struct {
	b       *harness.B
	server  *server  // takes the publishes
	homes   []string // where the members connect, in turn
	pids    []int    // whose CPU counts
	shared  string
	sent    int // on the shared channel
	members []*member

	readers  sync.WaitGroup
	leaving  atomic.Bool
	received atomic.Int64
	expected int64
	fault    atomic.Pointer[error]

	mu        sync.Mutex
	timed     func(member int) bool // whose latencies to keep; nil for nobody's
	latencies []time.Duration
}

// newAudience prepares n clients on channels with a prefix, such as "live:".
func newAudience(b *harness.B, s *server, n int, prefix string, own func(i int) string) *audience {
	a := &audience{b: b, server: s, homes: []string{s.clients}, pids: []int{s.pid}, shared: prefix + "all"}
	for i := range n {
		b.Must(a.enrol(prefix, own(i)))
	}
	b.Cleanup(a.leave)
	return a
}

func (a *audience) enrol(prefix, user string) error {
	token, err := auth.Sign(auth.Config{Secret: secret}, auth.Grant{User: user, Lifetime: 24 * time.Hour})
	a.members = append(a.members, &member{token: token, own: prefix + "user#" + user})
	return err
}

func liveAudience(b *harness.B, s *server) *audience {
	a := newAudience(b, s, b.Scaled(connections), "live:", strconv.Itoa)
	a.join()
	return a
}

// join connects everyone. One that has been here before recovers its own channel.
func (a *audience) join() { a.b.Must(a.connectAll()) }

func (a *audience) connectAll() error {
	a.leaving.Store(false)
	var dialing errgroup.Group
	dialing.SetLimit(dialers)
	for i, m := range a.members {
		dialing.Go(func() error {
			err := a.connect(i, m)
			if err == nil && !m.stalls {
				a.readers.Go(func() { a.read(i, m) })
			}
			return err
		})
	}
	return dialing.Wait()
}

func (a *audience) connect(i int, m *member) (err error) {
	options := pushtest.Options{TLS: a.server.tls}
	if m.stalls {
		options.ReceiveBuffer = 4 << 10
	}
	if m.Client, err = pushtest.Dial(a.homes[i%len(a.homes)], options); err != nil {
		return err
	}
	if _, err = m.Connect(m.token); err != nil {
		return err
	}
	if _, err = m.Subscribe(&protocol.SubscribeRequest{Channel: a.shared}); err != nil {
		return err
	}
	request := &protocol.SubscribeRequest{Channel: m.own}
	if m.position != nil {
		request.Recover, request.Offset, request.Epoch = true, m.position.Offset, m.position.Epoch
	}
	if m.position, err = m.Subscribe(request); err != nil {
		return err
	}
	for _, p := range m.position.Publications {
		err = errors.Join(err, a.check(i, &m.got[1], p.Data))
		m.position.Offset = p.Offset
		a.received.Add(1)
	}
	return err
}

// read looks into frames without decoding them, to keep up with the server.
func (a *audience) read(i int, m *member) {
	for {
		frame, err := m.ReadFrame()
		var count int64
		for line := range bytes.SplitSeq(frame.Payload, []byte("\n")) {
			switch {
			case err != nil || len(line) == 0:
			case string(line) == "{}":
				err = m.Send(new(protocol.Command))
			case hasChannel(line, a.shared):
				count, err = count+1, a.check(i, &m.got[0], line)
			case hasChannel(line, m.own):
				count, err = count+1, a.check(i, &m.got[1], line)
			default:
				err = fmt.Errorf("unexpected %.200s", line)
			}
		}
		if err != nil {
			if !a.leaving.Load() {
				a.fault.CompareAndSwap(nil, new(fmt.Errorf("client %d: %w", i, err)))
			}
			return
		}
		a.received.Add(count)
	}
}

func hasChannel(line []byte, channel string) bool {
	rest, _ := bytes.CutPrefix(line, []byte(`{"push":{"channel":"`))
	return len(rest) > len(channel) && string(rest[:len(channel)]) == channel && rest[len(channel)] == '"'
}

func (a *audience) check(i int, last *int, text []byte) error {
	number, rest := numberAfter(text, numberMark)
	due, _ := numberAfter(rest, timeMark)
	if *last++; number != int64(*last) || len(text) < payloadBytes {
		return fmt.Errorf("got %.200s in place of number %d", text, *last)
	}
	if a.timed != nil && a.timed(i) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.latencies = append(a.latencies, time.Since(time.Unix(0, due)))
	}
	return nil
}

func numberAfter(text []byte, mark string) (n int64, rest []byte) {
	_, rest, _ = bytes.Cut(text, []byte(mark))
	for ; len(rest) > 0 && rest[0] >= '0' && rest[0] <= '9'; rest = rest[1:] {
		n = n*10 + int64(rest[0]-'0')
	}
	return n, rest
}

// toAll and toOne return the next message of a channel, and expect it to arrive.
func (a *audience) toAll() message {
	a.sent++
	for _, m := range a.members {
		if !m.stalls {
			a.expected++
		}
	}
	return message{channel: a.shared, number: a.sent}
}

func (a *audience) toOne(m *member) message {
	if m.sent++; !m.stalls {
		a.expected++
	}
	return message{channel: m.own, number: m.sent}
}

func (a *audience) publish(messages ...message) { a.b.Must(a.server.publish(time.Now(), messages...)) }

// await waits until every expected message has arrived.
func (a *audience) await() {
	for began := time.Now(); a.received.Load() < a.expected; time.Sleep(500 * time.Microsecond) {
		if fault := a.fault.Load(); fault != nil {
			a.b.Must(*fault)
		}
		if time.Since(began) > testbed.Patience {
			a.b.Fatalf("%d of %d messages arrived", a.received.Load(), a.expected)
		}
	}
}

// leave resets every connection, so that no port is left waiting.
func (a *audience) leave() {
	a.leaving.Store(true)
	for _, m := range a.members {
		if m.Client == nil {
			continue
		}
		socket := m.Conn
		if layered, ok := socket.(interface{ NetConn() net.Conn }); ok {
			socket = layered.NetConn()
		}
		_ = socket.(*net.TCPConn).SetLinger(0) // fails if it has left already
		socket.Close()
	}
	a.readers.Wait()
}
