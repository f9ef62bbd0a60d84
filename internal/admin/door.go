package admin

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
)

const (
	// smallBody is not counted against body_memory: the gate bounds their sum.
	smallBody = 32 << 10
	// bodyWait lets a few large calls take turns instead of failing.
	bodyWait = time.Second
	// An operation with no higher limit than this may be a stream, so its body
	// is not read ahead to learn its size.
	streamLimit = 128 << 10
)

// door bounds the calls in progress to one scope's operations, and the bytes of
// their bodies. Each scope has its own, so a flood of publishes holds up neither
// deliveries nor the operator who would stop it.
type door struct {
	gate     *guard.Gate
	bodies   *semaphore.Weighted
	capacity int64
}

func newDoor(cfg Config, scope Scope) *door {
	gate, _ := guard.NewGate(guard.GateConfig{Name: "admin." + string(scope), MaxInFlight: cfg.MaxInFlight}) // Check has seen the number
	return &door{gate: gate, bodies: semaphore.NewWeighted(int64(cfg.BodyMemory)), capacity: int64(cfg.BodyMemory)}
}

// pass is a call's place behind a door.
type pass struct {
	door  *door
	slot  *guard.Slot
	bytes int64
}

// enter finds room for a call that reads at most maxBody bytes into memory.
func (d *door) enter(r *http.Request, maxBody int64) (pass, error) {
	slot, err := d.gate.Enter(r.Context())
	if err != nil {
		return pass{}, err
	}
	size := bodySize(r, maxBody)
	if size <= smallBody {
		return pass{slot: slot}, nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), bodyWait)
	defer cancel()
	size = min(size, d.capacity) // a larger one goes alone
	if d.bodies.Acquire(ctx, size) != nil {
		slot.Release()
		return pass{}, guardhttp.NewProblem(guard.Overloaded, "other large requests fill admin.body_memory")
	}
	return pass{d, slot, size}, nil
}

func (p pass) release() {
	if p.bytes > 0 {
		p.door.bodies.Release(p.bytes)
	}
	p.slot.Release()
}

// bodySize returns the most that r's body can come to. Many clients send even
// the smallest one in chunks, with no length.
func bodySize(r *http.Request, maxBody int64) int64 {
	if r.ContentLength >= 0 {
		return min(r.ContentLength, maxBody)
	}
	if maxBody <= streamLimit {
		return maxBody
	}
	ahead := bufio.NewReaderSize(r.Body, smallBody)
	r.Body = struct {
		io.Reader
		io.Closer
	}{ahead, r.Body}
	if start, err := ahead.Peek(smallBody); err != nil { // the handler's read meets it again
		return int64(len(start))
	}
	return maxBody
}
