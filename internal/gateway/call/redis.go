package call

import (
	"context"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/source"
)

type redisCall struct {
	name     string
	args     []ref.Text
	holdJSON bool
	writes   bool
}

func compileRedis(c *Config, _ string, site Site) Call {
	name := strings.ToUpper(c.Command[0])
	call := &redisCall{name: name, holdJSON: c.JSON, writes: c.writes(!redisReads[name])}
	switch r := site.Report.At("command"); {
	case strings.ContainsAny(name, "{ "):
		r.Errorf("must start with a command's name alone, as in [GET, \"user:{auth.sub}\"]")
	case redisStateful[name]:
		r.Errorf("%s would change a connection that other requests share", name)
	case blocks(c.Command):
		r.Errorf("%s would block outside the source's gate and timeout; use the form that does not wait", name)
	case redisScripts[name] && len(c.Command) > 1 && ref.Mentions(c.Command[1]):
		r.Errorf("a reference inside a script would run as code; pass it as a key or an argument")
	}
	for i, arg := range c.Command[1:] {
		if i == 0 && redisScripts[name] {
			arg = strings.ReplaceAll(arg, "{", "{{")
		}
		template, err := site.Parser.Text(arg)
		site.check(err, "command", strconv.Itoa(i+1))
		call.args = append(call.args, template)
	}
	return call
}

func (c *redisCall) Writes() bool { return c.writes }

func (c *redisCall) Resolve(s *ref.Scope) (Request, error) {
	args := append(make([]any, 0, 1+len(c.args)), c.name)
	for i, template := range c.args {
		if i < len(c.args)-1 || !redisTakesList[c.name] {
			text, err := template.Fill(s)
			if err != nil {
				return Request{}, err
			}
			args = append(args, text)
			continue
		}
		texts, err := template.FillList(s)
		if err != nil {
			return Request{}, err
		}
		for _, text := range texts {
			args = append(args, text)
		}
	}
	return Request{Args: args}, nil
}

func (c *redisCall) Do(ctx context.Context, to *source.Source, request Request, dst []byte) ([]byte, error) {
	reply, err := to.Redis.Reply(ctx, request.Args, dst)
	if err != nil {
		return nil, err
	}
	// The JSON goes behind the reply and then over it, so one buffer serves both.
	both, err := (&respReader{reply, c.holdJSON}).appendValue(reply)
	if err != nil {
		return nil, guard.Decline(err)
	}
	if limit := to.Config.MaxBody; len(both)-len(reply) > int(limit) {
		return nil, source.TooLarge(limit)
	}
	return append(both[:0], both[len(reply):]...), nil
}

// blocks reports whether a command waits on the server, which no guard bounds.
func blocks(command []string) bool {
	args := make([]any, len(command))
	for i, word := range command {
		args[i] = word
	}
	return guardredis.Blocks(redis.NewCmd(context.Background(), args...))
}
