package intake_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/centrifugal/protocol"

	"github.com/weirproject/weir/internal/push/intake"
	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	channels = 20
	records  = "weir_push_input_records_total"
)

func startWeir(t *testing.T, q queue, database, more string) *testbed.Weir {
	return testbed.StartWeir(t, testbed.WeirOptions{Services: []string{"push"}, Patient: true, Database: database, Config: more + `
auth: {secret: a secret of thirty-two bytes or more}
admin: {key: an admin key of thirty-two bytes or more}
shutdown: {grace: 60s}
push:
  auth_timeout: 60s
  command_timeout: 60s
  namespaces:
    default: {subscribe: authenticated, retention: {count: 1000000}}
  inputs:
    main: ` + q.yaml()})
}

func room(i int) string { return fmt.Sprint("room", i) }

// sendRounds sends the numbers after from, up to to, to every channel.
func sendRounds(q queue, from, to int) {
	var values []keyed
	for n := from + 1; n <= to; n++ {
		for i := range channels {
			values = append(values, message(room(i), n))
		}
	}
	q.send(values...)
}

// wantNumbers checks that a channel holds 1 to last, once each and in order.
func wantNumbers(t *testing.T, w *testbed.Weir, channel string, last int) {
	t.Helper()
	for seen := 0; ; {
		var answer struct {
			Result struct {
				Publications []struct{ Data, Offset int }
				Offset       int
			}
		}
		w.JSON(http.MethodPost, "/api/history", fmt.Sprintf(`{"channel":%q,"limit":1000,"since":{"offset":%d}}`, channel, seen), &answer)
		for _, p := range answer.Result.Publications {
			if seen++; p.Data != seen || p.Offset != seen {
				t.Fatalf("%s has %d at offset %d, in place %d", channel, p.Data, p.Offset, seen)
			}
		}
		if len(answer.Result.Publications) == 0 || seen >= answer.Result.Offset {
			if seen != last {
				t.Fatalf("%s has %d messages, want %d", channel, seen, last)
			}
			return
		}
	}
}

func TestKillAndRedeliveryLoseAndRepeatNothing(t *testing.T) {
	eachQueue(t, func(t *testing.T, q queue) {
		const kills = 3
		q.input.Takeover = time.Second
		rounds := testbed.Size(75, 2500)
		w := startWeir(t, q, "", "")
		for i := range kills {
			before := w.Metric(records)
			sendRounds(q, i*rounds, (i+1)*rounds)
			testbed.Eventually(t, "it is at work", func() bool { return w.Metric(records) > before })
			w.Kill()
			t.Logf("killed with %d of %d committed", q.committed(), (i+1)*rounds*channels)
			w.Restart()
		}
		total := kills * rounds * channels
		awaitCommitted(t, q, total)
		for i := range channels {
			wantNumbers(t, w, room(i), kills*rounds)
		}

		// The worst redelivery: everything, as after an operator's reset of the group.
		if code := w.Terminate(); code != 0 {
			t.Fatalf("exit code %d", code)
		}
		q.rewind()
		sendRounds(q, kills*rounds, kills*rounds+1)
		w.Restart()
		awaitCommitted(t, q, total+channels)
		if read := int(w.Metric(records)); read < total+channels {
			t.Errorf("only %d records were read again", read)
		}
		for i := range channels {
			wantNumbers(t, w, room(i), kills*rounds+1)
		}
	})
}

func TestAnotherNodeTakesOverFromAPausedOrKilledOne(t *testing.T) {
	eachQueue(t, func(t *testing.T, q queue) {
		q.input.Takeover = time.Second
		rounds := testbed.Size(50, 1000)
		database, shared := testbed.MySQLDatabase(t).URL, "redis: "+testbed.StartRedis(t).URL
		first := startWeir(t, q, database, shared)
		sendRounds(q, 0, 1)
		awaitCommitted(t, q, channels)
		second := startWeir(t, q, database, shared)

		// The paused node wakes with records in hand that the other has published since.
		first.Signal(syscall.SIGSTOP)
		sendRounds(q, 1, rounds)
		awaitCommitted(t, q, rounds*channels)
		sendRounds(q, rounds, 2*rounds)
		first.Signal(syscall.SIGCONT)
		sendRounds(q, 2*rounds, 3*rounds)
		second.Kill()

		awaitCommitted(t, q, 3*rounds*channels)
		for i := range channels {
			wantNumbers(t, first, room(i), 3*rounds)
		}
	})
}

