package push

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/push/pushtest"
	"github.com/weirproject/weir/internal/testbed"
)

const queueBoundMiB = 64

var (
	queuedMiB  = harness.Metric{Name: "most queued MiB"}
	rssMiB     = harness.Metric{Name: "peak RSS MiB"}
	kernelKiB  = harness.Metric{Name: "most in the kernel KiB"}
	slowClient = harness.Metric{Name: "full sockets"}
)

// stalledClients times nine tenths of the clients, while the last tenth reads or does not.
func stalledClients(b *harness.B) {
	const reading, stalled = "all read", "a tenth stalled"
	contender := func(name string) harness.Contender {
		return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample { return stalledRound(b, name == stalled) }}
	}
	results := b.Compare(contender(reading), contender(stalled))
	harness.AtMost("the others' p99, as a share of that with all reading", results.Median(stalled, harness.P99)/results.Median(reading, harness.P99), 1.2)
	harness.AtMost("MiB in all queues", results.Median(stalled, queuedMiB), queueBoundMiB)
	harness.AtMost("KiB in the kernel for one stalled client", results.Median(stalled, kernelKiB), 64)
}

func stalledRound(b *harness.B, stall bool) harness.Sample {
	// The long timeouts keep the stalled clients there for the whole round.
	s := startWeir(b, testbed.WeirOptions{}, "timeouts: {write: 10m}", "pong_timeout: 10m", "queue: {total: "+strconv.Itoa(queueBoundMiB)+"MiB}")
	a := newAudience(b, s, b.Scaled(10_000), "", strconv.Itoa)
	for i := 0; i < len(a.members); i += 10 {
		a.members[i].stalls = stall
	}
	a.join()
	// More for each of the tenth than its socket and its share of the memory hold.
	for i := 0; i < len(a.members); i += 10 {
		var call []message
		for range 16 {
			m := a.toOne(a.members[i])
			m.bytes = 8 << 10
			call = append(call, m)
		}
		a.publish(call...)
	}
	a.await()

	a.timed = func(i int) bool { return i%10 != 0 }
	sample := harness.Sample{}
	const callsASecond, broadcastEvery = 50, 25 // 2,000 unicasts and 2 broadcasts a second
	n := 0
	for due := range onTime(callsASecond, b.Duration) {
		n++
		var call []message
		for range 40 {
			call = append(call, a.toOne(a.members[rand.IntN(len(a.members))]))
		}
		if n%broadcastEvery == 0 {
			call = append(call, a.toAll())
		}
		b.Must(s.publish(due, call...))
		if n%broadcastEvery == broadcastEvery/2 {
			sample[queuedMiB] = max(sample[queuedMiB], s.weir.Metric("weir_push_queued_bytes")/(1<<20))
		}
	}
	a.await()
	unsent, err := pushtest.MostUnsent(s.clients)
	b.Must(err)
	sample[harness.P99] = harness.Millis(harness.Percentile(a.latencies, 99))
	sample[slowClient] = s.weir.Metric("weir_push_slow_connections")
	sample[kernelKiB], sample[rssMiB] = float64(unsent)/1024, float64(b.PeakRSS(s.pid))/(1<<20)
	return sample
}

var reconnectTime = harness.Metric{Name: "seconds"}

// reconnect drops every client, publishes to each, and times their return.
func reconnect(b *harness.B) {
	results := b.Compare(harness.Contender{Name: weir, Round: func(b *harness.B) harness.Sample {
		s := startWeir(b, testbed.WeirOptions{})
		a := newAudience(b, s, b.Scaled(connections), "", strconv.Itoa)
		a.join()
		a.leave()
		for range 3 {
			a.unicasts(len(a.members), callSize)
		}
		b.ProfileWeir(s.weir)
		began := time.Now()
		cpu := b.CPUDuring(func() { a.join(); a.await() }, s.pid)
		return harness.Sample{reconnectTime: time.Since(began).Seconds(), harness.CPU: harness.MicrosEach(cpu, len(a.members))}
	}})
	harness.AtMost("seconds for all to reconnect and recover three messages", results.Median(weir, reconnectTime), 5)
}
