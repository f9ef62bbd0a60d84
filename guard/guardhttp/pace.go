package guardhttp

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// refusalsPerCore, in a second, take about a tenth of that core.
	refusalsPerCore = 5000
	// unpacedRefusals at once are a burst, not a flood.
	unpacedRefusals = 32
)

// refusing counts for the whole process, whose cores all its servers share.
var refusing atomic.Int64

// PaceRefusal is for a server to call before it refuses a request for lack of
// room. Refusing costs CPU too, so clients that ask again at once would leave
// none for the requests that were admitted. Up to 5,000 refusals a second for
// each core it only yields. Past that it holds the caller until its turn, but
// for a second at most and never past the end of ctx.
func PaceRefusal(ctx context.Context) {
	ahead := refusing.Add(1) - unpacedRefusals
	defer refusing.Add(-1)
	var turn time.Duration
	if ahead > 0 {
		turn = time.Duration(ahead) * time.Second / time.Duration(refusalsPerCore*runtime.GOMAXPROCS(0))
	}
	if turn == 0 || turn > time.Second { // holding more would cost memory
		// A goroutine that never blocks stays ahead of those that the network has woken.
		runtime.Gosched()
		return
	}
	timer := time.NewTimer(turn)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
