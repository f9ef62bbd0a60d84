package guardredis

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

type hook struct {
	guard   *guard.Guard
	sockets *sockets
	node    bool // it is on the client of one node of a cluster
}

func (h *hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if h.exempt(cmd) || ctx.Value(unguardedKey{}) != nil {
			return next(ctx, cmd)
		}
		if cmd.NoRetry() { // it has handed part of a failed reply to the program
			options := guard.OptionsOf(ctx)
			options.Idempotent = false
			ctx = guard.WithOptions(ctx, options)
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
	if h.node {
		next = h.sendOnce(next)
	}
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

// sendOnce keeps a cluster client from sending all of a node's commands again
// when the first is answered TRYAGAIN or the like, although the others have run.
// It spares a pipeline that holds a command which forbids retries.
func (h *hook) sendOnce(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		// A transaction runs whole or not at all.
		if len(cmds) < 2 || cmds[len(cmds)-1].Name() == "exec" || h.setsUp(cmds[0]) && h.exemptAll(cmds) {
			return next(ctx, cmds)
		}
		return next(ctx, append(slices.Clip(cmds), noRetry{redis.NewStatusCmd(ctx, "ping")}))
	}
}

type noRetry struct{ redis.Cmder }

func (noRetry) NoRetry() bool { return true }

func (h *hook) do(ctx context.Context, send func(context.Context) error) error {
	return h.guard.Do(ctx, func(ctx context.Context) error {
		call := h.sockets.begin(ctx)
		defer call.end()
		return send(call)
	})
}

func (h *hook) exempt(cmd redis.Cmder) bool {
	return Blocks(cmd) || h.setsUp(cmd)
}

func (h *hook) exemptAll(cmds []redis.Cmder) bool {
	return slices.ContainsFunc(cmds, Blocks) || !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return !h.setsUp(cmd) })
}

// setsUp reports whether go-redis sends cmd by itself, which it does through the
// hooks, also for pub/sub.
func (h *hook) setsUp(cmd redis.Cmder) bool {
	switch cmd.Name() {
	case "hello", "auth", "select", "client", "readonly", "command":
		return true
	case "cluster", "ping":
		return h.node
	}
	return false
}

// Blocks reports whether cmd waits on the server, and so passes the guard by.
func Blocks(cmd redis.Cmder) bool {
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
