package redirect

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/rawsocket"
)

// linger is how long a busy connection may be quiet before it is parked.
const linger = 400 * time.Millisecond

// prompt is how soon after a request's arrival its answer may go out with no
// look at the socket. It is about the time that waking another thread takes.
const prompt = 20 * time.Microsecond

// maxDiscarded is how much more a refused client may send and still be heard out.
const maxDiscarded = 4 << 20

type readAhead [4 << 10]byte

var readAheads = sync.Pool{New: func() any { return new(readAhead) }}

// conn is a client's connection as fasthttp sees it. It owns the timeouts, and
// spares a request the two reads and the three timer changes that fasthttp
// would add. When the client goes quiet it reads as ended, so that fasthttp
// lets go of it and it can be parked.
type conn struct {
	net.Conn
	timeouts    *listen.Timeouts
	raw         syscall.RawConn       // nil under TLS
	receiveFunc func(fd uintptr) bool // made once, since it is an allocation
	peer        netip.Addr

	buffer *readAhead // held only while it has bytes unread or unsent
	unread []byte
	unsent []byte
	first  [1]byte // stands in for buffer under TLS

	phase     phase
	lingers   bool      // false for the first request: most visitors make only one
	pipelines bool      // the client has sent a request before it had the last answer
	refused   bool      // a request was malformed, and the rest of it may be on its way
	readAt    time.Time // when receive last looked at the socket
	armedAt   time.Time // when the deadlines were set for lingering; zero if they are not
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
		c.receiveFunc = c.receive
	}
	if peer, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		c.peer = peer.AddrPort().Addr()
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
		if len(c.unsent) > 0 { // the socket was full, or the deadline had passed
			if err = c.flush(); err == nil {
				err = c.raw.Read(c.receiveFunc)
			}
		}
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

// receive reports false to wait for the socket. At the end it leaves unread empty.
//
// It sends the last answer from here because the wait has begun by now, so the
// next request cannot be missed and there is no need to try a read first. That
// leaves a pipelined one that came before the wait: beginning to wait forgets
// the poller's news, so the read is spared only where there was no time for any.
func (c *conn) receive(fd uintptr) bool {
	if len(c.unsent) > 0 {
		n, _ := rawsocket.Send(fd, c.unsent) // flush meets the error again
		if c.unsent = c.unsent[max(n, 0):]; len(c.unsent) > 0 {
			return true
		}
		if c.release(); !c.pipelines && time.Since(c.readAt) < prompt {
			return false
		}
	}
	buffer := readAheads.Get().(*readAhead)
	c.readAt = time.Now()
	n, err := rawsocket.Receive(fd, buffer[:])
	if err != nil || n == 0 {
		readAheads.Put(buffer)
		return err != syscall.EAGAIN //nolint:errorlint // a bare errno, on the hot path
	}
	c.buffer, c.unread = buffer, buffer[:n]
	c.pipelines = c.pipelines || n == len(buffer) // more may be waiting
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
		c.release()
	}
	return n, nil
}

func (c *conn) readRest(p []byte) (int, error) {
	if err := c.flush(); err != nil {
		return 0, err
	}
	c.pipelines = true // or has long requests: either way, bytes may be waiting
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
	c.pipelines = c.pipelines || c.phase == answered // a second answer with no read between
	if c.phase = answered; c.armedAt.IsZero() || time.Since(c.armedAt) > slack {
		c.armedAt = time.Now()
		_ = c.SetReadDeadline(c.armedAt.Add(linger))
		_ = c.SetWriteDeadline(c.armedAt.Add(c.timeouts.Write + slack))
	}
	if c.raw != nil && c.lingers && c.buffer == nil && len(p) <= len(readAhead{}) {
		c.buffer = readAheads.Get().(*readAhead)
		c.unsent = c.buffer[:copy(c.buffer[:], p)] // receive sends it
		return len(p), nil
	}
	if err := c.flush(); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// flush sends what Write has held back.
func (c *conn) flush() (err error) {
	if len(c.unsent) > 0 {
		_, err = c.Conn.Write(c.unsent)
		c.release()
	}
	return err
}

func (c *conn) release() {
	readAheads.Put(c.buffer)
	c.buffer, c.unread, c.unsent = nil, nil, nil
}

// hearOut lets a refused client finish sending. Closing a socket with bytes
// unread resets it, which would keep the refusal from the client.
func (c *conn) hearOut() {
	if socket, ok := c.Conn.(interface{ CloseWrite() error }); ok && socket.CloseWrite() == nil {
		c.waitUpTo(c.timeouts.Header)
		_, _ = io.CopyN(io.Discard, c.Conn, maxDiscarded) // it is closed either way
	}
}

// Close is fasthttp letting go. The server closes the socket, or parks it.
func (c *conn) Close() error { return c.flush() }
