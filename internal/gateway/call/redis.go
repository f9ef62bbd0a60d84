package call

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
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
	reply, err := to.Redis.Do(ctx, request.Args...).Result()
	if err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	out, err := c.appendReply(dst, reply)
	if limit := to.Config.MaxBody; setting.Size(len(out)) > limit {
		return nil, tooLarge(limit)
	}
	return out, err
}

func (c *redisCall) appendReply(dst []byte, reply any) (_ []byte, err error) {
	switch reply := reply.(type) {
	case nil:
		return append(dst, rawjson.Null...), nil
	case string:
		return c.appendText(dst, reply)
	case int64:
		return strconv.AppendInt(dst, reply, 10), nil
	case *big.Int:
		return reply.Append(dst, 10), nil
	case float64:
		return rawjson.AppendFloat(dst, reply, 64), nil
	case bool:
		return strconv.AppendBool(dst, reply), nil
	case []any:
		dst = append(dst, '[')
		for _, element := range reply {
			if dst, err = c.appendReply(rawjson.AppendComma(dst), element); err != nil {
				return nil, err
			}
		}
		return append(dst, ']'), nil
	case map[any]any:
		return c.appendMap(dst, reply)
	}
	return nil, guard.Decline(fmt.Errorf("the reply holds %v", reply))
}

func (c *redisCall) appendText(dst []byte, text string) ([]byte, error) {
	if !c.holdJSON {
		return rawjson.AppendString(dst, text), nil
	}
	doc := rawjson.Trim([]byte(text))
	if !rawjson.Valid(doc) {
		return nil, guard.Decline(errNotJSON)
	}
	return append(dst, doc...), nil
}

// appendMap sorts the names, so that the same hash gives the same bytes.
func (c *redisCall) appendMap(dst []byte, reply map[any]any) (_ []byte, err error) {
	type member struct {
		name  string
		value any
	}
	members := make([]member, 0, len(reply))
	for key, value := range reply {
		name, ok := key.(string)
		if !ok {
			name = fmt.Sprint(key)
		}
		members = append(members, member{name, value})
	}
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	dst = append(dst, '{')
	for _, m := range members {
		dst = append(rawjson.AppendString(rawjson.AppendComma(dst), m.name), ':')
		if dst, err = c.appendReply(dst, m.value); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}
