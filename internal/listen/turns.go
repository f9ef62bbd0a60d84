package listen

import (
	"net/http"
	"sync/atomic"
	"time"
)

// turnWait is how long a new connection waits for a busy one to make room, and
// how long after that the busy ones go on making it.
const turnWait = time.Second

// turns keeps busy clients from holding every connection of a listener for good.
type turns struct {
	wantedAt atomic.Int64 // when a connection last found no room, in Unix nanoseconds
	inVain   bool         // the last wait was, so the room is held by idle ones; Accept's own
}

// TakeTurns returns a handler that ends its connection after each answer while
// others wait for room, and has new connections wait for that. Call it before Accept.
func (l *Listener) TakeTurns(next http.Handler) http.Handler {
	l.turns = new(turns)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if at := l.turns.wantedAt.Load(); at != 0 && time.Since(time.Unix(0, at)) < turnWait {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// await reports whether take succeeded in time. Without turns it tries once.
func (t *turns) await(take func() bool) bool {
	if t == nil {
		return take()
	}
	for began := time.Now(); !take(); time.Sleep(time.Millisecond) {
		t.wantedAt.Store(time.Now().UnixNano())
		if t.inVain = t.inVain || time.Since(began) > turnWait; t.inVain {
			return false
		}
	}
	t.inVain = false
	return true
}
