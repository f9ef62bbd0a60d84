package source

import (
	"cmp"
	"maps"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/setting"
)

// Kind is the protocol of a source, named as its key in the config.
type Kind string

// The kinds of source.
const (
	HTTP     Kind = "http"
	GRPC     Kind = "grpc"
	Postgres Kind = "postgres"
	MySQL    Kind = "mysql"
	SQLite   Kind = "sqlite"
	Redis    Kind = "redis"
)

// Configs is the `sources` section.
type Configs map[string]Config

// Config describes one dependency. Exactly one address is set.
type Config struct {
	HTTP     string       `yaml:"http"` // a base URL
	GRPC     string       `yaml:"grpc"` // a host and port
	Postgres string       `yaml:"postgres"`
	MySQL    string       `yaml:"mysql"`
	SQLite   setting.Path `yaml:"sqlite"`
	Redis    string       `yaml:"redis"`

	Guard guard.Config `yaml:",inline"`

	// ClusterMaxInFlight caps the calls of all nodes together. They lease it from
	// the cluster's Redis, unless ClusterReplicas divides it into fixed shares.
	ClusterMaxInFlight int `yaml:"cluster_max_in_flight"`
	ClusterReplicas    int `yaml:"cluster_replicas"` // the most nodes there can be, a rollout's surge included

	MaxBody       setting.Size      `yaml:"max_body"` // of one answer; default 4 MiB
	Pool          Pool              `yaml:"pool"`
	TLS           *TLS              `yaml:"tls"`
	Headers       map[string]string `yaml:"headers"`        // HTTP and gRPC: sent with every call
	H2C           bool              `yaml:"h2c"`            // HTTP/2 without TLS
	Secret        string            `yaml:"secret"`         // HTTP: signs deliveries
	DescriptorSet setting.Path      `yaml:"descriptor_set"` // gRPC: in place of reflection
	Server        *Server           `yaml:"server"`
}

// Pool describes the connections that a source keeps.
type Pool struct {
	Size     int           `yaml:"size"`     // HTTP; default max_in_flight
	Idle     time.Duration `yaml:"idle"`     // default 90 s for HTTP, else 5 min
	Lifetime time.Duration `yaml:"lifetime"` // SQL and Redis; default 30 min
}

// Server states what a database can take, for `weir check` to hold pools against.
type Server struct {
	MaxConnections int      `yaml:"max_connections"`
	HeldBack       *float64 `yaml:"held_back"` // the share kept for others; default 0.2
	Replicas       int      `yaml:"replicas"`  // of Weir, at the peak of a rollout; default 1
}

func (c Config) addresses() map[Kind]string {
	all := map[Kind]string{HTTP: c.HTTP, GRPC: c.GRPC, Postgres: c.Postgres, MySQL: c.MySQL, SQLite: string(c.SQLite), Redis: c.Redis}
	maps.DeleteFunc(all, func(_ Kind, address string) bool { return address == "" })
	return all
}

// Address returns the source's kind and where it is, which may hold a
// password. The kind is empty unless exactly one address is set.
func (c Config) Address() (Kind, string) {
	if all := c.addresses(); len(all) == 1 {
		for kind, address := range all {
			return kind, address
		}
	}
	return "", ""
}

// Kind returns the source's kind.
func (c Config) Kind() Kind {
	kind, _ := c.Address()
	return kind
}

// WithDefaults returns c with each zero field set to its default.
func (c Config) WithDefaults() Config {
	if c.ClusterMaxInFlight > 0 { // one node may take all the traffic
		c.Guard.MaxInFlight = cmp.Or(c.Guard.MaxInFlight, c.ClusterMaxInFlight/max(c.ClusterReplicas, 1))
	}
	c.Guard = c.Guard.WithDefaults()
	c.MaxBody = cmp.Or(c.MaxBody, 4*setting.MiB)
	c.Pool.Size = cmp.Or(c.Pool.Size, c.Guard.MaxInFlight)
	if c.HTTP != "" {
		c.Pool.Idle = cmp.Or(c.Pool.Idle, 90*time.Second)
	}
	c.Pool.Idle = cmp.Or(c.Pool.Idle, 5*time.Minute)
	c.Pool.Lifetime = cmp.Or(c.Pool.Lifetime, 30*time.Minute)
	return c
}
