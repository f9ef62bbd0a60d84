package app

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	memoryCheckEvery = 3 * time.Second
	// quietBytes is the most that a quiet process allocates between two checks.
	quietBytes = 2 << 20
	// worthReturning, or a quarter of the heap, is the growth that pays for a collection.
	worthReturning = 4 << 20
)

// returnMemory gives the system back what a burst left behind, once the process
// is quiet. Left to itself the runtime would take minutes, since idle
// connections allocate too little to start a collection.
func returnMemory(ctx context.Context) {
	ticker := time.NewTicker(memoryCheckEvery)
	defer ticker.Stop()
	allocatedBefore, settled := heapUse()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		allocated, resident := heapUse()
		if allocated-allocatedBefore < quietBytes && resident > settled+max(worthReturning, settled/4) {
			runtime.GC() // pools let go only at the second collection
			debug.FreeOSMemory()
			_, resident = heapUse()
			settled = resident
		}
		allocatedBefore, settled = allocated, min(settled, resident)
	}
}

func heapUse() (allocated, resident uint64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64() - samples[2].Value.Uint64()
}
