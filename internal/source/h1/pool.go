// Package h1 is a client for plain HTTP/1.1 that writes and reads on the
// caller's goroutine. net/http's transport hands each request through two more,
// which costs as much as all the rest of a small call. The wire format is still
// net/http's own.
package h1

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"
)

// DialFunc opens a connection, within a time limit of its own.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// pool keeps the idle connections to one address. Its callers are bounded by
// their guard, so it needs no queue.
type pool struct {
	address  string
	idleTime time.Duration
	dial     DialFunc
	watch    func(DialFunc) DialFunc
	dialing  chan struct{} // as wide as the pool

	mu     sync.Mutex
	idle   []*conn // the longest idle first
	expiry *time.Timer
	closed bool
}

func (p *pool) take(ctx context.Context) (*conn, error) {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return p.open(ctx)
		}
		c := p.idle[last]
		p.idle[last], p.idle = nil, p.idle[:last]
		p.mu.Unlock()
		if c.quiet() {
			return c, nil
		}
		c.Close()
	}
}

// open dials on after its caller has given up, so that a timeout shorter than
// one DNS lookup does not keep the pool empty for ever.
func (p *pool) open(ctx context.Context) (*conn, error) {
	select {
	case p.dialing <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	type dialed struct {
		conn *conn
		err  error
	}
	result := make(chan dialed)
	go func() {
		defer func() { <-p.dialing }()
		c, err := p.connect()
		select {
		case result <- dialed{c, err}:
		case <-ctx.Done():
			if err == nil {
				p.keep(c)
			}
		}
	}()
	select {
	case d := <-result:
		return d.conn, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pool) keep(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	kept := !p.closed && len(p.idle) < cap(p.dialing)
	if kept {
		p.idle = append(p.idle, c)
		if p.expiry == nil {
			p.expiry = time.AfterFunc(min(p.idleTime, sweepInterval), p.sweep)
		}
	}
	p.mu.Unlock()
	if !kept {
		c.Close()
	}
}

// sweepInterval is how long a connection that the server closed may linger.
const sweepInterval = 5 * time.Second

func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		spent := time.Since(c.idleSince) >= p.idleTime || !c.quiet()
		if spent {
			c.Close()
		}
		return spent
	})
	if p.expiry = nil; len(p.idle) > 0 {
		p.expiry = time.AfterFunc(min(p.idleTime, sweepInterval), p.sweep)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.Close()
	}
	if p.idle, p.closed = nil, true; p.expiry != nil {
		p.expiry.Stop()
	}
}
