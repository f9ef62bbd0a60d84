package intake

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

// maxStreams bounds an input's streams, each of which holds a connection.
const maxStreams = 64

// Config is push.inputs: the queues to publish from, by name.
type Config map[string]Input

// Input is one Kafka cluster or one Redis.
type Input struct {
	Kafka  []string    `yaml:"kafka"` // brokers to start from, as host:port
	Topics []string    `yaml:"topics"`
	TLS    *source.TLS `yaml:"tls"`
	SASL   *SASL       `yaml:"sasl"`

	Redis   string   `yaml:"redis"`
	Streams []string `yaml:"streams"`

	Group    string        `yaml:"group"`    // the consumer group; default weir
	Takeover time.Duration `yaml:"takeover"` // how long a silent node keeps its share; default 10s
}

// SASL is how to sign in to Kafka.
type SASL struct {
	Mechanism string `yaml:"mechanism"` // plain, scram-sha-256 or scram-sha-512
	User      string `yaml:"user"`
	Password  string `yaml:"password"`
}

func (s *SASL) mechanism() (sasl.Mechanism, error) {
	switch strings.ToLower(s.Mechanism) {
	case "plain":
		return plain.Auth{User: s.User, Pass: s.Password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: s.User, Pass: s.Password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("%q is not plain, scram-sha-256 or scram-sha-512", s.Mechanism)
}

func (in Input) withDefaults() Input {
	in.Group = cmp.Or(in.Group, "weir")
	in.Takeover = cmp.Or(in.Takeover, 10*time.Second)
	return in
}

var (
	inputName = regexp.MustCompile(`^[-\w.]{1,64}$`)
	topicName = regexp.MustCompile(`^[-\w.]{1,249}$`)
)

// Check reports what is wrong with c.
func (c Config) Check(r setting.Report) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		in, r := c[name].withDefaults(), r.At(name)
		if !inputName.MatchString(name) {
			r.Errorf("an input's name has 1 to 64 letters, digits, '-', '_' and '.'")
		}
		if in.Takeover < time.Second {
			r.At("takeover").Errorf("must be at least 1s")
		}
		switch {
		case (len(in.Kafka) == 0) == (in.Redis == ""):
			r.Errorf("needs either kafka, a list of brokers, or redis, a URL")
		case in.Redis != "":
			in.checkRedis(r)
		default:
			in.checkKafka(r)
		}
	}
}

// CheckApart refuses an input on the cluster's own Redis, which may be flushed
// at any moment.
func (c Config) CheckApart(r setting.Report, clusterRedis string) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		if url := c[name].Redis; url != "" && serverOf(url) == serverOf(clusterRedis) {
			r.At(name, "redis").Errorf("is the cluster's own Redis, which holds only what may be lost; give the streams a Redis of their own")
		}
	}
}

// serverOf returns the host and port of a Redis URL.
func serverOf(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return text
	}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), "6379"))
}

func (in Input) checkKafka(r setting.Report) {
	for i, broker := range in.Kafka {
		if _, port, err := net.SplitHostPort(broker); err != nil || strings.Trim(port, "0123456789") != "" || port == "" {
			r.At("kafka", strconv.Itoa(i)).Errorf("a broker is a host and a port, such as kafka:9092")
		}
	}
	checkNames(r, "topics", in.Topics, topicName.MatchString, "a topic's name has 1 to 249 letters, digits, '-', '_' and '.'")
	if len(in.Streams) > 0 {
		r.At("streams").Errorf("is for redis; kafka has topics")
	}
	if _, err := in.TLS.Load(); err != nil {
		r.At("tls").Errorf("%v", err)
	}
	if in.SASL == nil {
		return
	}
	if _, err := in.SASL.mechanism(); err != nil {
		r.At("sasl", "mechanism").Errorf("%v", err)
	}
	if in.SASL.User == "" || in.SASL.Password == "" {
		r.At("sasl").Errorf("needs a user and a password")
	}
	if in.TLS == nil && strings.EqualFold(in.SASL.Mechanism, "plain") {
		r.At("sasl").Warnf("without tls, plain sends the password in the clear")
	}
}

func (in Input) checkRedis(r setting.Report) {
	if _, err := cluster.ParseRedisURL(in.Redis); err != nil {
		r.At("redis").Errorf("%v", err)
	}
	checkNames(r, "streams", in.Streams, func(name string) bool { return name != "" && len(name) <= 255 }, "a stream's name has 1 to 255 bytes")
	if len(in.Streams) > maxStreams {
		r.At("streams").Errorf("may list %d streams; add another input for more", maxStreams)
	}
	if len(in.Topics) > 0 {
		r.At("topics").Errorf("is for kafka; redis has streams")
	}
	if in.TLS != nil || in.SASL != nil {
		r.Errorf("tls and sasl are for kafka; for redis, write rediss://user:password@host")
	}
}

func checkNames(r setting.Report, key string, names []string, valid func(string) bool, rule string) {
	if len(names) == 0 {
		r.At(key).Errorf("must list at least one name")
	}
	for i, name := range names {
		if !valid(name) {
			r.At(key, strconv.Itoa(i)).Errorf("%s", rule)
		} else if slices.Contains(names[:i], name) {
			r.At(key, strconv.Itoa(i)).Errorf("%q is listed twice", name)
		}
	}
}
