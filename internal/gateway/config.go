package gateway

import (
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/setting"
)

// Config is the gateway section of weir.yaml.
type Config struct {
	listen.Config `yaml:",inline"`

	Limits     Limits           `yaml:",inline"` // of every route that does not set its own
	Admission  guard.GateConfig `yaml:"admission"`
	RateLimit  *RateLimit       `yaml:"rate_limit"` // over all routes together
	CORS       *CORS            `yaml:"cors"`
	Memory     setting.Size     `yaml:"memory"`      // for stale and cached results
	BodyMemory setting.Size     `yaml:"body_memory"` // for the large request bodies that parts refer to
	Log        Log              `yaml:"log"`

	// Routes are keyed by a method and a path, such as "GET /videos/{id}".
	Routes map[string]Route `yaml:"routes"`
}

// Limits bound one request.
type Limits struct {
	Budget        time.Duration `yaml:"budget"`
	AnswerReserve time.Duration `yaml:"answer_reserve"` // of the budget, kept for answering
	MaxBody       setting.Size  `yaml:"max_body"`       // of the request
	MaxAnswer     setting.Size  `yaml:"max_answer"`
}

// Log says which requests get a log line, besides those that fail or degrade.
type Log struct {
	Slow time.Duration `yaml:"slow"` // default: three quarters of the route's budget
	Rate guard.Rate    `yaml:"rate"` // of lines, for each route
}

// RateLimit limits the requests of each address, user or key.
type RateLimit struct {
	// Per is "address" (the default), "all", or a value such as auth.sub or
	// header.X-API-Key. A request without that value counts by its address.
	Per                   string `yaml:"per"`
	guard.RateLimitConfig `yaml:",inline"`
}

// CORS opens the gateway to pages from other origins.
type CORS struct {
	Origins     []string      `yaml:"origins"`
	Headers     []string      `yaml:"headers"` // allowed besides Authorization and Content-Type
	Expose      []string      `yaml:"expose"`  // besides Weir-Degraded and Retry-After
	Credentials bool          `yaml:"credentials"`
	MaxAge      time.Duration `yaml:"max_age"` // default 10 min
}

// Route answers with its parts, or else streams through a proxy.
type Route struct {
	Limits          Limits            `yaml:",inline"`
	Public          bool              `yaml:"public"`
	Class           string            `yaml:"class"`
	Switch          string            `yaml:"switch"`
	RateLimit       *RateLimit        `yaml:"rate_limit"`
	ForwardHeaders  []string          `yaml:"forward_headers"`
	ResponseHeaders map[string]string `yaml:"response_headers"`

	Parts    map[string]Part `yaml:"parts"`
	Status   int             `yaml:"status"`
	Fallback *Fallback       `yaml:"fallback"` // for the whole page

	Proxy   string            `yaml:"proxy"`   // a source's name
	Path    string            `yaml:"path"`    // default: the request's own
	Headers map[string]string `yaml:"headers"` // sent to the proxy's source
	Timeout time.Duration     `yaml:"timeout"` // replaces that source's
}

// Part is one call, and one member of the answer.
type Part struct {
	From string      `yaml:"from"`
	Call call.Config `yaml:",inline"`

	After      []string      `yaml:"after"`
	When       string        `yaml:"when"`
	Unless     string        `yaml:"unless"`
	Switch     string        `yaml:"switch"`
	Timeout    time.Duration `yaml:"timeout"`    // replaces the source's
	Idempotent bool          `yaml:"idempotent"` // lets the call be retried

	Pick       yaml.Node     `yaml:"pick"` // a node, so that an empty one is not taken for none
	Hidden     bool          `yaml:"hidden"`
	PassErrors []int         `yaml:"pass_errors"`
	Cache      time.Duration `yaml:"cache"`
	Fallback   *Fallback     `yaml:"fallback"`
}

// Fallback stands in for a failure: a stale result, or else a static one.
type Fallback struct {
	Stale time.Duration `yaml:"stale"`
	Value yaml.Node     `yaml:"value"`
	File  setting.Path  `yaml:"file"`
}

// DefaultConfig returns the section's defaults.
func DefaultConfig() Config {
	return Config{
		Config:     listen.DefaultConfig(8081),
		Limits:     Limits{Budget: 2 * time.Second, AnswerReserve: 20 * time.Millisecond, MaxBody: setting.MiB, MaxAnswer: 16 * setting.MiB},
		Memory:     64 * setting.MiB,
		BodyMemory: 128 * setting.MiB,
		Log:        Log{Rate: guard.Rate{Count: 2, Per: time.Second}},
	}
}
