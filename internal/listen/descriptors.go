package listen

import (
	"math"
	"sync/atomic"
	"syscall"
)

// Room is the descriptors that some listeners share. Keeping some back means
// that a flood of clients cannot leave the database, the sources or the
// diagnostics listener without one.
type Room struct {
	limit int64
	used  atomic.Int64
}

// NewRoom returns a percentage of the process's descriptor limit.
func NewRoom(percent int64) *Room { return &Room{limit: int64(descriptorLimit()) * percent / 100} }

// AtMost lowers the limit to n, and returns r. Call it before r is in use.
func (r *Room) AtMost(n int) *Room {
	r.limit = min(r.limit, int64(n))
	return r
}

func descriptorLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

func (r *Room) take() bool {
	if r.used.Add(1) > r.limit {
		r.give()
		return false
	}
	return true
}

func (r *Room) give() { r.used.Add(-1) }
