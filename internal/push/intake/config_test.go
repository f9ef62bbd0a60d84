package intake

import (
	"strings"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/setting"
)

func TestCheckNamesTheKeyAndTheCause(t *testing.T) {
	brokers, names := []string{"kafka:9092"}, []string{"push"}
	for _, c := range []struct {
		input Input
		want  string
	}{
		{Input{Kafka: brokers, Topics: names, SASL: &SASL{"SCRAM-SHA-512", "weir", "secret"}}, ""},
		{Input{Redis: "redis://queue:6379", Streams: names}, ""},
		{Input{}, "main: needs either"},
		{Input{Kafka: brokers, Redis: "redis://queue"}, "main: needs either"},
		{Input{Kafka: []string{"kafka"}, Topics: names}, "main.kafka.0: a broker is"},
		{Input{Kafka: brokers}, "main.topics: must list"},
		{Input{Kafka: brokers, Topics: []string{"push.*"}}, "main.topics.0: a topic's name"},
		{Input{Kafka: brokers, Topics: names, Streams: names}, "main.streams: is for redis"},
		{Input{Kafka: brokers, Topics: names, Takeover: time.Millisecond}, "main.takeover: must be"},
		{Input{Kafka: brokers, Topics: names, SASL: &SASL{"kerberos", "weir", "secret"}}, "main.sasl.mechanism: "},
		{Input{Kafka: brokers, Topics: names, SASL: &SASL{"plain", "weir", "secret"}}, "main.sasl: without tls"},
		{Input{Redis: "queue:6379", Streams: names}, "main.redis: must look like"},
		{Input{Redis: "redis://queue", Streams: []string{"a", "a"}}, `main.streams.1: "a" is listed twice`},
		{Input{Redis: "redis://:secret@Cache/3", Streams: names}, "main.redis: is the cluster's own"},
	} {
		report, config := setting.NewReport(), Config{"main": c.input}
		config.Check(report)
		config.CheckApart(report, "redis://cache:6379")
		var got []string
		for _, f := range report.Findings() {
			got = append(got, strings.Join(f.Path, ".")+": "+f.Message)
		}
		if text := strings.Join(got, "\n"); len(got) != min(len(c.want), 1) || !strings.HasPrefix(text, c.want) || strings.Contains(text, "secret") {
			t.Errorf("%+v: got %q, want %q", c.input, text, c.want)
		}
	}
}

func TestFingerprintTellsARecordFromOneThatTookItsPlace(t *testing.T) {
	seen := map[string]bool{}
	for _, r := range []record{
		{origin: "t/0@1", stamp: 5, value: []byte("a")}, {origin: "t/0@1", stamp: 6, value: []byte("a")},
		{origin: "t/0@1", stamp: 5, value: []byte("b")}, {origin: "t/0@2", stamp: 5, value: []byte("a")},
	} {
		if seen[r.fingerprint()] {
			t.Errorf("%+v looks like another record", r)
		}
		seen[r.fingerprint()] = true
	}
}
