package guardsql

import (
	"context"
	"database/sql/driver"
	"sync"
	"time"
)

// A watcher acts on a deadline while the program or the driver does not.
type watcher struct {
	unregister func() bool

	mu  sync.Mutex
	raw driver.Conn // nil once stopped, which takes the handle's mutex too
}

// watch makes sure that the end of sc interrupts a running statement, and rolls
// back a transaction that the program has left open. The watcher must be stopped
// before the link is released.
func (s *session) watch(sc scope) *watcher {
	w := &watcher{raw: s.link.raw}
	w.unregister = context.AfterFunc(sc.ctx, func() {
		h := s.handle
		if interrupt := h.pool.settings.interrupt; interrupt == nil {
			h.mu.Lock()
		} else {
			// An interrupt is lost if it comes just before its statement starts.
			for !h.mu.TryLock() {
				if !w.interrupt(interrupt) {
					return
				}
				time.Sleep(time.Millisecond)
			}
		}
		defer h.mu.Unlock()
		if w.raw != nil && s.openRows == 0 {
			_ = s.expire(sc) // the program's next call gets it
		}
	})
	return w
}

func (w *watcher) interrupt(interrupt func(driver.Conn)) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.raw != nil {
		interrupt(w.raw)
	}
	return w.raw != nil
}

// stop does nothing on nil.
func (w *watcher) stop() {
	if w != nil {
		w.unregister()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.raw = nil
	}
}
