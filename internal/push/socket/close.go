package socket

import (
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/sys/unix"
)

// closeWait is how long a peer that has our close frame may take to hang up.
const closeWait = time.Second

// Reason is the content of a close frame.
type Reason struct {
	Code uint16
	Text string
}

// The reasons for which this package closes a connection. The codes from 3000
// are Centrifugo's: below 3500 its SDKs connect again.
var (
	Shutdown      = Reason{3001, "shutdown"}
	InternalError = Reason{3004, "internal server error"}
	Slow          = Reason{3008, "slow"}
	NoPong        = Reason{3012, "no pong"}
	TooMany       = Reason{3013, "too many requests"}
	Stale         = Reason{3502, "stale"}

	tooBig     = Reason{uint16(ws.StatusMessageTooBig), "message too big"}
	notUTF8    = Reason{uint16(ws.StatusInvalidFramePayloadData), "text is not UTF-8"}
	unfinished = Reason{uint16(ws.StatusPolicyViolation), "message not finished in time"}
	// vanished is counted, never sent.
	vanished = Reason{Code: uint16(ws.StatusAbnormalClosure)}
)

func (r Reason) frame() []byte {
	var body []byte
	if r.Code != uint16(ws.StatusNoStatusRcvd) {
		body = ws.NewCloseFrameBody(ws.StatusCode(r.Code), r.Text)
	}
	return ws.MustCompileFrame(ws.NewCloseFrame(body))
}

// Close sends what is queued, and then a close frame. For [Slow] it drops the queue.
func (c *Conn) Close(why Reason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeLocked(why)
}

// Open reports whether the connection still takes messages.
func (c *Conn) Open() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.phase == open
}

func (c *Conn) closeLocked(why Reason) {
	switch c.phase {
	case upgrading:
		c.destroyLocked()
	case open:
		if why == Slow {
			c.dropUnframedLocked()
		}
		c.endSessionLocked(why)
		c.finishLocked(why.frame())
	}
}

// finishLocked queues the last bytes that the peer will get.
func (c *Conn) finishLocked(last []byte) {
	c.pushLocked(&Message{payload: last, kind: verbatim})
	c.phase, c.corked = closing, false
	c.deadline, c.pingAt, c.pongBy, c.wakeAt = after(c.server.cfg.WriteTimeout), 0, 0, 0
	c.rearmLocked()
	c.scheduleFlushLocked()
}

func (c *Conn) endSessionLocked(why Reason) {
	c.server.metrics.closed(why)
	c.ended = true
	c.scheduleWorkLocked()
}

// hangUpLocked follows the last bytes. It closes only our direction, because
// closing a socket with unread input resets it, and the peer could lose them.
func (c *Conn) hangUpLocked() {
	if c.peerClosed || unix.Shutdown(int(c.fd), unix.SHUT_WR) != nil {
		c.destroyLocked()
		return
	}
	c.deadline = earliest(c.deadline, after(closeWait))
	c.rearmLocked()
}

// abortLocked resets the connection, so the kernel frees what it holds for it too.
func (c *Conn) abortLocked() {
	if c.phase != closed && c.blocked {
		_ = unix.SetsockoptLinger(int(c.fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // the close follows either way
	}
	c.destroyLocked()
}

func (c *Conn) destroyLocked() {
	if c.phase == closed {
		return
	}
	wasOpen := c.phase == open
	c.phase, c.readable, c.wake = closed, false, false
	c.setBlockedLocked(false)
	c.popLocked(len(c.messages))
	if c.tls != nil {
		c.tls.sent(len(c.tls.sealed))
	}
	c.forgetPartialLocked()
	c.server.table.remove(c)
	c.server.transport.release(c)
	c.server.listener.Release()
	if wasOpen {
		c.endSessionLocked(vanished)
	}
}
