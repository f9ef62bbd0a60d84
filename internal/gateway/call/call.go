// Package call turns what a part asks of its source into a call, and the
// source's answer into JSON.
package call

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// Config is the keys of a part that say what to ask. Exactly one verb is set.
type Config struct {
	// HTTP: each verb takes a path and query.
	Get     string    `yaml:"get"`
	Head    string    `yaml:"head"`
	Options string    `yaml:"options"`
	Post    string    `yaml:"post"`
	Put     string    `yaml:"put"`
	Patch   string    `yaml:"patch"`
	Delete  string    `yaml:"delete"`
	Body    yaml.Node `yaml:"body"`

	// HTTP and gRPC.
	Headers        map[string]string `yaml:"headers"`
	ForwardHeaders []string          `yaml:"forward_headers"`

	// Deliver is a POST that the outbox makes until it arrives.
	Deliver        string `yaml:"deliver"`
	Lane           string `yaml:"lane"`
	IdempotencyKey string `yaml:"idempotency_key"`

	// gRPC.
	Call    string    `yaml:"call"`
	Request yaml.Node `yaml:"request"`

	// SQL.
	One  string      `yaml:"one"`
	Many string      `yaml:"many"`
	Exec string      `yaml:"exec"`
	Args []yaml.Node `yaml:"args"`

	// Redis.
	Command []string `yaml:"command"`
	JSON    bool     `yaml:"json"` // the values stored are JSON documents

	// ReadOnly says whether the call changes nothing, where its verb cannot tell.
	ReadOnly *bool `yaml:"read_only"`
}

// Site is where a call stands in the config.
type Site struct {
	Report         setting.Report
	Parser         *ref.Parser
	Name           string // of the route and the part
	SourceName     string
	Source         source.Config
	SafeRoute      bool     // the route's method is GET or HEAD
	ForwardHeaders []string // the route's
	Enqueue        Enqueue
}

// Call is one kind of question to a source.
type Call interface {
	// Writes reports whether the call may change something.
	Writes() bool
	// Resolve fills in one request's values.
	Resolve(*ref.Scope) (Request, error)
	// Do returns the answer as checked JSON. It may use dst, an empty buffer.
	Do(ctx context.Context, to *source.Source, request Request, dst []byte) ([]byte, error)
}

// Request is everything about a call that differs between requests.
type Request struct {
	Target string
	Header http.Header
	Body   []byte
	Args   []any // strings, and for SQLite numbers; nil is NULL
}

// AppendKey adds the whole request to a key.
func (r *Request) AppendKey(key memo.KeyBuilder) memo.KeyBuilder {
	key = memo.Add(memo.Add(key, r.Target), r.Body)
	for _, arg := range r.Args {
		if text, ok := arg.(string); ok {
			key = memo.Add(append(key, 's'), text)
		} else {
			key = memo.Add(append(key, 'v'), fmt.Sprint(arg))
		}
	}
	if len(r.Header) > 0 {
		for _, name := range slices.Sorted(maps.Keys(r.Header)) {
			key = memo.AddList(memo.Add(append(key, 'h'), name), r.Header[name])
		}
	}
	return key
}

// Refusal is a source's answer other than success, as an HTTP status.
type Refusal struct {
	Status int
	Header http.Header
	Body   []byte // what pass_errors shows the client; nil for none
	Err    error  // carries the outcome
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// A verb is a key that says what to do, with the keys that may go with it.
type verb struct {
	kinds   []source.Kind
	takes   string
	compile func(c *Config, verb string, site Site) Call
}

var (
	httpKind = []source.Kind{source.HTTP}
	sqlKinds = []source.Kind{source.Postgres, source.MySQL, source.SQLite}

	httpRead  = verb{httpKind, "headers forward_headers read_only", compileHTTP}
	httpWrite = verb{httpKind, "body headers forward_headers read_only", compileHTTP}
	sqlVerb   = verb{sqlKinds, "args", compileSQL}

	verbs = map[string]verb{
		"get": httpRead, "head": httpRead, "options": httpRead,
		"post": httpWrite, "put": httpWrite, "patch": httpWrite, "delete": httpWrite,
		"one": sqlVerb, "many": sqlVerb, "exec": sqlVerb,
		"deliver": {httpKind, "body lane idempotency_key", compileDelivery},
		"call":    {[]source.Kind{source.GRPC}, "request headers forward_headers read_only", compileGRPC},
		"command": {[]source.Kind{source.Redis}, "json read_only", compileRedis},
	}
)

// texts returns the keys that hold one string.
func (c *Config) texts() map[string]string {
	return map[string]string{
		"get": c.Get, "head": c.Head, "options": c.Options, "post": c.Post, "put": c.Put, "patch": c.Patch, "delete": c.Delete,
		"deliver": c.Deliver, "lane": c.Lane, "idempotency_key": c.IdempotencyKey,
		"call": c.Call, "one": c.One, "many": c.Many, "exec": c.Exec,
	}
}

// Fingerprint differs between configs that ask different things.
func (c *Config) Fingerprint() string {
	var values [][]byte
	for _, node := range append([]yaml.Node{c.Body, c.Request}, c.Args...) {
		if node.Kind != 0 {
			value, _ := ref.Static(&node) // Compile reports what is wrong with it
			values = append(values, value)
		}
	}
	return fmt.Sprintf("%q %q %q %q %q %t", c.texts(), values, c.Headers, c.ForwardHeaders, c.Command, c.JSON)
}

// keys returns the keys that are set, sorted.
func (c *Config) keys() []string {
	set := map[string]bool{
		"body": c.Body.Kind != 0, "headers": c.Headers != nil, "forward_headers": c.ForwardHeaders != nil, "request": c.Request.Kind != 0,
		"args": c.Args != nil, "command": len(c.Command) > 0, "json": c.JSON, "read_only": c.ReadOnly != nil,
	}
	for key, text := range c.texts() {
		set[key] = text != ""
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(key string) bool { return !set[key] })
}

// Compile returns the call, and reports what is wrong with it. After an error
// the call is nil, or must not be made.
func (c *Config) Compile(site Site) Call {
	kind, keys := site.Source.Kind(), c.keys()
	fitting := slices.DeleteFunc(slices.Sorted(maps.Keys(verbs)), func(name string) bool { return !slices.Contains(verbs[name].kinds, kind) })
	chosen := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return verbs[key].compile == nil })
	if len(chosen) != 1 || !slices.Contains(fitting, chosen[0]) {
		site.Report.Errorf("%s is a %s source, so the part needs exactly one of: %s", site.SourceName, kind, strings.Join(fitting, ", "))
		return nil
	}
	name := chosen[0]
	for _, key := range keys {
		if key != name && !slices.Contains(strings.Fields(verbs[name].takes), key) {
			site.Report.At(key).Errorf("does not go with %s", name)
		}
	}
	return verbs[name].compile(c, name, site)
}

// writes lets read_only overrule what the verb suggests.
func (c *Config) writes(byVerb bool) bool {
	if c.ReadOnly != nil {
		return !*c.ReadOnly
	}
	return byVerb
}

// check reports err, if any, under keys.
func (s Site) check(err error, keys ...string) {
	if err != nil {
		s.Report.At(keys...).Errorf("%v", err)
	}
}

// json returns nil for a key that is not set.
func (s Site) json(node *yaml.Node, keys ...string) *ref.JSON {
	if node.Kind == 0 {
		return nil
	}
	template, err := s.Parser.JSON(node)
	s.check(err, keys...)
	return template
}
