package redirect

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/weirproject/weir/internal/listen"
)

// linger is how long a busy connection may be quiet before it is parked.
const linger = 400 * time.Millisecond

type readAhead [4 << 10]byte

var readAheads = sync.Pool{New: func() any { return new(readAhead) }}

// conn is a client's connection as fasthttp sees it. It owns the timeouts, and
// spares a request the system call and the three timer changes that fasthttp
// would add. When the client goes quiet it reads as ended, so that fasthttp
// lets go of it and it can be parked.
type conn struct {
	net.Conn
	timeouts *listen.Timeouts
	raw      syscall.RawConn // nil under TLS
	// The callbacks for raw, made once since each would be an allocation.
	receiveFunc, sendFunc func(fd uintptr) bool

	buffer *readAhead // held only while unread is not empty
	unread []byte
	unsent []byte
	first  [1]byte // stands in for buffer under TLS

	phase   phase
	lingers bool      // false for the first request: most visitors make only one
	armedAt time.Time // when the deadlines were set for lingering; zero if they are not
}

type phase uint8

const (
	answered phase = iota
	begun          // a request's first bytes are in
	slow           // and the rest is under the header timeout
	quiet          // to be parked
)

func newConn(socket net.Conn, timeouts *listen.Timeouts) *conn {
	c := &conn{Conn: socket, timeouts: timeouts}
	if plain, ok := socket.(syscall.Conn); ok {
		c.raw, _ = plain.SyscallConn() // without it, Read and Write serve
		c.receiveFunc, c.sendFunc = c.receive, c.send
	}
	return c
}

// await waits for the start of a request, holding no buffer meanwhile.
func (c *conn) await() (err error) {
	if c.raw == nil {
		var n int
		n, err = c.Conn.Read(c.first[:])
		c.unread = c.first[:n]
	} else {
		err = c.raw.Read(c.receiveFunc)
	}
	if len(c.unread) > 0 {
		c.phase = begun
		return nil
	}
	if err == nil {
		err = io.EOF
	}
	return err
}

// receive reports false if nothing has arrived. At the end it leaves unread empty.
func (c *conn) receive(fd uintptr) bool {
	buffer := readAheads.Get().(*readAhead)
	n, err := receiveNow(fd, buffer[:])
	if err != nil || n == 0 {
		readAheads.Put(buffer)
		return err != syscall.EAGAIN //nolint:errorlint // a bare errno, on the hot path
	}
	c.buffer, c.unread = buffer, buffer[:n]
	return true
}

func (c *conn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		// fasthttp waits for a new request by reading one byte.
		if c.phase != answered || len(p) > 1 {
			return c.readRest(p)
		}
		if !c.lingers {
			c.phase = quiet
			return 0, io.EOF
		}
		if err := c.await(); err != nil {
			if errors.Is(err, os.ErrDeadlineExceeded) {
				c.phase = quiet
			}
			return 0, err
		}
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 && c.buffer != nil {
		readAheads.Put(c.buffer)
		c.buffer, c.unread = nil, nil
	}
	return n, nil
}

func (c *conn) readRest(p []byte) (int, error) {
	if c.phase != slow {
		c.phase = slow
		c.waitUpTo(c.timeouts.Header)
	}
	return c.Conn.Read(p)
}

// waitUpTo sets the read deadline. That fails only on a closed connection,
// which the next read reports.
func (c *conn) waitUpTo(d time.Duration) {
	c.armedAt = time.Time{}
	_ = c.SetReadDeadline(time.Now().Add(d))
}

func (c *conn) Write(p []byte) (int, error) {
	const slack = linger / 4
	if c.phase = answered; c.armedAt.IsZero() || time.Since(c.armedAt) > slack {
		c.armedAt = time.Now()
		_ = c.SetReadDeadline(c.armedAt.Add(linger))
		_ = c.SetWriteDeadline(c.armedAt.Add(c.timeouts.Write + slack))
	}
	rest := p
	if c.raw != nil {
		c.unsent = p
		_ = c.raw.Write(c.sendFunc) // whatever stopped it stops the write below
		if rest, c.unsent = c.unsent, nil; len(rest) == 0 {
			return len(p), nil
		}
	}
	n, err := c.Conn.Write(rest)
	return len(p) - len(rest) + n, err
}

// send makes one attempt, which is nearly always enough.
func (c *conn) send(fd uintptr) bool {
	if n, err := sendNow(fd, c.unsent); err == nil {
		c.unsent = c.unsent[n:]
	}
	return true
}

// Close is fasthttp letting go. The server closes the socket, or parks it.
func (*conn) Close() error { return nil }
