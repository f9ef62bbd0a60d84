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
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config { return Config{Config: listen.DefaultConfig(8090)} }

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	c.Config.Check(r)
	setting.Secret(r, "key", c.Key)
	if !c.Loopback() && c.TLS == nil {
		r.At("listen").Warnf("the admin API is open to the network without TLS; keep it on a private network")
	} else if !c.Loopback() {
		r.At("listen").Warnf("the admin API is open to the network; keep it on a private one")
	}
}
