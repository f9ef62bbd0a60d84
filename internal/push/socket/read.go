package socket

import (
	"bytes"
	"errors"
	"io"

	"github.com/gobwas/ws"
	"golang.org/x/sys/unix"

	"github.com/weirproject/weir/internal/rawsocket"
)

const (
	readBytes    = 16 << 10
	readsPerTurn = 4
	// maxUnparsed bounds the half-arrived input of all connections together.
	maxUnparsed = 64 << 20
	// maxFramesPerSecond stops floods of frames that the session never sees.
	maxFramesPerSecond = 10_000
)

// input is what a connection has read and not yet handed to its session.
type input struct {
	frameReader
	messages [][]byte
	charged  int  // what it adds to Server.unparsed
	finishBy tick // when the message that has begun must be whole
}

func (in *input) waiting() bool { return in != nil && len(in.messages) > 0 }

func (c *Conn) inputLocked() *input {
	if c.in == nil {
		c.in = new(input)
	}
	return c.in
}

// readLocked takes a bounded turn at the socket. If that leaves input behind,
// c.readable stays set.
func (c *Conn) readLocked() {
	if !c.readable || c.phase == closed {
		c.readable = false
		return
	}
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	buf.Reset()
	buf.Grow(readBytes)
	data := buf.AvailableBuffer()[:readBytes]
	for i := 0; i < readsPerTurn && c.readable; i++ {
		var n int
		var err error
		if c.tls != nil {
			n, err = c.tls.conn.Read(data)
			c.scheduleFlushLocked() // TLS answers some records by itself
		} else {
			n, err = c.readSocketLocked(data)
		}
		if n > 0 {
			c.consumeLocked(data[:n])
		}
		if errors.Is(err, unix.EAGAIN) {
			c.readable = false
		} else if err != nil {
			c.endOfInputLocked()
		}
	}
}

func (c *Conn) readSocketLocked(p []byte) (int, error) {
	for {
		n, err := rawsocket.Receive(uintptr(c.fd), p)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

// endOfInputLocked still sends the last bytes to a peer that closed only its direction.
func (c *Conn) endOfInputLocked() {
	if c.phase == closing {
		c.peerClosed = true
		c.flushLocked()
	}
	c.destroyLocked()
}

func (c *Conn) consumeLocked(data []byte) {
	c.pongBy = 0
	if c.phase == upgrading {
		data = c.upgradeLocked(data)
	}
	if c.phase == open && len(data) > 0 {
		if why := c.inputLocked().feed(data, c.server.cfg.MaxMessage, c.frameArrivedLocked); why != nil {
			c.closeLocked(*why)
		}
	}
	c.settleInputLocked()
}

// frameArrivedLocked takes a control frame, a whole message, or with
// ws.OpContinuation word of a fragment. It reports whether to read on.
func (c *Conn) frameArrivedLocked(op ws.OpCode, payload []byte) bool {
	if second := uint16(now() / ticksPerSecond); second != c.frameSecond {
		c.frameSecond, c.frames = second, 0
	}
	if c.frames++; c.frames > maxFramesPerSecond {
		c.closeLocked(TooMany)
		return false
	}
	switch op {
	case ws.OpPing:
		c.sendLocked(&Message{payload: ws.MustCompileFrame(ws.NewPongFrame(payload)), kind: verbatim})
	case ws.OpClose:
		c.peerClosed = true
		c.dropUnframedLocked()
		c.closeLocked(answerToClose(payload))
	case ws.OpText, ws.OpBinary:
		c.in.finishBy = 0
		if !bytes.Equal(payload, c.heartbeat().payload) {
			c.in.messages = append(c.in.messages, bytes.Clone(payload))
		}
	}
	return c.phase == open
}

// settleInputLocked accounts for half-arrived input, and lets go of c.in when there is none.
func (c *Conn) settleInputLocked() {
	in := c.in
	if in == nil {
		return
	}
	if c.phase >= closing || in.idle() {
		c.forgetPartialLocked()
		return
	}
	size := cap(in.partial) + cap(in.fragments)
	total := c.server.unparsed.Add(int64(size - in.charged))
	in.charged = size
	if total > maxUnparsed && size > readBytes/4 {
		c.closeLocked(TooMany)
		c.forgetPartialLocked()
	} else if in.finishBy == 0 && c.phase == open {
		in.finishBy = after(c.server.listener.Config.Timeouts.Read)
		c.rearmLocked()
	}
}

func (c *Conn) forgetPartialLocked() {
	if c.in == nil {
		return
	}
	c.server.unparsed.Add(int64(-c.in.charged))
	if *c.in = (input{messages: c.in.messages}); !c.in.waiting() {
		c.in = nil
	}
}

func (c *Conn) takeMessagesLocked() [][]byte {
	if !c.in.waiting() {
		return nil
	}
	messages := c.in.messages
	c.in.messages = nil
	c.settleInputLocked()
	return messages
}
