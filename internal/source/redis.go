package source

import (
	"cmp"
	"crypto/tls"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardredis"
	"github.com/weirproject/weir/internal/setting"
)

// RedisClient calls one Redis server.
type RedisClient struct {
	*redis.Client

	maxBody setting.Size
}

func (c Config) redisOptions(tlsConfig *tls.Config) (*redis.Options, error) {
	options, err := redis.ParseURL(c.Redis)
	switch {
	case err != nil: // its text may quote the password
		return nil, errors.New("must look like redis://host:6379/0, or rediss:// for TLS")
	case options.PoolSize != 0:
		return nil, errors.New("cannot set pool_size; the pool follows max_in_flight")
	case c.TLS != nil && options.TLSConfig == nil:
		return nil, errors.New("must start with rediss:// where tls is set")
	case tlsConfig != nil:
		tlsConfig.ServerName = cmp.Or(tlsConfig.ServerName, options.TLSConfig.ServerName)
		options.TLSConfig = tlsConfig
	}
	options.ConnMaxIdleTime, options.ConnMaxLifetime = c.Pool.Idle, c.Pool.Lifetime
	return options, nil
}

func openRedis(config Config, g *guard.Guard, tlsConfig *tls.Config) (*RedisClient, error) {
	options, err := config.redisOptions(tlsConfig)
	if err != nil {
		return nil, err
	}
	client := guardredis.NewClient(g, options)
	client.AddHook(freshReplies{})
	return &RedisClient{client, config.MaxBody}, nil
}
