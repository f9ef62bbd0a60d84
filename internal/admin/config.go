package admin

import (
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/setting"
)

// Config is the admin section.
type Config struct {
	listen.Config `yaml:",inline"`
	// Key may do everything. One node generates it when it is empty.
	Key string `yaml:"key"`
	// These bound the calls in progress, and their bodies, for each scope.
	MaxInFlight int          `yaml:"max_in_flight"`
	BodyMemory  setting.Size `yaml:"body_memory"`
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config {
	return Config{Config: listen.DefaultConfig(8090), MaxInFlight: 1024, BodyMemory: 32 * setting.MiB}
}

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	c.Config.Check(r)
	setting.Secret(r, "key", c.Key)
	setting.Positive(r, "max_in_flight", c.MaxInFlight)
	setting.Positive(r, "body_memory", c.BodyMemory)
	if !c.Loopback() && c.TLS == nil {
		r.At("listen").Warnf("the admin API is open to the network without TLS; keep it on a private network")
	} else if !c.Loopback() {
		r.At("listen").Warnf("the admin API is open to the network; keep it on a private one")
	}
}
