package push

import (
	"time"

	"github.com/weirproject/weir/bench/harness"
)

// settleTime is how long Weir is left alone before its memory is read.
const settleTime = 10 * time.Second

var (
	idleMemory  = harness.Metric{Name: "idle KiB a connection"}
	burstMemory = harness.Metric{Name: "after a burst KiB"}
)

// settledRSS gives the library a forced collection, and Weir only time.
func (s *server) settledRSS(b *harness.B) int64 {
	if s.weir != nil {
		time.Sleep(settleTime)
	} else {
		_, err := s.post("/collect", nil)
		b.Must(err)
	}
	return b.RSS(s.pid)
}

func memory(b *harness.B, secure bool) {
	results := both(b, secure, func(b *harness.B, s *server) harness.Sample {
		empty := b.RSS(s.pid)
		a := liveAudience(b, s)
		each := func() float64 { return float64(s.settledRSS(b)-empty) / 1024 / float64(len(a.members)) }
		sample := harness.Sample{idleMemory: each()}
		if !secure {
			a.burstInOneCall()
			a.await()
			sample[burstMemory] = each()
		}
		return sample
	})
	if secure {
		results.Ratio(idleMemory, weir, library, 2)
		return
	}
	harness.AtMost("KiB an idle connection", results.Median(weir, idleMemory), 2.5)
	harness.AtMost("KiB a connection 10 s after a burst", results.Median(weir, burstMemory), 2.5)
	results.Ratio(idleMemory, weir, library, 0)
}
