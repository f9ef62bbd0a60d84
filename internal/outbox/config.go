package outbox

import "github.com/weirproject/weir/internal/setting"

// Config is the outbox section.
type Config struct{}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config { return Config{} }

// Check reports what is wrong with c.
func (Config) Check(setting.Report) {}
