package gateway

import (
	"time"

	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// Config is the gateway section.
type Config struct {
	listen.Config `yaml:",inline"`
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config { return Config{Config: listen.DefaultConfig(8081)} }

// Check reports what is wrong with c, given the sources and the shutdown's grace period.
func (c Config) Check(r setting.Report, _ source.Configs, _ time.Duration) { c.Config.Check(r) }
