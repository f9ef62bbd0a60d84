package push_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/centrifugal/protocol"
	"golang.org/x/sync/errgroup"

	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/push/sdktest"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/testbed"
)

// crowd connects n users, named by their number, each to one channel unless that is empty.
func (s *server) crowd(n int, each func(i int) (pushtest.Options, string)) []*client {
	s.t.Helper()
	clients := make([]*client, n)
	s.t.Cleanup(func() {
		for _, c := range clients {
			if c != nil {
				c.Close()
			}
		}
	})
	var dialing errgroup.Group
	dialing.SetLimit(32)
	for i := range clients {
		dialing.Go(func() error {
			options, channel := each(i)
			options.Patience = testbed.Patience
			c, err := pushtest.Dial(s.Push, options)
			if err != nil {
				return err
			}
			clients[i] = &client{c, s.t}
			if _, err = c.Connect(token(fmt.Sprint(i))); err == nil && channel != "" {
				_, err = c.Subscribe(&protocol.SubscribeRequest{Channel: channel})
			}
			return err
		})
	}
	must(s.t, dialing.Wait())
	return clients
}

// follow subscribes in either format, and by the client or by the server, as i has it.
func (s *server) follow(i int, channel string) *sdktest.Follower {
	login := token(fmt.Sprint(i))
	if i/2%2 == 1 {
		login, channel = token(fmt.Sprint(i), claims{"channels": []string{channel}}), ""
	}
	return sdktest.Follow(s.t, s.url(), wire.Format(i%2), login, channel)
}

// drill is four publishers on one channel, who retry with their idempotency keys
// on one node after another, and SDK clients that follow it.
type drill struct {
	t        *testing.T
	channel  string
	nodes    []*server
	audience []*sdktest.Follower
	random   *rand.Rand

	acknowledged   sync.Map // offset → payload
	count, retried atomic.Int64
	stop           atomic.Bool
	publishing     sync.WaitGroup
}

func startDrill(t *testing.T, channel string, nodes ...*server) *drill {
	const publishers, followers, seed = 4, 8, 2027
	d := &drill{t: t, channel: channel, nodes: nodes, random: rand.New(rand.NewPCG(seed, seed))}
	for i := range followers {
		d.audience = append(d.audience, nodes[i%len(nodes)].follow(i, channel))
	}
	for p := range publishers {
		d.publishing.Go(func() {
			pace := time.NewTicker(testbed.Size(20*time.Millisecond, time.Millisecond))
			defer pace.Stop()
			for n := 0; !d.stop.Load() && t.Context().Err() == nil; n++ {
				for try := 0; !d.publish(nodes[(p+try)%len(nodes)], fmt.Sprintf("[%d,%d]", p, n)) && t.Context().Err() == nil; try++ {
					d.retried.Add(1)
					<-pace.C
				}
				if len(nodes) > 1 {
					<-pace.C // these drills last, and need not fill the machine meanwhile
				}
			}
		})
	}
	t.Cleanup(d.publishing.Wait)
	return d
}

func (d *drill) publish(s *server, data string) (acknowledged bool) {
	var reply struct{ Result published }
	answer, err := s.Try(http.MethodPost, "/api/publish", fmt.Sprintf(`{"channel":%q,"data":%s,"idempotency_key":%q}`, d.channel, data, data))
	if err != nil || json.Unmarshal([]byte(answer.Body), &reply) != nil || reply.Result.Offset == 0 {
		return false
	}
	if other, taken := d.acknowledged.LoadOrStore(reply.Result.Offset, data); taken {
		d.t.Errorf("%s and %s both got offset %d", data, other, reply.Result.Offset)
	}
	d.count.Add(1)
	return true
}

// progress waits for some more messages, and then drops a follower.
func (d *drill) progress() {
	target := d.count.Load() + 1 + d.random.Int64N(testbed.Size[int64](40, 600))
	testbed.Eventually(d.t, "more publishes", func() bool { return d.count.Load() >= target })
	d.audience[d.random.IntN(len(d.audience))].Drop()
}

