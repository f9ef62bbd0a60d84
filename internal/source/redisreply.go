package source

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/internal/setting"
)

// Reply runs a command and returns its reply in RESP, as the server sent it, in
// dst, an empty buffer. go-redis would make room for a reply of any size; this
// stops reading at max_body.
func (c *RedisClient) Reply(ctx context.Context, args []any, dst []byte) ([]byte, error) {
	cmd := &rawCommand{reply: dst, limit: c.maxBody}
	cmd.RawWriteToCmd = redis.NewRawWriteToCmd(ctx, cmd, args...)
	if err := c.Process(ctx, cmd); err != nil {
		return nil, err
	}
	return cmd.reply, nil
}

// rawCommand is a command, and the writer that its reply goes to.
type rawCommand struct {
	*redis.RawWriteToCmd

	reply []byte
	limit setting.Size
}

// NoRetry is false because [freshReplies] drops what a failed attempt wrote.
func (*rawCommand) NoRetry() bool { return false }

// Write turns a whole error reply into an error, so that the guard and the pool hear of it.
func (c *rawCommand) Write(p []byte) (int, error) {
	switch c.reply = append(c.reply, p...); {
	case len(c.reply) > int(c.limit):
		return 0, TooLarge(c.limit)
	case bytes.HasPrefix(c.reply, []byte("-")) && bytes.HasSuffix(c.reply, []byte("\r\n")):
		return len(p), errorReply(c.reply[1 : len(c.reply)-2])
	}
	return len(p), nil
}

// ReadFrom spares each string of a reply a buffer of its own.
func (c *rawCommand) ReadFrom(r io.Reader) (total int64, _ error) {
	for len(c.reply) <= int(c.limit) {
		c.reply = slices.Grow(c.reply, bytes.MinRead)
		n, err := r.Read(c.reply[len(c.reply):cap(c.reply)])
		c.reply, total = c.reply[:len(c.reply)+n], total+int64(n)
		if err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
	}
	return total, TooLarge(c.limit)
}

// errorReply is a [redis.Error].
type errorReply string

func (e errorReply) Error() string { return string(e) }
func (errorReply) RedisError()     {}

// freshReplies is a hook inside the guard's, so it runs before each attempt.
type freshReplies struct{}

func (freshReplies) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if raw, ok := cmd.(*rawCommand); ok {
			raw.reply = raw.reply[:0]
		}
		return next(ctx, cmd)
	}
}

func (freshReplies) DialHook(next redis.DialHook) redis.DialHook { return next }

func (freshReplies) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
