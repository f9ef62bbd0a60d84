package listen

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
)

// serverBuffer is the size of net/http's write buffer. An answer that overflows
// it goes out in two writes, and a write is the dearest step of a request.
const serverBuffer = 4 << 10

var heldBuffers = sync.Pool{New: func() any { return new([serverBuffer]byte) }}

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	if plain, ok := c.(*conn); ok {
		return context.WithValue(ctx, connKey{}, plain)
	}
	return ctx
}

// WriteWhole sends an answer's header and all of its body, in one system call
// where the connection is plain HTTP/1.1. Content-Length must be set.
func WriteWhole(w http.ResponseWriter, r *http.Request, body []byte) error {
	if len(body) == 0 {
		return nil
	}
	var c *conn
	if len(body) > serverBuffer/2 {
		c, _ = r.Context().Value(connKey{}).(*conn)
	}
	if c == nil {
		_, err := w.Write(body)
		return err
	}
	buffer := heldBuffers.Get().(*[serverBuffer]byte)
	defer heldBuffers.Put(buffer)
	c.held = buffer[:0]
	_, err := w.Write(body)
	err = cmp.Or(err, http.NewResponseController(w).Flush())
	held := c.held
	if c.held = nil; len(held) > 0 && err == nil {
		_, err = c.TCPConn.Write(held)
	}
	return err
}

// Write holds back the first piece of a [WriteWhole], to send it with the second.
func (c *conn) Write(p []byte) (int, error) {
	switch {
	case c.held == nil:
		return c.TCPConn.Write(p)
	case len(c.held)+len(p) <= cap(c.held):
		c.held = append(c.held, p...)
		return len(p), nil
	}
	held := c.held
	c.held = nil
	n, err := (&net.Buffers{held, p}).WriteTo(c.TCPConn)
	return max(0, int(n)-len(held)), err
}