// outage lets a fault last, with a follower trying to come back during it.
func (d *drill) outage() {
	d.audience[d.random.IntN(len(d.audience))].Drop()
	<-time.After(testbed.Size(time.Second, 10*time.Second))
}

// check ends the publishing, and compares what each follower got with what was acknowledged.
func (d *drill) check() {
	d.stop.Store(true)
	d.publishing.Wait()
	testbed.Eventually(d.t, "the last publish", func() bool { return d.publish(d.nodes[0], `"end"`) })
	total := int(d.count.Load())
	for i, f := range d.audience {
		testbed.Eventually(d.t, fmt.Sprint("follower ", i, " reaches the end"), func() bool { got, _ := f.Seen(); return slices.Contains(got, `"end"`) })
		got, faults := f.Seen()
		if len(faults) > 0 || len(got) != total {
			d.t.Fatalf("follower %d got %d of %d: %.300s", i, len(got), total, fmt.Sprint(faults))
		}
		for index, data := range got {
			if want, _ := d.acknowledged.Load(uint64(index + 1)); want != data {
				d.t.Fatalf("follower %d got %s at offset %d, which was acknowledged for %v", i, data, index+1, want)
			}
		}
	}
	d.t.Logf("%d messages, after %d retries, reached %d followers once and in order", total, d.retried.Load(), len(d.audience))
}

func TestNoAcknowledgedMessageIsLostOrRepeatedAcrossKills(t *testing.T) {
	t.Parallel()
	const kills = 20
	testbed.EachStore(t, func(t *testing.T, database string) {
		s := startOn(t, database, "namespaces: {default: {subscribe: authenticated, retention: {count: 1000000}}}")
		d := startDrill(t, "drill", s)
		for range kills {
			for range 3 {
				d.progress()
			}
			s.Restart()
		}
		d.check()
	})
}

func TestACrowdCatchesUpOnFewQueries(t *testing.T) {
	const clients = 1000
	stored := testbed.Size(200, 2000)
	testbed.EachStore(t, func(t *testing.T, database string) {
		s := startOn(t, database, openNamespaces)
		s.publishRange("shared", 1, stored-1, 100)
		epoch := s.publish("shared", numbered(stored, 0)).Epoch
		var commands []string
		for i := range clients * 3 {
			commands = append(commands, fmt.Sprintf(`{"publish":{"channel":"own#%d","data":%s}}`, i%clients, numbered(i/clients+1, 0)))
		}
		s.batch(commands)
		crowd := s.crowd(clients, func(i int) (pushtest.Options, string) { return pushtest.Options{Format: wire.Format(i % 2)}, "" })

		for _, own := range []bool{false, true} {
			before := s.Metric("weir_push_inbox_reads_total")
			position := func(i int) (channel string, from, to int) {
				if own {
					return fmt.Sprintf("own#%d", i), 1, 3
				}
				return "shared", i * 7 % stored, stored
			}
			// The server is held still while the commands are sent, so it meets them all at once.
			s.pausedDuring(func() {
				for i, c := range crowd {
					channel, from, _ := position(i)
					must(t, c.Send(&protocol.Command{Id: 100, Subscribe: recovering(channel, uint64(from), epoch)}))
				}
			})
			for i, c := range crowd {
				if i%50 == 0 {
					s.publish("meanwhile", "1")
				}
				reply, err := c.Next()
				must(t, err)
				_, from, to := position(i)
				c.expectRange(from+1, to, reply.Subscribe.GetPublications()...)
			}
			queries := s.Metric("weir_push_inbox_reads_total") - before
			t.Logf("own channels %v: %v queries for %d clients", own, queries, clients)
			if queries > clients/2 {
				t.Errorf("%v queries for %d clients", queries, clients)
			}
		}
	})
}
