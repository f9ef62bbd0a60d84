package intake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/telemetry"
)

const (
	commitInterval = 200 * time.Millisecond
	fetchBytes     = 8 << 20
	maxBatchBytes  = 64 << 20 // of one producer's batch, decompressed
)

// kafka reads topics as a member of a consumer group.
type kafka struct {
	input   Input
	options []kgo.Opt
	admin   *kadm.Client // apart from the member, which exists only while it reads
	guard   *guard.Guard
}

func openKafka(name string, input Input, guards *telemetry.Guards) (queue, error) {
	k := &kafka{input: input, options: []kgo.Opt{kgo.SeedBrokers(input.Kafka...), kgo.ClientID("weir"), kgo.DisableClientMetrics()}}
	tls, err := input.TLS.Load()
	if err != nil {
		return nil, err
	}
	if tls != nil {
		k.options = append(k.options, kgo.DialTLSConfig(tls))
	}
	if input.SASL != nil {
		mechanism, err := input.SASL.mechanism()
		if err != nil {
			return nil, err
		}
		k.options = append(k.options, kgo.SASL(mechanism))
	}
	if k.guard, err = guard.New(guard.Config{Name: guardName(name), Timeout: queueTimeout, MaxInFlight: 2}); err != nil {
		return nil, err
	}
	// Without retries of its own, the client says why it failed and not just that time ran out.
	if k.admin, err = kadm.NewOptClient(append(k.options, kgo.RequestRetries(1))...); err != nil {
		return nil, err
	}
	guards.Add(k.guard)
	return k, nil
}

func guardName(input string) string { return "weir.input." + input }

func (k *kafka) close() { k.admin.Close() }

func (k *kafka) join(ctx context.Context, to *sink) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.WithContext(ctx),
		kgo.ConsumerGroup(k.input.Group), kgo.ConsumeTopics(k.input.Topics...),
		kgo.SessionTimeout(k.input.Takeover), kgo.HeartbeatInterval(k.input.Takeover / 5),
		kgo.RebalanceTimeout(3 * k.input.Takeover),        // for a member that is stuck on the store
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), // reading again is harmless, and skipping is not
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // or the marker after a transaction would count as lag for ever
		kgo.FetchMaxBytes(fetchBytes), kgo.MaxDecompressBatchBytes(maxBatchBytes),
		kgo.FetchMaxWait(500 * time.Millisecond), // a partition that is handed over waits for its broker's fetch to end
		kgo.MetadataMaxAge(30 * time.Second),     // new partitions
		kgo.BlockRebalanceOnPoll(),
		// Only records marked as stored are committed: soon, and before a partition is given up.
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitInterval),
		kgo.AutoCommitCallback(func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, answer *kmsg.OffsetCommitResponse, err error) {
			if err = commitError(answer, err); err != nil && !errors.Is(err, context.Canceled) {
				to.warn("commit", err)
			}
		}),
	}, k.options...)...)
}

func commitError(answer *kmsg.OffsetCommitResponse, err error) error {
	if err != nil {
		return err
	}
	for _, topic := range answer.Topics {
		for _, partition := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(partition.ErrorCode))
		}
	}
	return err
}

func (k *kafka) read(stop context.Context, to *sink) {
	life, end := context.WithCancel(to.work)
	defer end()
	client, err := k.join(life, to)
	if err != nil { // the config's check has passed everything that it looks at
		to.warn("read", err)
		return
	}
	defer func() {
		// Leaving commits the marks, and spares the group the wait for a silent member.
		defer time.AfterFunc(queueTimeout, end).Stop()
		client.CloseAllowingRebalance()
	}()
	for stop.Err() == nil {
		fetches := client.PollRecords(stop, batchRecords)
		fetched := fetches.Records()
		records := make([]record, 0, len(fetched))
		for _, r := range fetched {
			if !r.Attrs.IsControl() {
				records = append(records, record{
					origin: kafkaOrigin(r.Topic, r.Partition, r.Offset), stamp: r.Timestamp.UnixMilli(), value: r.Value, size: len(r.Value),
				})
			}
		}
		if !to.take(stop, records) {
			return
		}
		client.MarkCommitRecords(fetched...)
		fetches.EachError(func(topic string, partition int32, err error) {
			if huge, ok := errors.AsType[*kgo.ErrDecompressTooLarge](err); ok {
				skipBatch(stop, client, huge, to)
			} else if stop.Err() == nil {
				to.warn("read", fmt.Errorf("%s/%d: %w", topic, partition, err))
			}
		})
		client.AllowRebalance()
	}
}

func kafkaOrigin(topic string, partition int32, offset int64) string {
	return topic + "/" + strconv.Itoa(int(partition)) + "@" + strconv.FormatInt(offset, 10)
}

// skipBatch sets aside a batch at which the client would stop for good.
func skipBatch(stop context.Context, client *kgo.Client, huge *kgo.ErrDecompressTooLarge, to *sink) {
	if to.take(stop, []record{{
		origin: kafkaOrigin(huge.Topic, huge.Partition, huge.Offset),
		err:    fmt.Errorf("the batch up to offset %d has more than %d bytes when decompressed", huge.NextOffset-1, maxBatchBytes),
	}}) {
		next := map[string]map[int32]kgo.EpochOffset{huge.Topic: {huge.Partition: {Epoch: huge.Epoch, Offset: huge.NextOffset}}}
		client.MarkCommitOffsets(next)
		if err := client.CommitMarkedOffsets(stop); err != nil {
			to.warn("commit", err)
		}
		client.SetOffsets(next)
	}
}

func (k *kafka) lag(ctx context.Context) (map[string]int64, error) {
	return guard.Call(ctx, k.guard, func(ctx context.Context) (map[string]int64, error) {
		committed, err := k.admin.FetchOffsets(ctx, k.input.Group)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, err
		}
		starts, err := k.admin.ListStartOffsets(ctx, k.input.Topics...)
		if err != nil {
			return nil, err
		}
		ends, err := k.admin.ListCommittedOffsets(ctx, k.input.Topics...) // before any open transaction
		if err != nil {
			return nil, err
		}
		lags := map[string]int64{}
		ends.Each(func(end kadm.ListedOffset) {
			start, _ := starts.Lookup(end.Topic, end.Partition)
			if failed := cmp.Or(end.Err, start.Err); failed != nil {
				err = guard.Decline(fmt.Errorf("%s: %w", end.Topic, failed))
				return
			}
			at, _ := committed.Lookup(end.Topic, end.Partition)
			lags[end.Topic] += max(0, end.Offset-max(at.At, start.Offset))
		})
		return lags, err
	})
}
