// Package intake_test drills queue input on a real Redis and on franz-go's
// kfake, which speaks Kafka's protocol but is not Kafka.
package intake_test

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirproject/weir/internal/push/intake"
	"github.com/weirproject/weir/internal/testbed"
)

const (
	topic      = "events"
	partitions = 4
)

type keyed struct{ key, value string }

func message(channel string, n int) keyed {
	return keyed{channel, fmt.Sprintf(`{"channel":%q,"data":%d}`, channel, n)}
}

// queue is a topic of four partitions, or four streams.
type queue struct {
	input     intake.Input
	send      func(...keyed)
	committed func() int // records that the group will not be given again
	rewind    func()     // while nobody reads
}

func (q queue) yaml() string {
	takeover := cmp.Or(q.input.Takeover, 30*time.Second) // a stall must not pass for a death, and bring repeats
	if q.input.Redis != "" {
		return fmt.Sprintf("{redis: %q, streams: [%s], takeover: %v}", q.input.Redis, strings.Join(q.input.Streams, ","), takeover)
	}
	return fmt.Sprintf(`{kafka: ["%s"], topics: [%s], takeover: %v}`, strings.Join(q.input.Kafka, `","`), topic, takeover)
}

func eachQueue(t *testing.T, test func(*testing.T, queue)) {
	t.Run("kafka", func(t *testing.T) { t.Parallel(); test(t, kafkaQueue(t, startKafka(t))) })
	t.Run("redis", func(t *testing.T) { t.Parallel(); test(t, redisQueue(t, testbed.StartRedis(t))) })
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func startKafka(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(2), kfake.SeedTopics(partitions, topic), kfake.GroupMinSessionTimeout(time.Second))...)
	check(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func producer(t *testing.T, cluster *kfake.Cluster, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic(topic),
		kgo.ProducerBatchMaxBytes(90<<20))...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

func produce(t *testing.T, client *kgo.Client, values ...keyed) {
	var records []*kgo.Record
	for _, v := range values {
		records = append(records, kgo.KeyStringRecord(v.key, v.value))
	}
	check(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

func kafkaQueue(t *testing.T, cluster *kfake.Cluster, options ...kgo.Opt) queue {
	client := producer(t, cluster, options...)
	admin := kadm.NewClient(client)
	return queue{
		input: intake.Input{Kafka: cluster.ListenAddrs(), Topics: []string{topic}},
		send:  func(values ...keyed) { produce(t, client, values...) },
		committed: func() (total int) {
			offsets, _ := admin.FetchOffsets(t.Context(), "weir") // none before the group exists
			offsets.Each(func(o kadm.OffsetResponse) { total += int(max(o.At, 0)) })
			return total
		},
		rewind: func() {
			var start kadm.Offsets
			for partition := range int32(partitions) {
				start.AddOffset(topic, partition, 0, -1)
			}
			testbed.Eventually(t, "the group is empty", func() bool { return admin.CommitAllOffsets(t.Context(), "weir", start) == nil })
		},
	}
}

func redisQueue(t *testing.T, server *testbed.Redis) queue {
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: time.Minute})
	t.Cleanup(func() { _ = client.Close() })
	var streams []string
	for i := range partitions {
		streams = append(streams, fmt.Sprint(topic, i))
	}
	ctx := t.Context()
	return queue{
		input: intake.Input{Redis: server.URL, Streams: streams},
		send: func(values ...keyed) {
			pipe := client.Pipeline()
			for _, v := range values {
				pipe.XAdd(ctx, &redis.XAddArgs{Stream: streams[crc32.ChecksumIEEE([]byte(v.key))%partitions], Values: []string{"payload", v.value}})
			}
			_, err := pipe.Exec(ctx)
			check(t, err)
		},
		committed: func() (total int) {
			for _, stream := range streams {
				for _, group := range client.XInfoGroups(ctx, stream).Val() {
					total += int(group.EntriesRead - group.Pending)
				}
			}
			return total
		},
		rewind: func() {
			for _, stream := range streams {
				testbed.Eventually(t, "a reader has made the stream", func() bool { return client.Exists(ctx, stream).Val() == 1 })
				check(t, client.XGroupDestroy(ctx, stream, "weir").Err())
			}
		},
	}
}

// awaitCommitted gives up only when the count stands still: a large backlog takes its time.
func awaitCommitted(t *testing.T, q queue, n int) {
	t.Helper()
	for now := q.committed(); now != n; {
		before := now
		testbed.Eventually(t, fmt.Sprint("the committed records go on from ", before, " to ", n), func() bool {
			now = q.committed()
			return now > before || now == n
		})
	}
}
