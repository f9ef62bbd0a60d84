package push_test

import (
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/config"
)

func TestAConfigThatCannotWorkNamesItsKey(t *testing.T) {
	for section, want := range map[string]string{
		`{namespaces: {room: {delivery: durable, retention: {age: 720h, count: 10000}}, live: {subscribe: authenticated}}}`: "",
		`{allowed_origins: ["*", "https://*.example.com"], queue: {size: 64KiB}}`:                                           "",

		`{namespaces: {room: {delivery: forever}}}`:                  "push.namespaces.room.delivery",
		`{namespaces: {room: {subscribe: everyone}}}`:                "push.namespaces.room.subscribe",
		`{namespaces: {room: {presense: true}}}`:                     "presense",
		`{namespaces: {"a:b": {}}}`:                                  "only letters",
		`{namespaces: {live: {retention: {count: 5}}}}`:              "not stored",
		`{namespaces: {room: {retention: {count: -1}}}}`:             "push.namespaces.room.retention.count",
		`{namespaces: {notice: {redelivery: {first: 2m, max: 1m}}}}`: "redelivery.max",
		`{max_message_size: 1MiB}`:                                   "so that every message fits",
		`{queue: {total: 256KiB}}`:                                   "push.queue.total",
		`{allowed_origins: ["example.com"]}`:                         "not an origin",
		`{allowed_origins: ["https://example.com/"]}`:                "not an origin",
		`{ping_interval: 10ms}`:                                      "push.ping_interval",
	} {
		_, problems := config.Load(config.Source{Text: []byte("push: " + section)}, "")
		if err := problems.Err(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", section, err, want)
		}
	}
}
