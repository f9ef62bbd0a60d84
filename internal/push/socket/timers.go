package socket

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// tick is a time, in steps of tickLength since the process began. Zero is never.
type tick uint32

const (
	tickLength     = 100 * time.Millisecond
	ticksPerSecond = tick(time.Second / tickLength)
)

var began = time.Now()

func now() tick { return tick(time.Since(began)/tickLength) + 1 }

// after rounds up, so nothing is ever early.
func after(d time.Duration) tick {
	return tick(min(int64(now())+max(0, int64(d/tickLength))+2, math.MaxUint32))
}

func (t tick) passed(at tick) bool { return t != 0 && t <= at }

func earliest(a, b tick) tick {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// firstPing spreads the heartbeats of clients that connected together.
func firstPing(interval time.Duration) tick { return after(interval/2 + rand.N(interval/2+1)) }

// startTimers runs the one timer that all connections share.
func (s *Server) startTimers() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(tickLength)
		defer ticker.Stop()
		for ticks := tick(1); ; ticks++ {
			select {
			case <-ticker.C:
				if ticks%lagWindow == 0 {
					s.metrics.nextLagWindow()
				}
				s.table.eachDue(now(), (*Conn).attend)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() { cancel(); running.Wait() }
}

// rearmLocked must follow whatever brings a time forward.
func (c *Conn) rearmLocked() {
	if c.phase == closed {
		return // the slot may be another connection's by now
	}
	due := earliest(earliest(c.deadline, c.pingAt), earliest(earliest(c.pongBy, c.writeBy), c.wakeAt))
	if c.in != nil {
		due = earliest(due, c.in.finishBy)
	}
	c.due.Store(uint32(due))
}

func (c *Conn) attend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := now()
	if c.writeBy.passed(at) {
		// The kernel says "writable" only once half the backlog is gone; any room counts here.
		c.setBlockedLocked(false)
		c.flushLocked()
	}
	switch {
	case c.phase == closed:
	case c.writeBy.passed(at):
		c.server.metrics.timedOut(c.client)
		c.abortLocked()
	case c.phase == closing && c.deadline.passed(at):
		c.abortLocked()
	case c.overdueLocked(at) != nil:
		c.judgeLocked(at)
	}
	if c.pingAt.passed(at) && c.phase == open {
		c.pingAt = at + max(1, tick(c.server.cfg.PingInterval/tickLength))
		c.pongBy = earliest(c.pongBy, after(c.server.cfg.PongTimeout))
		c.sendLocked(c.heartbeat())
	}
	if c.wakeAt.passed(at) && c.phase == open {
		c.wakeAt, c.wake = 0, true
		c.scheduleWorkLocked()
	}
	c.rearmLocked()
}

// overdueLocked returns what the client is late with, if anything. The write
// timeout alone judges a client whose ping may be stuck behind a full socket.
func (c *Conn) overdueLocked(at tick) *Reason {
	switch {
	case c.deadline.passed(at):
		return &Stale
	case c.pongBy.passed(at) && c.writeBy == 0:
		return &NoPong
	case c.in != nil && c.in.finishBy.passed(at):
		return &unfinished
	}
	return nil
}

// judgeLocked reads first: when the server is the slow one, the client's answer
// is waiting in the socket or for a worker.
func (c *Conn) judgeLocked(at tick) {
	if c.working {
		return
	}
	c.readable = true
	c.readLocked()
	if why := c.overdueLocked(at); why != nil && (!c.in.waiting() || c.deadline.passed(at-min(at, ticksPerSecond))) {
		c.closeLocked(*why)
	}
	c.scheduleWorkLocked()
}
