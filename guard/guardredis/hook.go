package guardredis

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// role is the kind of client that a hook is on.
type role uint8

const (
	oneServer role = iota
	wholeCluster
	clusterNode
)

type hook struct {
	guard *guard.Guard
	role  role
	// longest is a cluster client's read timeout, after which it would send a
	// command again.
	longest time.Duration
}

func (h *hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if h.exempt(cmd) || ctx.Value(unguardedKey{}) != nil {
			return next(ctx, cmd)
		}
		var answer error
		err := h.do(ctx, func(ctx context.Context) error {
			cmd.SetErr(nil)
			answer = next(ctx, cmd)
			return verdictOf(answer)
		})
		return resultOf(answer, err)
	}
}

func (h *hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if h.exemptAll(cmds) || ctx.Value(unguardedKey{}) != nil {
			return next(ctx, cmds)
		}
		var answer error
		ran := false
		err := h.do(ctx, func(ctx context.Context) error {
			for _, cmd := range cmds {
				cmd.SetErr(nil)
			}
			answer, ran = next(ctx, cmds), true
			if answer == nil {
				return nil
			}
			// The first error may be a mere miss, with a broken connection behind it.
			for _, cmd := range cmds {
				if verdict := verdictOf(cmd.Err()); verdict != nil && guard.OutcomeOf(verdict) != guard.Declined {
					return verdict
				}
			}
			return verdictOf(answer)
		})
		if err == nil && answer == nil {
			return nil
		}
		for _, cmd := range cmds {
			if own := cmd.Err(); own != nil || !ran {
				cmd.SetErr(resultOf(own, err))
			}
		}
		return resultOf(answer, err)
	}
}

func (h *hook) do(ctx context.Context, call func(context.Context) error) error {
	if h.role != wholeCluster {
		return h.guard.Do(ctx, call)
	}
	return h.guard.Do(ctx, func(ctx context.Context) error {
		limit := h.longest - h.longest/10
		if deadline, ok := ctx.Deadline(); limit > 0 && (!ok || time.Until(deadline) > limit) {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, limit)
			defer cancel()
		}
		return call(Unguarded(ctx)) // for the node's hook
	})
}

func (h *hook) exempt(cmd redis.Cmder) bool {
	return blocks(cmd) || h.setsUp(cmd)
}

func (h *hook) exemptAll(cmds []redis.Cmder) bool {
	return slices.ContainsFunc(cmds, blocks) || !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return !h.setsUp(cmd) })
}

// setsUp reports whether go-redis sends cmd by itself. It does so through the
// hooks, inside a call that has a slot already.
func (h *hook) setsUp(cmd redis.Cmder) bool {
	switch cmd.Name() {
	case "hello", "auth", "select", "client", "readonly", "command":
		return true
	case "cluster", "ping":
		return h.role == clusterNode
	}
	return false
}

func blocks(cmd redis.Cmder) bool {
	switch cmd.Name() {
	case "blpop", "brpop", "brpoplpush", "blmove", "blmpop", "bzpopmin", "bzpopmax", "bzmpop", "wait", "waitaof", "monitor":
		return true
	case "xread":
		return hasBlockOption(cmd.Args()[1:])
	case "xreadgroup":
		return hasBlockOption(cmd.Args()[min(4, len(cmd.Args())):]) // after GROUP and two names
	}
	return false
}

func hasBlockOption(args []any) bool {
	for _, arg := range args {
		switch word, _ := arg.(string); {
		case strings.EqualFold(word, "block"):
			return true
		case strings.EqualFold(word, "streams"):
			return false
		}
	}
	return false
}

func (h *hook) DialHook(next redis.DialHook) redis.DialHook {
	if h.role != clusterNode {
		return next
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		if raw, ok := conn.(syscall.Conn); ok { // go-redis looks at idle sockets through it
			return struct {
				nodeConn
				syscall.Conn
			}{nodeConn{conn}, raw}, nil
		}
		return nodeConn{conn}, nil
	}
}

// nodeConn hides io.EOF. A cluster client takes that as a reason to send the
// command again, and has no setting that stops it but keeps redirections.
type nodeConn struct{ net.Conn }

var errHungUp = errors.New("redis: the server closed the connection")

func (c nodeConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errHungUp
	}
	return n, err
}

// NetConn lets go-redis find the socket under TLS.
func (c nodeConn) NetConn() net.Conn { return c.Conn }
