// Package source opens the named dependencies of weir.yaml: HTTP, gRPC, SQL and
// Redis. Each has one pool and one guard, shared by everything that calls it.
// Opening connects to nothing, so a source that is down does not stop a start.
package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/quota"
	"github.com/weirproject/weir/internal/setting"
)

// Source is an open dependency. Of its clients, only its kind's is set, and
// every call through that client is guarded.
type Source struct {
	Name   string
	Config Config // with defaults
	Guard  *guard.Guard

	HTTP  *HTTPClient
	GRPC  *GRPCClient
	SQL   *SQLClient
	Redis *RedisClient

	files    [sha256.Size]byte // the digest of the files that Config names
	client   io.Closer
	lease    *quota.Lease // nil for none
	endLease func()
	holders  atomic.Int64
}

// TooLarge is the error for an answer past max_body. That is the source's doing,
// so it is no 413. The source did answer, so it is no fault either.
func TooLarge(limit setting.Size) error {
	return guard.Decline(fmt.Errorf("the answer is larger than max_body, %s", limit))
}

func open(name string, config Config, cluster redis.UniversalClient) (*Source, error) {
	s := &Source{Name: name, Config: config, files: config.digestFiles()}
	config.Guard.Name = name
	tlsConfig, err := config.TLS.Load()
	if err == nil {
		s.Guard, err = guard.New(config.Guard)
	}
	switch kind := config.Kind(); {
	case err != nil:
	case kind == HTTP:
		s.HTTP, err = openHTTP(config, s.Guard, tlsConfig)
		s.client = s.HTTP
	case kind == GRPC:
		s.GRPC, err = openGRPC(config, s.Guard, tlsConfig)
		s.client = s.GRPC
	case kind == Redis:
		s.Redis, err = openRedis(config, s.Guard, tlsConfig)
		s.client = s.Redis
	default:
		s.SQL, err = openSQL(config, s.Guard, tlsConfig)
		s.client = s.SQL
	}
	if err == nil {
		if err = s.shareCap(cluster); err != nil {
			err = errors.Join(err, s.client.Close())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("sources.%s: %w", name, err)
	}
	s.holders.Store(1)
	return s, nil
}

// digestFiles lets a reload notice a renewed certificate under the same name.
func (c Config) digestFiles() [sha256.Size]byte {
	paths := []setting.Path{c.DescriptorSet}
	if c.TLS != nil {
		paths = append(paths, c.TLS.CA, c.TLS.Cert, c.TLS.Key)
	}
	var all []byte
	for _, path := range paths {
		content, _ := os.ReadFile(string(path)) // opening the source reports a missing file
		all = append(all, content...)
	}
	return sha256.Sum256(all)
}

// Release ends one [Set.Acquire]. A source that a reload has replaced closes
// when its last holder lets go.
func (s *Source) Release() {
	if s.holders.Add(-1) > 0 {
		return
	}
	if s.lease != nil {
		s.endLease()
	}
	_ = s.client.Close() // no call is left that could be told
}
