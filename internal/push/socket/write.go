package socket

import (
	"bytes"
	"errors"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"golang.org/x/sys/unix"

	"github.com/weirproject/weir/internal/rawsocket"
)

const (
	// frameBytes bounds a frame of several messages. What is in a frame can no
	// longer be replaced or dropped.
	frameBytes = 30 << 10
	// unsentBytes is the backlog at which the kernel starts no further segment.
	unsentBytes = 16 << 10
	// segmentBytes bounds one segment, so a stalled client's share of the kernel
	// stays below unsentBytes + segmentBytes.
	segmentBytes = 32 << 10
)

// scratch is memory lent to a connection for one read or one flush.
type scratch struct {
	bytes.Buffer
	header [ws.MaxHeaderSize]byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (c *Conn) scheduleFlushLocked() {
	if !c.flushing && !c.blocked && !c.corked && c.unwrittenLocked() {
		c.flushing = true
		c.server.flushers.add(c)
	}
}

func (c *Conn) unwrittenLocked() bool {
	return len(c.messages) > 0 || c.tls != nil && len(c.tls.sealed) > 0
}

func (c *Conn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushing = false
	c.flushLocked()
}

// flushLocked writes until the queue is empty or the socket is full.
func (c *Conn) flushLocked() {
	if c.blocked || c.corked || !c.unwrittenLocked() {
		return
	}
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	err := c.writeQueueLocked(buf)
	if err == nil && c.phase == closing && c.tls != nil {
		err = c.tls.closeWrite()
	}
	switch {
	case errors.Is(err, unix.EAGAIN):
		c.setBlockedLocked(true)
		if c.writeBy == 0 {
			c.writeBy = after(c.server.cfg.WriteTimeout)
			c.rearmLocked()
		}
		c.abortIfOverLocked()
	case err != nil:
		c.destroyLocked()
	case c.phase == closing:
		c.hangUpLocked()
	default:
		c.wakeIfDrainedLocked()
	}
}

func (c *Conn) writeQueueLocked(buf *scratch) error {
	if c.tls != nil {
		if err := c.tls.flush(); err != nil {
			return err
		}
	}
	for len(c.messages) > 0 {
		frame := c.frameLocked(buf)
		var n int
		var err error
		if c.tls != nil {
			n, err = c.tls.write(frame[c.sent:])
		} else {
			n, err = c.writeSocketLocked(frame[c.sent:])
		}
		switch c.sent += int32(n); int(c.sent) {
		case 0:
			c.framed = 0 // nothing of it has left, so its messages may still change
		case len(frame):
			if born := c.messages[0].born; !born.IsZero() {
				c.server.metrics.lagged(time.Since(born))
			}
			c.popLocked(int(c.framed))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// frameLocked returns the frame at the front of the queue. A frame that was
// written in part is built again, so that a slow client holds no copy of it.
func (c *Conn) frameLocked(buf *scratch) []byte {
	if c.messages[0].kind == verbatim {
		c.framed = 1
		return c.messages[0].payload
	}
	header, separator := ws.Header{Fin: true, OpCode: ws.OpText}, "\n"
	if c.binary {
		header.OpCode, separator = ws.OpBinary, ""
	}
	candidates := c.messages
	if c.framed > 0 {
		candidates = candidates[:c.framed]
	}
	count, length := 1, len(candidates[0].payload)
	for _, m := range candidates[1:] {
		if m.kind == verbatim || length+len(m.payload) > frameBytes {
			break
		}
		count, length = count+1, length+len(separator)+len(m.payload)
	}
	c.framed, header.Length = int32(count), int64(length)

	buf.Reset()
	_ = ws.WriteHeaderBuffer(buf, header, buf.header[:]) // a bytes.Buffer takes everything
	buf.Grow(length)
	frame := append(buf.Bytes(), candidates[0].payload...)
	for _, m := range candidates[1:count] {
		frame = append(append(frame, separator...), m.payload...)
	}
	return frame
}

// writeSocketLocked writes all of p, or returns an error: EAGAIN for a full socket.
func (c *Conn) writeSocketLocked(p []byte) (written int, err error) {
	for written < len(p) {
		chunk := p[written:min(len(p), written+segmentBytes-int(c.unmarked))]
		mark := int(c.unmarked)+len(chunk) >= segmentBytes/2
		send := rawsocket.Send
		if mark {
			send = rawsocket.SendSegment
		}
		n, err := send(uintptr(c.fd), chunk)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return written, err
		}
		written += n
		if c.unmarked += int32(n); mark && n == len(chunk) {
			c.unmarked = 0
		}
		if c.writeBy != 0 {
			c.progressLocked()
		}
	}
	return written, nil
}

// progressLocked notes that a slow client has read something. Its pong may be
// late, since the ping waits behind the backlog.
func (c *Conn) progressLocked() {
	c.writeBy = 0
	if c.pongBy != 0 {
		c.pongBy = after(c.server.cfg.PongTimeout + c.server.cfg.WriteTimeout)
	}
}

func (c *Conn) setBlockedLocked(blocked bool) {
	switch {
	case blocked && !c.blocked:
		c.server.blocked.Add(1)
	case !blocked && c.blocked:
		c.server.blocked.Add(-1)
	}
	c.blocked = blocked
}
