package h1

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"net/http"
	"syscall"
	"time"
)

const (
	readBufferSize = 16 << 10 // a usual answer in one system call
	maxHeaderBytes = 1 << 20
)

var (
	errHeaderTooLarge = errors.New("the answer's header is larger than 1 MiB")
	errUpgrade        = errors.New("the server switched protocols unasked")
)

type conn struct {
	net.Conn
	socket syscall.RawConn
	in     *bufio.Reader
	out    *bufio.Writer
	abort  func()      // ends any read or write, for good
	quiet  func() bool // whether the server has neither closed nor sent since the last answer

	used      bool // it has carried a whole exchange
	idleSince time.Time
	room      int64 // bytes that may still be read
}

func (p *pool) connect() (*conn, error) {
	var socket net.Conn // under whatever watch wraps it in
	wrapped, err := p.watch(func(ctx context.Context, network, address string) (_ net.Conn, err error) {
		socket, err = p.dial(ctx, network, address)
		return socket, err
	})(context.Background(), "tcp", p.address)
	if err != nil {
		return nil, err
	}
	raw, err := socket.(syscall.Conn).SyscallConn()
	if err != nil {
		return nil, errors.Join(err, wrapped.Close())
	}
	c := &conn{Conn: wrapped, socket: raw, out: bufio.NewWriter(wrapped), quiet: quietCheck(raw)}
	c.in = bufio.NewReaderSize(c, readBufferSize)
	c.abort = func() { c.Close() }
	return c, nil
}

func (c *conn) Read(p []byte) (int, error) {
	if c.room <= 0 {
		return 0, errHeaderTooLarge
	}
	n, err := c.Conn.Read(p)
	c.room -= int64(n)
	return n, err
}

// exchange sends request and reads the header of its final answer.
func (c *conn) exchange(request *http.Request) (*http.Response, error) {
	c.room = maxHeaderBytes
	if err := request.Write(c.out); err != nil {
		return nil, err
	}
	if err := c.flush(); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(c.in, request)
		switch {
		case err != nil:
			return nil, err
		case response.StatusCode == http.StatusSwitchingProtocols:
			return nil, errUpgrade
		case response.StatusCode >= http.StatusOK:
			c.room = math.MaxInt64
			return response, nil
		}
	}
}

// flush sends the request and waits until there is something to read. Reading
// at once would cost a system call that finds nothing.
func (c *conn) flush() (err error) {
	if !c.used || c.out.Buffered() == 0 { // its first bytes may have come already
		return c.out.Flush()
	}
	sent := false
	waitErr := c.socket.Read(func(uintptr) bool {
		if sent {
			return true
		}
		sent, err = true, c.out.Flush()
		return err != nil
	})
	return cmp.Or(err, waitErr)
}

// silent reports whether a failed exchange got not one byte.
func (c *conn) silent() bool { return c.room == maxHeaderBytes }
