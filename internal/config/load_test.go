package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/store"
)

func load(text string) (*Config, Problems) { return Load(Source{"weir.yaml", []byte(text)}, "") }

func TestAFileThatSaysNothingGivesTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "admin:\nlinks: {}\n", "\ufeffshutdown:\r\n  delay: 5s\r\n"} {
		cfg, problems := load(text)
		if len(problems) > 0 || cfg.Admin.Listen != "127.0.0.1:8090" || cfg.Shutdown.Grace != 10*time.Second {
			t.Errorf("%q: %v, admin at %q", text, problems, cfg.Admin.Listen)
		}
	}
}

func TestAMistakeIsNamedWithItsFileAndLine(t *testing.T) {
	for text, want := range map[string]string{
		"\nlinks:\n  lisen: x":                    "weir.yaml:3: links.lisen: unknown key; this place takes",
		"shutdown: {grace: 10}":                   "weir.yaml:1: shutdown.grace: must be a duration with its unit",
		"shutdown:\n  grace: 0s":                  "weir.yaml:2: shutdown.grace: must be above zero",
		"admin: {max_connections: 1.9}":           "admin.max_connections: must be a whole number",
		"admin: {key: short}":                     "admin.key: is 5 bytes long",
		"admin: {key: {auth.sub}}":                `quote it: "{auth.sub}"`,
		"admin: {listen: 8090}":                   `admin.listen: "8090" is not a host and port`,
		"admin: {tls: {cert: a, key: b}}":         "admin.tls: open /",
		"admin: {}\nadmin: {}":                    "weir.yaml:2: admin: is already set on line 1",
		"auth:\n  secret: ${WEIR_TEST_UNSET}":     "weir.yaml:2: auth.secret: the environment variable WEIR_TEST_UNSET is not set",
		"auth: {jwks: 'https://id.example/k'}":    "needs issuer and audience",
		"trusted_proxies:\n- 10.0.0.0/8\n- lb":    `weir.yaml:3: trusted_proxies.1: "lb" is not an address`,
		"trusted_proxies: 10.0.0.0/8":             "must be a list",
		"database: postgres://u:hunter2@db/app":   "PostgreSQL can only be one of the sources",
		"database: mysql://u:hunter2/@db/app":     "database: must look like",
		"redis: redis://:hunter2@cache":           "needs a MySQL database too",
		"redis: redis://c\ndatabase: mysql://d/w": "needs admin.key too",
		"links: {}\n---\npush: {}":                "a second YAML document",
		"links:\n\tlisten: x":                     "weir.yaml:2: ",
		"admin: &a {<<: *a}":                      "too deeply nested",
		"- links":                                 "must be a map",
	} {
		_, problems := load(text)
		err := problems.Err()
		if err == nil || !strings.Contains(err.Error(), want) || strings.ContainsAny(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestEveryMistakeIsReported(t *testing.T) {
	if _, problems := load("a: 1\nadmin: {b: 2}\nshutdown: {delay: soon}"); len(problems) != 3 {
		t.Errorf("got %v", problems)
	}
}

func TestTheEnvironmentFillsValuesAndCannotChangeTheStructure(t *testing.T) {
	const password = "p@ss/w:rd#?%20 ${X}"
	secret := strings.Repeat("1", 32) + "\nadmin: {listen: \"0.0.0.0:1\"}"
	t.Setenv("PASSWORD", password)
	t.Setenv("SECRET", secret)
	t.Setenv("N", "12")
	cfg, problems := load(`
database: mysql://weir:${PASSWORD}@db/weir
auth:
  secret: ${SECRET}
  issuer: ${N}
  audience: $${N}
admin: &listener {max_connections: "${N}", timeouts: {idle: "${N}s"}}
diagnostics: {<<: *listener}
`)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	database, _ := store.ParseMySQLURL(cfg.Database)
	got := fmt.Sprintln(database.Passwd, cfg.Auth.Secret, cfg.Auth.Issuer, cfg.Auth.Audience, cfg.Admin.Listen,
		cfg.Diagnostics.MaxConnections, cfg.Diagnostics.Timeouts.Idle, cfg.Diagnostics.Timeouts.Read)
	if want := fmt.Sprintln(password, secret, "12 ${N} 127.0.0.1:8090 12 12s 5s"); got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestListenHostMovesEveryListenerAndIsAudited(t *testing.T) {
	cfg, problems := Load(Source{}, "0.0.0.0")
	for _, listener := range cfg.listeners() {
		if !strings.HasPrefix(listener.Listen, "0.0.0.0:") {
			t.Errorf("a listener stayed at %s", listener.Listen)
		}
	}
	text := fmt.Sprint(problems)
	if problems.Err() != nil || !strings.Contains(text, "admin.listen") || !strings.Contains(text, "diagnostics.listen") {
		t.Errorf("got %s", text)
	}
}

func TestACapAboveTheDescriptorLimitIsAudited(t *testing.T) {
	if _, problems := load("push: {max_connections: 4000000000}"); len(problems) != 1 || !strings.Contains(problems[0].Message, "open files") {
		t.Errorf("got %v", problems)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("admin: &a {listen: ':1'}\ndiagnostics: {<<: [*a]}")
	f.Add("sources: {s: {http: 'http://s'}}\ngateway: {routes: {GET /a: {parts: {p: {from: s, get: '/{query.x}'}}}}}")
	f.Fuzz(func(t *testing.T, text string) {
		_, problems := load(text)
		for _, problem := range problems {
			if problem.Message == "" {
				t.Errorf("a problem without a message: %+v", problem)
			}
		}
	})
}
