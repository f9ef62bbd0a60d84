package push

import (
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirproject/weir/bench/harness"
)

const (
	burstSize = 50
	callSize  = 100
)

var (
	broadcastCPU = harness.Metric{Name: "broadcast µs"}
	batchedCPU   = harness.Metric{Name: "unicast, 100 a call µs"}
	busyCPU      = harness.Metric{Name: "the same from 4 callers µs"}
	singleCPU    = harness.Metric{Name: "unicast, 1 a call µs"}
	oneCallCPU   = harness.Metric{Name: "burst in 1 call µs"}
	manyCallsCPU = harness.Metric{Name: "burst in 50 calls µs"}
	burstTime    = harness.Metric{Name: "50 calls to all ms"}
	quietDelay   = harness.Metric{Name: "a lone message ms"}
)

// costOf returns the server's CPU for each delivery that publishing causes.
func (a *audience) costOf(publishing func()) float64 {
	before := a.expected
	cpu := a.b.CPUDuring(func() { publishing(); a.await() }, a.pids...)
	return harness.MicrosEach(cpu, int(a.expected-before))
}

// unicasts publishes to each member once, in random order, so that no two
// messages can share a write.
func (a *audience) unicasts(members, perCall int) {
	var call []message
	for i, index := range rand.Perm(len(a.members))[:members] {
		if call = append(call, a.toOne(a.members[index])); len(call) == perCall || i == members-1 {
			a.publish(call...)
			call = call[:0]
		}
	}
}

// busyUnicasts is unicasts to every member from several callers, so the server never waits for one.
func (a *audience) busyUnicasts() {
	var messages []message
	for _, index := range rand.Perm(len(a.members)) {
		messages = append(messages, a.toOne(a.members[index]))
	}
	var calls errgroup.Group
	calls.SetLimit(publishers)
	for call := range slices.Chunk(messages, callSize) {
		calls.Go(func() error { return a.server.publish(time.Now(), call...) })
	}
	a.b.Must(calls.Wait())
	a.await()
}

func broadcastAndUnicast(b *harness.B) {
	results := both(b, false, func(b *harness.B, s *server) harness.Sample {
		a := liveAudience(b, s)
		a.costOf(func() { a.publish(a.toAll()) }) // warms both sides
		if s.weir != nil {
			b.ProfileWeir(s.weir)
		}
		return harness.Sample{
			broadcastCPU: a.costOf(func() {
				for range 5 {
					a.publish(a.toAll())
					a.await()
				}
			}),
			batchedCPU: a.costOf(func() {
				for range 3 {
					a.unicasts(len(a.members), callSize)
					a.await()
				}
			}),
			busyCPU: a.costOf(func() {
				for range 3 {
					a.busyUnicasts()
				}
			}),
			singleCPU: a.costOf(func() { a.unicasts(len(a.members)/5, 1) }),
		}
	}, floor)
	results.Ratio(broadcastCPU, weir, library, 1.3)
	harness.AtMost("a broadcast's CPU over the write loop's", results.Advantage(broadcastCPU, floor, weir), 1.15)
	results.Ratio(batchedCPU, floor, library, 0)
	results.Ratio(batchedCPU, weir, library, 1.5)
	results.Ratio(busyCPU, weir, library, 1.5)
	results.Ratio(singleCPU, weir, library, 0)
}

func (a *audience) burstInOneCall() {
	var call []message
	for range burstSize {
		call = append(call, a.toAll())
	}
	a.publish(call...)
}

func burst(b *harness.B) {
	results := both(b, false, func(b *harness.B, s *server) harness.Sample {
		a := liveAudience(b, s)
		a.costOf(func() { a.publish(a.toAll()) })
		sample := harness.Sample{oneCallCPU: a.costOf(a.burstInOneCall)}
		began := time.Now()
		sample[manyCallsCPU] = a.costOf(func() {
			for range burstSize {
				a.publish(a.toAll())
			}
		})
		sample[burstTime] = harness.Millis(time.Since(began))

		// Batching by a timer would show here.
		a.timed = func(int) bool { return true }
		for _, m := range a.members[:min(100, len(a.members))] {
			a.publish(a.toOne(m))
			a.await()
		}
		sample[quietDelay] = harness.Millis(harness.Percentile(a.latencies, 50))
		return sample
	})
	results.Ratio(oneCallCPU, weir, library, 10)
	results.Ratio(manyCallsCPU, weir, library, 10)
	results.Ratio(quietDelay, weir, library, 0)
}
