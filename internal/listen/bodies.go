package listen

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
	// smallBody is not counted in a BodyRoom: a gate bounds their sum.
	smallBody = 32 << 10
	// bodyWait lets a few large calls take turns instead of failing.
	bodyWait = time.Second
	// An operation with no higher limit than this may be a stream, so its body
	// is not read ahead to learn its size.
	streamLimit = 128 << 10
)

// BodyRoom bounds the bytes of the request bodies that are in memory together.
type BodyRoom struct {
	setting  string
	bytes    *semaphore.Weighted
	capacity int64
}

// NewBodyRoom returns a room whose refusals name its setting.
func NewBodyRoom(setting string, capacity int64) *BodyRoom {
	return &BodyRoom{setting, semaphore.NewWeighted(capacity), capacity}
}

// Take finds room for a request of which at most maxBody bytes are read into
// memory, and returns what to give back.
func (b *BodyRoom) Take(ctx context.Context, r *http.Request, maxBody int64) (taken int64, err error) {
	size := bodySize(r, maxBody)
	if size <= smallBody {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, bodyWait)
	defer cancel()
	size = min(size, b.capacity) // a larger one goes alone
	if b.bytes.Acquire(ctx, size) != nil {
		return 0, guardhttp.NewProblem(guard.Overloaded, "other large requests fill "+b.setting)
	}
	return size, nil
}

// Give returns what Take took.
func (b *BodyRoom) Give(taken int64) {
	if taken > 0 {
		b.bytes.Release(taken)
	}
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
