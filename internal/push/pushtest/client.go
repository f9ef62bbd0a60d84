// Package pushtest is a bare client of the push protocol, for the tests and
// benchmarks that an SDK cannot serve: it reads only when asked to, never
// reconnects, and costs little enough to run by the thousand.
package pushtest

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/centrifugal/protocol"
	"github.com/gobwas/ws"

	"github.com/weirproject/weir/internal/push/wire"
)

// Options says how to connect. The zero value is plain JSON.
type Options struct {
	Format wire.Format
	TLS    *tls.Config
	Header http.Header
	// ReceiveBuffer shrinks the kernel's buffer, so that a client that stops
	// reading is soon felt by the server.
	ReceiveBuffer int
	// Patience bounds the dial and each read, unless it is zero.
	Patience time.Duration
}

// Client is one connection. It is for one goroutine at a time.
type Client struct {
	net.Conn
	options Options
	reader  *bufio.Reader
	frame   []byte
	unread  []*protocol.Reply
	lastID  uint32
}

// Closed is the error for the server's close frame.
type Closed struct {
	Code   int
	Reason string
}

func (c Closed) Error() string { return fmt.Sprintf("closed with %d %s", c.Code, c.Reason) }

// Refused is the error for a reply that holds one.
type Refused struct {
	Code    uint32
	Message string
}

func (r Refused) Error() string { return fmt.Sprintf("error %d %s", r.Code, r.Message) }

// Dial opens a WebSocket to a host and port.
func Dial(addr string, o Options) (*Client, error) {
	tcp := net.Dialer{KeepAlive: -1}
	if o.ReceiveBuffer > 0 {
		tcp.Control = func(_, _ string, raw syscall.RawConn) (err error) {
			closed := raw.Control(func(fd uintptr) {
				err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, o.ReceiveBuffer)
			})
			return errors.Join(closed, err)
		}
	}
	dialer := ws.Dialer{NetDial: tcp.DialContext, Timeout: o.Patience, TLSConfig: o.TLS, Header: ws.HandshakeHeaderHTTP(o.Header)}
	if o.Format == wire.Protobuf {
		dialer.Protocols = []string{wire.ProtobufProtocol}
	}
	scheme := "ws://"
	if o.TLS != nil {
		scheme = "wss://"
	}
	conn, early, _, err := dialer.Dial(context.Background(), scheme+addr+wire.Path)
	if err != nil {
		return nil, err
	}
	if early == nil {
		early = bufio.NewReaderSize(conn, 1024)
	}
	return &Client{Conn: conn, options: o, reader: early}, nil
}

// WriteFrame masks and sends a frame.
func (c *Client) WriteFrame(frame ws.Frame) error {
	_, err := c.Write(ws.MustCompileFrame(ws.MaskFrame(frame)))
	return err
}

// ReadFrame returns the next frame of any kind. Its payload lasts until the next read.
func (c *Client) ReadFrame() (ws.Frame, error) {
	if c.options.Patience > 0 {
		if err := c.SetReadDeadline(time.Now().Add(c.options.Patience)); err != nil {
			return ws.Frame{}, err
		}
	}
	header, err := ws.ReadHeader(c.reader)
	if err != nil {
		return ws.Frame{}, err
	}
	c.frame = slices.Grow(c.frame[:0], int(header.Length))[:header.Length]
	if _, err = io.ReadFull(c.reader, c.frame); err == nil && header.OpCode == ws.OpClose {
		code, reason := ws.ParseCloseFrameData(c.frame)
		err = Closed{int(code), reason}
	}
	return ws.Frame{Header: header, Payload: c.frame}, err
}

// Send sends commands in one frame, as they are.
func (c *Client) Send(commands ...*protocol.Command) error {
	frame := ws.NewTextFrame(nil)
	for i, command := range commands {
		if c.options.Format == wire.Protobuf {
			encoded, err := protocol.NewProtobufCommandEncoder().Encode(command)
			if err != nil {
				return err
			}
			frame = ws.NewBinaryFrame(append(frame.Payload, encoded...))
			continue
		}
		if i > 0 {
			frame.Payload = append(frame.Payload, '\n')
		}
		frame = ws.NewTextFrame(command.AppendJSON(frame.Payload))
	}
	return c.WriteFrame(frame)
}

// Next returns the next reply or push. It answers pings.
func (c *Client) Next() (*protocol.Reply, error) {
	for len(c.unread) == 0 {
		if err := c.receive(); err != nil {
			return nil, err
		}
	}
	reply := c.unread[0]
	c.unread[0], c.unread = nil, c.unread[1:]
	return reply, nil
}

func (c *Client) receive() error {
	frame, err := c.ReadFrame()
	if err != nil {
		return err
	}
	var decoder protocol.ReplyDecoder = protocol.NewJSONReplyDecoder(slices.Clone(frame.Payload))
	if c.options.Format == wire.Protobuf {
		decoder = protocol.NewProtobufReplyDecoder(frame.Payload)
	}
	for {
		reply, err := decoder.Decode()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case reply.Id == 0 && reply.Push == nil:
			_ = c.Send(new(protocol.Command)) // if the server has gone, the next read says how
		default:
			c.unread = append(c.unread, reply)
		}
	}
}

// Call sends a command and returns its reply. Pushes that come first wait for Next.
func (c *Client) Call(command *protocol.Command) (*protocol.Reply, error) {
	c.lastID++
	command.Id = c.lastID
	if err := c.Send(command); err != nil {
		return nil, err
	}
	for {
		if i := slices.IndexFunc(c.unread, func(r *protocol.Reply) bool { return r.Id == command.Id }); i >= 0 {
			reply := c.unread[i]
			if c.unread = slices.Delete(c.unread, i, i+1); reply.Error != nil {
				return reply, Refused{reply.Error.Code, reply.Error.Message}
			}
			return reply, nil
		}
		if err := c.receive(); err != nil {
			return nil, err
		}
	}
}

// Connect sends the connect command.
func (c *Client) Connect(token string) (*protocol.ConnectResult, error) {
	reply, err := c.Call(&protocol.Command{Connect: &protocol.ConnectRequest{Token: token}})
	return reply.GetConnect(), err
}

// Subscribe sends a subscribe command.
func (c *Client) Subscribe(request *protocol.SubscribeRequest) (*protocol.SubscribeResult, error) {
	reply, err := c.Call(&protocol.Command{Subscribe: request})
	return reply.GetSubscribe(), err
}

// Unread returns how many replies have been read from the socket and wait for Next.
func (c *Client) Unread() int { return len(c.unread) }
