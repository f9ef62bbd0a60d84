package route

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// valueLifetime keeps the values of abandoned channels from filling Redis.
const valueLifetime = 24 * time.Hour

// setValue numbers a channel's values by Redis's clock, so the numbers go on rising after a flush.
const setValue = `
local time = redis.call('TIME')
local version = math.max(time[1] * 1000000 + time[2], (redis.call('HGET', KEYS[1], 'version') or 0) + 1)
redis.call('HSET', KEYS[1], 'version', string.format('%.0f', version), 'body', ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return version`

// Value is the current value of a channel. Its version is zero if there is none.
type Value struct {
	Channel string
	Body    []byte
	Version uint64
	Err     error
}

func (r *Router) valueKey(channel string) string { return r.prefix + "value:" + channel }

// SetValues stores values in order, and fills in each one's Version or Err.
func (r *Router) SetValues(ctx context.Context, values []Value) {
	answers := make([]*redis.Cmd, len(values))
	r.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		for i, v := range values {
			answers[i] = p.Eval(ctx, setValue, []string{r.valueKey(v.Channel)}, v.Body, valueLifetime.Milliseconds())
		}
	})
	for i, answer := range answers {
		values[i].Version, values[i].Err = answer.Uint64()
	}
}

// Values reads the values of channels.
func (r *Router) Values(ctx context.Context, channels []string) []Value {
	answers := make([]*redis.MapStringStringCmd, len(channels))
	r.pipeline(ctx, func(ctx context.Context, p redis.Pipeliner) {
		for i, channel := range channels {
			answers[i] = p.HGetAll(ctx, r.valueKey(channel))
		}
	})
	values := make([]Value, len(channels))
	for i, answer := range answers {
		fields, err := answer.Result()
		if values[i] = (Value{Channel: channels[i], Body: []byte(fields["body"]), Err: err}); len(fields) > 0 {
			version, bad := strconv.ParseUint(fields["version"], 10, 64)
			values[i].Version, values[i].Err = version, errors.Join(err, bad)
		}
	}
	return values
}

// DeleteValue forgets a channel's value.
func (r *Router) DeleteValue(ctx context.Context, channel string) error {
	return r.Redis.Del(guard.WithTimeout(ctx, r.Timeout), r.valueKey(channel)).Err()
}
