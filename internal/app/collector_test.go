package app

import (
	"runtime"
	"runtime/metrics"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

func TestTheCollectorsRoomFollowsTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	paceCollector()
	awaitPercent := func(what string, fits func(percent uint64) bool) {
		testbed.Eventually(t, what, func() bool {
			runtime.GC()
			samples := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(samples)
			return fits(samples[0].Value.Uint64())
		})
	}
	large := make([]byte, 4*leastHeapRoom)
	awaitPercent("a large heap to get less than its own size", func(percent uint64) bool { return percent == leastRoomPercent })
	runtime.KeepAlive(large)
	awaitPercent("a small heap to get several times its size", func(percent uint64) bool { return percent > 200 })
}
