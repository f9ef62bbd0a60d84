package intake_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/intake"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/store/storetest"
	"github.com/weirproject/weir/internal/telemetry"
	"github.com/weirproject/weir/internal/testbed"
)

// reader is an intake in this process, in front of a hub that can be made to
// fail and that turns no repeat away.
type reader struct {
	*intake.Intake
	t        *testing.T
	db       *store.DB
	registry *prometheus.Registry
	room     atomic.Int64 // messages that the hub will still take

	mu  sync.Mutex
	got []string
}

func startReader(t *testing.T, input intake.Input, database string, room int64) *reader {
	r := &reader{t: t, registry: prometheus.NewRegistry()}
	r.room.Store(room)
	r.db = storetest.Open(t, database, intake.Schema)
	var err error
	r.Intake, err = intake.New(intake.Config{"main": input}, intake.Options{
		Publish: r.publish, DB: r.db, Guards: telemetry.NewGuards(r.registry), Metrics: r.registry,
	})
	check(t, err)
	served := make(chan error)
	go func() { served <- r.Serve() }()
	t.Cleanup(func() {
		r.Close()
		check(t, <-served)
	})
	return r
}

const plenty = 1 << 40

func (r *reader) publish(_ context.Context, batch []hub.Publish) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	for i := range batch {
		if err == nil && r.room.Add(-1) < 0 {
			err = errors.New("the store is down")
		}
		if batch[i].Err = err; err == nil {
			r.got = append(r.got, string(batch[i].Data))
		}
	}
}

func (r *reader) want(numbers string) {
	r.t.Helper()
	var got []string
	testbed.Eventually(r.t, "the hub has "+numbers, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got = slices.Clone(r.got)
		return len(got) >= len(strings.Fields(numbers))
	})
	if strings.Join(got, " ") != numbers {
		r.t.Fatalf("the hub got %v, want %s", got, numbers)
	}
}

