package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets the heap double between collections. A gateway's heap is a few
// megabytes, so it would collect hundreds of times a second; a million cached
// links would take twice their size.
const (
	leastHeapRoom    = 32 << 20
	leastRoomPercent = 60
	// mostRoomPercent keeps Go's smallest heap, 4 MiB times this, within leastHeapRoom.
	mostRoomPercent = 800
)

// paceCollector sets the room above the live heap anew after every collection,
// for the life of the process, unless the operator has set GOGC.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		repace(struct{}{})
	}
}

func repace(struct{}) {
	// The percentage is of all three.
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	var live uint64
	for _, sample := range samples {
		live += sample.Value.Uint64()
	}
	debug.SetGCPercent(roomPercent(live))
	runtime.AddCleanup(new(*byte), repace, struct{}{}) // the next collection finds it unreachable
}

func roomPercent(live uint64) int {
	return int(min(max(100*leastHeapRoom/(live+1), leastRoomPercent), mostRoomPercent))
}
