package store

import (
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/setting"
)

// Config is the store section: how Weir uses its own database.
type Config struct {
	MaxConnections int           `yaml:"max_connections"`
	Timeout        time.Duration `yaml:"timeout"` // for one query or one transaction
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config { return Config{MaxConnections: 16, Timeout: 5 * time.Second} }

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	if c.MaxConnections < 2 {
		r.At("max_connections").Errorf("must be at least 2")
	}
	setting.Positive(r, "timeout", c.Timeout)
}

// guard has a fixed limit because the store's calls are too unlike one another
// for their latency to say that it is swamped, and a long wait because a write
// would rather queue than fail.
func (c Config) guard(name string, slots int) guard.Config {
	return guard.Config{
		Name: name, MaxInFlight: slots, FixedLimit: true, Timeout: c.Timeout,
		MaxWait: c.Timeout / 2, WaitShare: 0.5, MaxQueue: 4096,
		Retry: guard.RetryConfig{Attempts: 5, Backoff: 5 * time.Millisecond, Budget: 1},
	}
}