func TestMalformedRecordsAreSetAsideAndTheRestReachTheClient(t *testing.T) {
	eachQueue(t, func(t *testing.T, q queue) {
		w := startWeir(t, q, "", "")
		client, err := pushtest.Dial(w.Push, pushtest.Options{Patience: testbed.Patience})
		check(t, err)
		defer client.Close()
		_, err = client.Connect(w.CLI("token", "42"))
		check(t, err)
		_, err = client.Subscribe(&protocol.SubscribeRequest{Channel: "chat"})
		check(t, err)

		bad := []struct{ record, reason string }{
			{"\xff not JSON", "not the JSON of a publish"},
			{"", "not the JSON of a publish"},
			{`{"data":1}`, "either channel or channels"},
			{`{"channel":"chat"}`, "data is needed"},
			{`{"channel":"nowhere:chat","data":1}`, `no "nowhere"`},
			{`{"channel":"chat","data":"` + strings.Repeat("x", 70_000) + `"}`, "max_message_size"},
			{`{"channel":"chat","data":` + strings.Repeat("[", 500_000), "not the JSON of a publish"},
			{strings.Repeat("x", 2<<20), "the record has 2097152 bytes"},
		}
		for i, b := range bad {
			q.send(message("chat", i+1), keyed{"chat", b.record})
		}
		twice := keyed{"chat", `{"channels":["chat","other"],"data":9,"idempotency_key":"order-7"}`}
		q.send(twice, twice, message("chat", 10))

		for want := 1; want <= 10; want++ {
			reply, err := client.Next()
			if got := string(reply.GetPush().GetPub().GetData()); got != fmt.Sprint(want) {
				t.Fatalf("message %d is %q, %v", want, got, err)
			}
		}
		awaitCommitted(t, q, 2*len(bad)+3)
		var list intake.RejectList
		w.JSON(http.MethodGet, "/api/push/rejects?input=main", "", &list)
		if len(list.Rejects) != len(bad) || int(w.Metric(records, `result="set_aside"`)) != len(bad) {
			t.Fatalf("%d rejects, %v counted", len(list.Rejects), w.Metric(records, `result="set_aside"`))
		}
		for i, b := range bad {
			r := list.Rejects[len(bad)-1-i]
			if !strings.Contains(r.Reason, b.reason) || r.Size != len(b.record) || !strings.HasPrefix(r.Origin, topic) ||
				!strings.HasPrefix(strings.ToValidUTF8(b.record, "\uFFFD"), r.Record) {
				t.Errorf("%.40q: %s at %s, %d bytes, kept as %.40q", b.record, r.Reason, r.Origin, r.Size, r.Record)
			}
		}
		w.JSON(http.MethodGet, fmt.Sprint("/api/push/rejects?before=", list.Rejects[1].ID), "", &list)
		if len(list.Rejects) != len(bad)-2 {
			t.Errorf("the next page has %d", len(list.Rejects))
		}
	})
}

// TestBacklog reports how fast one node works off a backlog.
func TestBacklog(t *testing.T) {
	if !testbed.Full() {
		t.Skip("a measurement; set WEIR_FULL=1")
	}
	const rounds = 10_000
	for _, start := range []func() queue{
		func() queue { return kafkaQueue(t, startKafka(t)) },
		func() queue { return redisQueue(t, testbed.StartRedis(t)) },
	} {
		q := start()
		sendRounds(q, 0, rounds)
		w := startWeir(t, q, "", "")
		began, before := time.Now(), w.Metric(records)
		awaitCommitted(t, q, rounds*channels)
		t.Logf("%.30s: %.0f records a second, %.1f s of CPU and %.0f MiB in all", q.yaml(), (rounds*channels-before)/time.Since(began).Seconds(),
			w.Metric("process_cpu_seconds_total"), w.Metric("process_resident_memory_bytes")/(1<<20))
		wantNumbers(t, w, room(0), rounds)
		w.Kill()
	}
}
