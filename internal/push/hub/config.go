package hub

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/setting"
)

// Config is the part of the push section that concerns channels and sessions.
type Config struct {
	Namespaces map[string]Namespace `yaml:"namespaces"` // adds to, or overrides, the built-in ones

	MaxMessageSize        setting.Size  `yaml:"max_message_size"`
	MaxConnectionsPerUser int           `yaml:"max_connections_per_user"`
	MaxSubscriptions      int           `yaml:"max_subscriptions"` // of one connection
	CommandRate           int           `yaml:"command_rate"`      // a second, on one connection
	CommandTimeout        time.Duration `yaml:"command_timeout"`
	RefreshGrace          time.Duration `yaml:"refresh_grace"` // how long a connection outlives its token
	LatestMemory          setting.Size  `yaml:"latest_memory"` // the current values of all `latest` channels
	IdempotencyTTL        time.Duration `yaml:"idempotency_ttl"`
	RepairInterval        time.Duration `yaml:"repair_interval"` // with several nodes: the longest between two checks against the inbox
	RedisTimeout          time.Duration `yaml:"redis_timeout"`   // with several nodes: for one exchange with Redis
}

// Delivery decides what a slow or absent client gets.
type Delivery string

// The kinds of delivery.
const (
	Durable Delivery = "durable" // stored; the client catches up in order
	Latest  Delivery = "latest"  // the newest value replaces the others
	Acked   Delivery = "acked"   // stored, and sent until the user acknowledges it
	Live    Delivery = "live"    // not stored; a client that cannot keep up is disconnected
)

// Access says who may subscribe without a subscription token.
type Access string

// The kinds of access.
const (
	TokenOnly     Access = "token"
	Authenticated Access = "authenticated"
	Anyone        Access = "anyone" // also lets clients connect without a token
)

// Namespace holds the settings of the channels with one prefix. What is left
// out takes its default.
type Namespace struct {
	Delivery      Delivery        `yaml:"delivery"`
	Subscribe     Access          `yaml:"subscribe"`
	Retention     inbox.Retention `yaml:"retention"`
	Redelivery    Redelivery      `yaml:"redelivery"`
	Presence      bool            `yaml:"presence"`
	JoinLeave     bool            `yaml:"join_leave"`
	ClientPublish bool            `yaml:"client_publish"` // subscribers may publish
	Binary        bool            `yaml:"binary"`         // payloads need not be JSON; protobuf clients only
}

// Redelivery is the back-off of an unacknowledged notice. It doubles from First to Max.
type Redelivery struct {
	First time.Duration `yaml:"first"`
	Max   time.Duration `yaml:"max"`
}

// defaultNamespace holds the channels that have no prefix.
const defaultNamespace = "default"

var (
	builtIn       = map[string]Delivery{defaultNamespace: Durable, "state": Latest, "notice": Acked, "live": Live}
	namespaceName = regexp.MustCompile(`^[-\w.]+$`)
)

// DefaultConfig returns the settings that hold where weir.yaml is silent.
func DefaultConfig() Config {
	return Config{
		MaxMessageSize:        64 * setting.KiB,
		MaxConnectionsPerUser: 64,
		MaxSubscriptions:      128,
		CommandRate:           200,
		CommandTimeout:        4 * time.Second, // before the SDKs' five seconds end
		RedisTimeout:          time.Second,
		RefreshGrace:          25 * time.Second,
		LatestMemory:          64 * setting.MiB,
		IdempotencyTTL:        24 * time.Hour,
		RepairInterval:        30 * time.Second,
	}
}

func (n Namespace) withDefaults(name string) Namespace {
	n.Delivery = cmp.Or(n.Delivery, builtIn[name], Durable)
	n.Subscribe = cmp.Or(n.Subscribe, TokenOnly)
	n.Retention.Age = cmp.Or(n.Retention.Age, 7*24*time.Hour)
	if n.Delivery == Acked {
		n.Retention.Count = cmp.Or(n.Retention.Count, 1000)
	}
	n.Retention.Count = cmp.Or(n.Retention.Count, 10_000)
	n.Redelivery.First = cmp.Or(n.Redelivery.First, 5*time.Second)
	n.Redelivery.Max = cmp.Or(n.Redelivery.Max, max(5*time.Minute, n.Redelivery.First))
	return n
}

func (n *Namespace) stored() bool { return n.Delivery == Durable || n.Delivery == Acked }

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	setting.Positive(r, "max_message_size", c.MaxMessageSize)
	setting.Positive(r, "max_connections_per_user", c.MaxConnectionsPerUser)
	setting.Positive(r, "max_subscriptions", c.MaxSubscriptions)
	setting.Positive(r, "command_rate", c.CommandRate)
	setting.Positive(r, "command_timeout", c.CommandTimeout)
	setting.Positive(r, "redis_timeout", c.RedisTimeout)
	setting.Positive(r, "refresh_grace", c.RefreshGrace)
	setting.Positive(r, "latest_memory", c.LatestMemory)
	setting.Positive(r, "idempotency_ttl", c.IdempotencyTTL)
	setting.Positive(r, "repair_interval", c.RepairInterval)
	for _, name := range slices.Sorted(maps.Keys(c.Namespaces)) {
		c.Namespaces[name].check(r.At("namespaces", name), name)
	}
}

func (n Namespace) check(r setting.Report, name string) {
	if !namespaceName.MatchString(name) {
		r.Errorf("a namespace's name has only letters, digits, '-', '_' and '.'; channels with no prefix belong to %q", defaultNamespace)
	}
	full := n.withDefaults(name)
	if !slices.Contains([]Delivery{Durable, Latest, Acked, Live}, full.Delivery) {
		r.At("delivery").Errorf("%q is not durable, latest, acked or live", n.Delivery)
		return
	}
	if !slices.Contains([]Access{TokenOnly, Authenticated, Anyone}, full.Subscribe) {
		r.At("subscribe").Errorf("%q is not token, authenticated or anyone", n.Subscribe)
	}
	if n.Retention != (inbox.Retention{}) && !full.stored() {
		r.At("retention").Errorf("%s messages are not stored; set delivery to durable or acked", full.Delivery)
	}
	if n.Redelivery != (Redelivery{}) && full.Delivery != Acked {
		r.At("redelivery").Errorf("only acked messages are sent again")
	}
	setting.Positive(r.At("retention"), "age", full.Retention.Age)
	setting.Positive(r.At("retention"), "count", full.Retention.Count)
	setting.Positive(r.At("redelivery"), "first", full.Redelivery.First)
	if full.Redelivery.Max < full.Redelivery.First {
		r.At("redelivery", "max").Errorf("must not be less than first")
	}
	if n.ClientPublish && full.Subscribe == Anyone {
		r.At("client_publish").Warnf("with subscribe: anyone, anyone on the network may publish")
	}
}