// metric sums the series of weir_push_input_NAME that have a label with value, if any is given.
func (r *reader) metric(name, value string) (sum float64) {
	families, err := r.registry.Gather()
	check(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "weir_push_input_"+name && strings.Contains(fmt.Sprint(m.GetLabel()), value) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return sum
}

func (r *reader) await(name string, want float64) {
	r.t.Helper()
	testbed.Eventually(r.t, fmt.Sprint(name, " is ", want), func() bool { return r.metric(name, "") == want })
}

func numbers(from, to int) (values []keyed) {
	for n := from; n <= to; n++ {
		values = append(values, message("chat", n))
	}
	return values
}

func TestNothingIsCommittedUntilItIsStoredAndLagShowsIt(t *testing.T) {
	eachQueue(t, func(t *testing.T, q queue) {
		q.send(numbers(1, 5)...)
		r := startReader(t, q.input, "", 2)
		testbed.Eventually(t, "it tries again", func() bool { return r.metric("errors_total", "store") >= 3 })
		q.send(numbers(6, 7)...)
		r.await("lag_records", 7)
		if committed := q.committed(); committed != 0 {
			t.Errorf("%d records are committed", committed)
		}
		r.room.Store(plenty)
		r.want("1 2 3 4 5 6 7")
		r.await("lag_records", 0)
	})
}

func TestShutdownHandsOverAtOnceWithNoRepeat(t *testing.T) {
	eachQueue(t, func(t *testing.T, q queue) {
		q.input.Takeover = 2 * testbed.Patience
		first := startReader(t, q.input, "", plenty)
		q.send(numbers(1, 3)...)
		first.want("1 2 3")
		check(t, first.Shutdown(t.Context()))

		q.send(numbers(4, 5)...)
		stuck := startReader(t, q.input, "", 0)
		testbed.Eventually(t, "it has the records in hand", func() bool { return stuck.metric("errors_total", "store") > 0 })
		check(t, stuck.Shutdown(t.Context()))

		startReader(t, q.input, "", plenty).want("4 5")
	})
}

func TestRejectsAreBoundedAndNotKeptTwice(t *testing.T) {
	testbed.EachStore(t, func(t *testing.T, database string) {
		q := redisQueue(t, testbed.StartRedis(t))
		r := startReader(t, q.input, database, plenty)
		kept := func(records float64) (n int) {
			r.await("records_total", records)
			check(t, r.db.QueryRow(t.Context(), "SELECT COUNT(*) FROM push_rejects").Scan(&n))
			return n
		}
		q.send(keyed{"k", "bad"}, keyed{"k", ""})
		awaitCommitted(t, q, 2)
		q.rewind()
		if n := kept(4); n != 2 {
			t.Errorf("%d rejects are kept after a redelivery of 2", n)
		}
		q.send(slices.Repeat([]keyed{{"k", "bad"}}, 1200)...)
		if n := kept(1204); n != 1000 {
			t.Errorf("%d rejects are kept", n)
		}
	})
}

func TestRedisMayBeDownAtTheStartAndComeBackEmpty(t *testing.T) {
	server := testbed.StartRedis(t)
	q := redisQueue(t, server)
	server.Kill()
	r := startReader(t, q.input, "", plenty)
	testbed.Eventually(t, "it fails to read", func() bool { return r.metric("errors_total", "read") > 0 })
	r.await("up", 0)
	for n := range 2 {
		server.Restart()
		q.send(message("chat", n+1))
		r.want("1 2"[:2*n+1])
	}
	r.await("up", 1)
}

func TestStreamEntriesWithNoPayloadOrTrimmedAwayAreSetAside(t *testing.T) {
	server, ctx := testbed.StartRedis(t), t.Context()
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	add := func(values ...string) string {
		return client.XAdd(ctx, &redis.XAddArgs{Stream: "s", Values: values}).Val()
	}
	gone := add("payload", message("chat", 0).value)
	check(t, client.XGroupCreate(ctx, "s", "weir", "0").Err(), client.Do(ctx, "XREADGROUP", "GROUP", "weir", "weir", "STREAMS", "s", ">").Err(),
		client.XDel(ctx, "s", gone).Err())
	add("body", "{}")
	add("trace", "abc", "payload", message("chat", 1).value)

	r := startReader(t, intake.Input{Redis: server.URL, Streams: []string{"s"}}, "", plenty)
	r.want("1")
	r.await("records_total", 3)
	var reasons string
	check(t, r.db.QueryRow(ctx, "SELECT group_concat(reason || ': ' || record) FROM push_rejects").Scan(&reasons))
	if !strings.Contains(reasons, "trimmed") || !strings.Contains(reasons, `no field "payload": body {}`) {
		t.Errorf("reasons = %s", reasons)
	}
}

func TestAbortedKafkaTransactionIsNeverPublished(t *testing.T) {
	cluster := startKafka(t)
	client := producer(t, cluster, kgo.TransactionalID("orders"))
	for n, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		check(t, client.BeginTransaction())
		produce(t, client, message("chat", n+1))
		check(t, client.EndTransaction(t.Context(), end))
	}
	q := kafkaQueue(t, cluster)
	r := startReader(t, q.input, "", plenty)
	awaitCommitted(t, q, 8) // each transaction has a marker, so there is no lag left
	r.want("1 3")
}

func TestKafkaBatchThatExpandsTooFarDoesNotBlockItsPartition(t *testing.T) {
	q := kafkaQueue(t, startKafka(t), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for _, v := range []keyed{message("chat", 1), {"chat", strings.Repeat("x", 65<<20)}, message("chat", 2)} {
		q.send(v)
	}
	r := startReader(t, q.input, "", plenty)
	r.want("1 2")
	awaitCommitted(t, q, 3)
	if n := r.metric("records_total", "set_aside"); n != 1 {
		t.Errorf("%v were set aside", n)
	}
}

func TestKafkaSignInAndMissingTopic(t *testing.T) {
	cluster := startKafka(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "weir", "right"))
	q := kafkaQueue(t, cluster, kgo.SASL(scram.Auth{User: "weir", Pass: "right"}.AsSha256Mechanism()))
	q.send(message("chat", 1))
	with := func(password string, topics ...string) *reader {
		input := q.input
		input.Topics, input.SASL = topics, &intake.SASL{Mechanism: "scram-sha-256", User: "weir", Password: password}
		return startReader(t, input, "", plenty)
	}
	wrong, misspelt := with("wrong", topic), with("right", topic, "evnets")
	misspelt.want("1")
	for _, r := range []*reader{wrong, misspelt} {
		testbed.Eventually(t, "it reports the fault", func() bool { return r.metric("errors_total", "lag") > 0 })
		r.await("up", 0)
	}
}
