package source

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardgrpc"
)

const (
	// schemaLifetime is how long a backend's new fields may go unnoticed.
	schemaLifetime = time.Minute

	// HTTP/2's flow control. The larger is the most that gRPC would adapt to.
	streamWindow, connectionWindow = 4 << 20, 16 << 20
)

// GRPCClient calls one gRPC target.
type GRPCClient struct {
	*grpc.ClientConn

	metadata metadata.MD
	fixed    *Schema // from descriptor_set

	asking  chan struct{} // held while reflection is asked
	methods sync.Map      // name → *knownMethod
}

type knownMethod struct {
	*Method
	until time.Time
}

func (c Config) checkGRPCTarget() error {
	if strings.HasPrefix(c.GRPC, "dns:") || strings.HasPrefix(c.GRPC, "unix:") {
		return nil
	}
	if _, _, err := net.SplitHostPort(c.GRPC); err != nil || strings.Contains(c.GRPC, "/") {
		return errors.New("must be a host and port, such as recs:9000; for TLS, add tls: {}")
	}
	return nil
}

func openGRPC(config Config, g *guard.Guard, tlsConfig *tls.Config) (*GRPCClient, error) {
	c := &GRPCClient{metadata: metadata.New(config.Headers), asking: make(chan struct{}, 1)}
	if config.DescriptorSet != "" {
		schema, err := ReadSchema(config.DescriptorSet)
		if err != nil {
			return nil, err
		}
		c.fixed = &schema
	}
	security := insecure.NewCredentials()
	if tlsConfig != nil {
		security = credentials.NewTLS(tlsConfig)
	}
	var err error
	c.ClientConn, err = grpc.NewClient(config.GRPC, append(guardgrpc.DialOptions(g),
		grpc.WithTransportCredentials(security),
		grpc.WithUserAgent("weir"),
		// With windows that adapt, gRPC pings the server after nearly every small answer.
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(int(config.MaxBody))),
	)...)
	return c, err
}

// WithMetadata returns ctx with the source's headers, and extra over them.
func (c *GRPCClient) WithMetadata(ctx context.Context, extra map[string][]string) context.Context {
	if len(c.metadata)+len(extra) == 0 {
		return ctx
	}
	all := maps.Clone(c.metadata)
	for name, values := range extra {
		all[strings.ToLower(name)] = values
	}
	return metadata.NewOutgoingContext(ctx, all)
}

// Method describes a method such as recs.v1.Recs/ForUser. What reflection said
// is asked again after a minute, by one caller, and kept if that fails.
func (c *GRPCClient) Method(ctx context.Context, name string) (*Method, error) {
	known := c.known(name)
	if known != nil && time.Now().Before(known.until) {
		return known.Method, nil
	}
	if known != nil && len(c.asking) > 0 {
		return known.Method, nil
	}
	select {
	case c.asking <- struct{}{}:
		defer func() { <-c.asking }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if latest := c.known(name); latest != known {
		return latest.Method, nil
	}
	method, err := c.find(ctx, name)
	switch {
	case err != nil && known == nil:
		return nil, err
	case err != nil:
		method = known.Method
	}
	c.methods.Store(name, &knownMethod{method, time.Now().Add(schemaLifetime)})
	return method, nil
}

func (c *GRPCClient) known(name string) *knownMethod {
	found, _ := c.methods.Load(name)
	known, _ := found.(*knownMethod)
	return known
}

func (c *GRPCClient) find(ctx context.Context, name string) (*Method, error) {
	if c.fixed != nil {
		return c.fixed.Method(name)
	}
	service, _, _ := strings.Cut(name, "/")
	schema, err := reflectSchema(c.WithMetadata(ctx, nil), c.ClientConn, service)
	if err != nil {
		return nil, err
	}
	return schema.Method(name)
}
