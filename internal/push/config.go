package push

import (
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/intake"
	"github.com/weirproject/weir/internal/setting"
)

// Config is the push section.
type Config struct {
	listen.Config `yaml:",inline"`
	Channels      hub.Config `yaml:",inline"`

	Inputs intake.Config `yaml:"inputs"` // queues to publish from

	AllowedOrigins []string      `yaml:"allowed_origins"` // beside the listener's own; * stands for any text
	AcceptRate     int           `yaml:"accept_rate"`     // new connections a second
	MaxFrameSize   setting.Size  `yaml:"max_frame_size"`  // of a message from a client, over all its fragments
	Queue          Queue         `yaml:"queue"`
	AuthTimeout    time.Duration `yaml:"auth_timeout"`
	PingInterval   time.Duration `yaml:"ping_interval"`
	PongTimeout    time.Duration `yaml:"pong_timeout"`
}

// Queue bounds what waits to be written.
type Queue struct {
	Size     setting.Size `yaml:"size"`     // of one connection
	Messages int          `yaml:"messages"` // of one connection
	Total    setting.Size `yaml:"total"`    // of all together, a shared message counted once
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config {
	c := Config{
		Config:       listen.DefaultConfig(8082),
		Channels:     hub.DefaultConfig(),
		AcceptRate:   20_000,
		MaxFrameSize: 128 * setting.KiB,
		Queue:        Queue{Size: 256 * setting.KiB, Messages: 4096, Total: 256 * setting.MiB},
		AuthTimeout:  10 * time.Second,
		PingInterval: 25 * time.Second,
		PongTimeout:  10 * time.Second,
	}
	c.Timeouts.Write = 10 * time.Second // with no byte accepted
	return c
}

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	c.Config.Check(r)
	c.Channels.Check(r)
	c.Inputs.Check(r.At("inputs"))
	setting.Positive(r, "accept_rate", c.AcceptRate)
	setting.Positive(r, "auth_timeout", c.AuthTimeout)
	setting.Positive(r, "pong_timeout", c.PongTimeout)
	if c.PingInterval < time.Second {
		r.At("ping_interval").Errorf("must be at least 1s, the protocol's unit")
	}
	if c.MaxFrameSize < setting.KiB || c.MaxFrameSize > 16*setting.MiB {
		r.At("max_frame_size").Errorf("must be from 1KiB to 16MiB")
	}
	if c.Queue.Messages < 8 {
		r.At("queue", "messages").Errorf("must be at least 8")
	}
	if c.Queue.Size < c.Channels.MaxMessageSize || c.Queue.Size > 256*setting.MiB {
		r.At("queue", "size").Errorf("must be from max_message_size (%s), so that every message fits, to 256MiB", c.Channels.MaxMessageSize)
	}
	if c.Queue.Total < 2*c.Queue.Size {
		r.At("queue", "total").Errorf("must be at least twice queue.size (%s)", c.Queue.Size)
	}
	for i, origin := range c.AllowedOrigins {
		scheme, host, _ := strings.Cut(origin, "://")
		if _, err := path.Match(origin, ""); origin != "*" && (err != nil || scheme == "" || host == "" || strings.Contains(host, "/")) {
			r.At("allowed_origins", strconv.Itoa(i)).Errorf("%q is not an origin, such as https://example.com or https://*.example.com", origin)
		}
	}
}
