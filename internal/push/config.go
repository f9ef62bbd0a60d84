package push

import (
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/setting"
)

// Config is the push section.
type Config struct {
	listen.Config `yaml:",inline"`
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config { return Config{Config: listen.DefaultConfig(8082)} }

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) { c.Config.Check(r) }
