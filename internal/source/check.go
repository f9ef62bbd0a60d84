package source

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardsql"
	"github.com/weirproject/weir/internal/setting"
)

// NamePattern is what the name of a source, a part or a switch looks like.
// Such a name is safe in a header, a URL and a metric.
var NamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

// CheckName reports a name that does not fit [NamePattern].
func CheckName(r setting.Report, name string) {
	if !NamePattern.MatchString(name) {
		r.Errorf("%q is not a name: up to 64 letters, digits, _ and -, starting with a letter or _", name)
	}
}

// CheckHeader reports a header that a config may not set or forward.
func CheckHeader(r setting.Report, name, value string) {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		r.Errorf("%q is not a header's name", name)
	case IsHopHeader(http.CanonicalHeaderKey(name)) || strings.EqualFold(name, "Content-Length"):
		r.Errorf("%s describes one connection, so Weir sets it", name)
	case !httpguts.ValidHeaderFieldValue(value):
		r.Errorf("the value of %s has a line break or another control character", name)
	}
}

// Check reports what is wrong with the sources, and what is likely to hurt.
// It connects to none of them.
func (c Configs) Check(r setting.Report) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		CheckName(r.At(name), name)
		c[name].check(r.At(name))
		c.auditConnections(r.At(name), c[name])
	}
}

// CheckFaults reports guard's findings about its own settings.
func CheckFaults(r setting.Report, faults []*guard.ConfigError) {
	for _, fault := range faults {
		r.At(fault.Path...).Errorf("%s", fault.Message)
	}
}

func (c Config) check(r setting.Report) {
	kind := c.Kind()
	if kind == "" {
		r.Errorf("needs exactly one of http, grpc, postgres, mysql, sqlite and redis")
		return
	}
	if faults := c.WithDefaults().Guard.Faults(); len(faults) > 0 {
		CheckFaults(r, faults)
		return
	}
	c.checkKeysFit(r, kind)
	if c.ClusterMaxInFlight != 0 || c.ClusterReplicas != 0 {
		if c.ClusterReplicas < 0 || c.ClusterMaxInFlight < max(c.ClusterReplicas, 1) {
			r.At("cluster_max_in_flight").Errorf("must be above zero, and leave a slot for each of cluster_replicas")
		}
	}
	c = c.WithDefaults()
	setting.Positive(r, "max_body", c.MaxBody)
	setting.Positive(r.At("pool"), "size", c.Pool.Size)
	setting.Positive(r.At("pool"), "idle", c.Pool.Idle)
	setting.Positive(r.At("pool"), "lifetime", c.Pool.Lifetime)
	switch {
	case kind != HTTP && c.Pool.Size != c.Guard.MaxInFlight:
		r.At("pool", "size").Errorf("this pool follows its gate, so that nobody queues twice; set max_in_flight instead")
	case c.Pool.Size > 0 && c.Pool.Size < c.Guard.MaxInFlight:
		r.At("pool", "size").Warnf("the gate (max_in_flight: %d) is wider than this pool of %d, so admitted calls queue again; make them equal",
			c.Guard.MaxInFlight, c.Pool.Size)
	}
	for name, value := range c.Headers {
		CheckHeader(r.At("headers", name), name, value)
	}
	if _, err := c.TLS.Load(); err != nil {
		r.At("tls").Errorf("%v", err)
	}
	if c.DescriptorSet != "" {
		if _, err := ReadSchema(c.DescriptorSet); err != nil {
			r.At("descriptor_set").Errorf("%v", err)
		}
	}
	if c.Secret != "" {
		if _, err := standardwebhooks.NewWebhook(c.Secret); err != nil {
			r.At("secret").Errorf("is not a Standard Webhooks secret: whsec_ and then base64")
		}
	}
	if err := c.checkAddress(kind); err != nil {
		r.At(string(kind)).Errorf("%v", err)
	}
}

func (c Config) checkAddress(kind Kind) (err error) {
	switch kind {
	case HTTP:
		_, err = c.baseURL()
	case GRPC:
		err = c.checkGRPCTarget()
	case Postgres, MySQL:
		_, err = c.connector(nil)
	case Redis:
		_, err = c.redisOptions(nil)
	}
	return err
}

// checkKeysFit refuses a setting that the kind would ignore.
func (c Config) checkKeysFit(r setting.Report, kind Kind) {
	for _, key := range []struct {
		name  string
		set   bool
		kinds []Kind
	}{
		{"headers", c.Headers != nil, []Kind{HTTP, GRPC}},
		{"h2c", c.H2C, []Kind{HTTP}},
		{"secret", c.Secret != "", []Kind{HTTP}},
		{"descriptor_set", c.DescriptorSet != "", []Kind{GRPC}},
		{"tls", c.TLS != nil, []Kind{HTTP, GRPC, MySQL, Redis}},
		{"pool", c.Pool != Pool{}, []Kind{HTTP, Postgres, MySQL, Redis}},
		{"server", c.Server != nil, []Kind{Postgres, MySQL, Redis}},
	} {
		if key.set && !slices.Contains(key.kinds, kind) {
			r.At(key.name).Errorf("is for sources of kind %s, not %s", key.kinds, kind)
		}
	}
}

// auditConnections adds up the pools of every source on the same server.
func (c Configs) auditConnections(r setting.Report, config Config) {
	server := config.Server
	if server == nil {
		return
	}
	heldBack, replicas := *cmp.Or(server.HeldBack, new(0.2)), cmp.Or(server.Replicas, 1)
	if server.MaxConnections <= 0 || replicas < 0 || heldBack < 0 || heldBack >= 1 {
		r.At("server").Errorf("needs max_connections and replicas above zero, and held_back from 0 to under 1")
		return
	}
	pooled := 0
	for _, other := range c {
		if other.host() == config.host() {
			pooled += other.WithDefaults().Pool.Size
		}
	}
	if fits := guardsql.PoolSize(server.MaxConnections, heldBack, replicas); pooled > fits {
		r.At("server").Warnf("%d replicas with %d pooled connections each open %d, past the server's %d less %.0f%% held back; %d each would fit",
			replicas, pooled, replicas*pooled, server.MaxConnections, heldBack*100, fits)
	}
}

// host returns the server in the source's URL, or else the whole address.
func (c Config) host() string {
	_, address := c.Address()
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		return u.Host
	}
	return address
}
