package cluster

import (
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
)

// clusterSuffix ends the scheme of a Redis Cluster's URL.
const clusterSuffix = "+cluster://"

var errRedisURL = errors.New("must look like redis://host:6379, or redis+cluster://host:6379?addr=other:6379 for a Redis Cluster (rediss for TLS)")

// CheckRedisURL reports a URL that OpenRedis would refuse, without repeating it.
func CheckRedisURL(url string) error {
	var err error
	if strings.Contains(url, clusterSuffix) {
		_, err = redis.ParseClusterURL(strings.Replace(url, clusterSuffix, "://", 1))
	} else {
		_, err = redis.ParseURL(url)
	}
	if err != nil {
		return errRedisURL
	}
	return nil
}

// OpenRedis returns the cluster's Redis and its guard. It does not connect yet:
// Redis holds only what may be lost, so a node starts without it.
func OpenRedis(url string) (redis.UniversalClient, *guard.Guard, error) {
	g, err := guard.New(guard.Config{Name: "weir.redis", Timeout: 250 * time.Millisecond, MaxInFlight: 64})
	if err != nil {
		return nil, nil, err
	}
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, nil, errRedisURL
	}
	return redis.NewClient(options), g, nil
}
