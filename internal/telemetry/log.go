// Package telemetry is how Weir shows what it is doing: logs, metrics and profiles.
package telemetry

import (
	"io"
	"log/slog"

	"github.com/weirproject/weir/internal/setting"
)

// LogConfig is the log section.
type LogConfig struct {
	Level  slog.Level `yaml:"level"`
	Format string     `yaml:"format"` // text or json
}

// DefaultLogConfig returns the section's defaults.
func DefaultLogConfig() LogConfig { return LogConfig{Level: slog.LevelInfo, Format: "text"} }

// Check reports what is wrong with c.
func (c LogConfig) Check(r setting.Report) {
	if c.Format != "text" && c.Format != "json" {
		r.At("format").Errorf("must be text or json")
	}
}

// NewLogger returns a logger that writes one line a record to w.
func NewLogger(cfg LogConfig, w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: cfg.Level}
	if cfg.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
