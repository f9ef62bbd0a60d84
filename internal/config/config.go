// Package config reads and checks weir.yaml. Each package declares its own
// section; this one puts them together.
package config

import (
	"time"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/auth"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/gateway"
	"github.com/weirproject/weir/internal/links"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/outbox"
	"github.com/weirproject/weir/internal/push"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/telemetry"
)

// Config is the whole of weir.yaml.
type Config struct {
	Database       string                      `yaml:"database"` // empty: SQLite in the data folder
	Store          store.Config                `yaml:"store"`
	Redis          string                      `yaml:"redis"`
	TrustedProxies listen.Proxies              `yaml:"trusted_proxies"`
	Shutdown       Shutdown                    `yaml:"shutdown"`
	Log            telemetry.LogConfig         `yaml:"log"`
	Traces         telemetry.TraceConfig       `yaml:"traces"`
	Auth           auth.Config                 `yaml:"auth"`
	Admin          admin.Config                `yaml:"admin"`
	Diagnostics    telemetry.DiagnosticsConfig `yaml:"diagnostics"`
	Links          links.Config                `yaml:"links"`
	Push           push.Config                 `yaml:"push"`
	Sources        source.Configs              `yaml:"sources"`
	Gateway        gateway.Config              `yaml:"gateway"`
	Outbox         outbox.Config               `yaml:"outbox"`
}

// Shutdown is the shutdown section.
type Shutdown struct {
	Delay time.Duration `yaml:"delay"` // between failing readiness and closing the listeners
	Grace time.Duration `yaml:"grace"` // for the work in flight, after the delay
}

// Default returns what Weir runs with when there is no file.
func Default() *Config {
	return &Config{
		Store:       store.DefaultConfig(),
		Shutdown:    Shutdown{Delay: 5 * time.Second, Grace: 10 * time.Second},
		Log:         telemetry.DefaultLogConfig(),
		Traces:      telemetry.DefaultTraceConfig(),
		Admin:       admin.DefaultConfig(),
		Diagnostics: telemetry.DefaultDiagnosticsConfig(),
		Links:       links.DefaultConfig(),
		Push:        push.DefaultConfig(),
		Gateway:     gateway.DefaultConfig(),
		Outbox:      outbox.DefaultConfig(),
	}
}

func (c *Config) listeners() []*listen.Config {
	return []*listen.Config{&c.Admin.Config, &c.Diagnostics.Config, &c.Links.Config, &c.Push.Config, &c.Gateway.Config}
}

func (c *Config) check(r setting.Report) {
	if c.Database != "" {
		if _, err := store.ParseMySQLURL(c.Database); err != nil {
			r.At("database").Errorf("%v", err)
		}
	}
	if c.Redis != "" {
		c.checkCluster(r)
	}
	if c.Shutdown.Delay < 0 {
		r.At("shutdown", "delay").Errorf("must not be negative")
	}
	setting.Positive(r.At("shutdown"), "grace", c.Shutdown.Grace)
	c.Store.Check(r.At("store"))
	c.Log.Check(r.At("log"))
	c.Traces.Check(r.At("traces"))
	c.Auth.Check(r.At("auth"))
	c.Admin.Check(r.At("admin"))
	c.Diagnostics.Check(r.At("diagnostics"))
	c.Links.Check(r.At("links"))
	c.Push.Check(r.At("push"))
	c.Push.Inputs.CheckApart(r.At("push", "inputs"), c.Redis)
	c.Sources.Check(r.At("sources"))
	c.Gateway.Check(r.At("gateway"), c.Sources, c.Shutdown.Grace)
	c.Gateway.CheckLanes(r.At("gateway"), c.Outbox.LaneNames())
	c.Outbox.Check(r.At("outbox"))
	c.Outbox.CheckSources(r.At("outbox"), c.Sources)
}

func (c *Config) checkCluster(r setting.Report) {
	r = r.At("redis")
	if _, err := cluster.ParseRedisURL(c.Redis); err != nil {
		r.Errorf("%v", err)
	}
	if c.Database == "" {
		r.Errorf("needs a MySQL database too: nodes cannot share SQLite, and one node needs no Redis")
	}
	if c.Admin.Key == "" {
		r.Errorf("needs admin.key too, or each node would generate its own")
	}
	if c.Auth.Secret == "" && c.Auth.JWKS == "" {
		r.Errorf("needs auth.secret or auth.jwks too, or each node would generate its own secret")
	}
}
