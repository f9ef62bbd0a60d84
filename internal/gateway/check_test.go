package gateway_test

import (
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/config"
	"github.com/weirproject/weir/internal/gateway"
	"github.com/weirproject/weir/internal/gateway/call"
	"github.com/weirproject/weir/internal/setting"
)

const sources = `
sources:
  web: {http: "http://web", timeout: 100ms, headers: {X-Key: k}}
  db: {postgres: "postgres://db/app", timeout: 100ms}
  my: {mysql: "mysql://my/app"}
  cache: {redis: "redis://cache"}
  recs: {grpc: "recs:9000"}
`

// findings returns what loading says, one a line.
func findings(text string) string {
	_, problems := config.Load(config.Source{File: "weir.yaml", Text: []byte(text)}, "")
	var lines []string
	for _, problem := range problems {
		kind := "error"
		if problem.Warning {
			kind = "warning"
		}
		lines = append(lines, kind+" "+strings.Join(problem.Path, ".")+": "+problem.Message)
	}
	return strings.Join(lines, "\n")
}

// expect wants one finding that has each piece of want between its "…", or for "" none.
func expect(t *testing.T, text, want string) {
	t.Helper()
	got := findings(text)
	ok := (got == "") == (want == "") && !strings.Contains(got, "\n")
	for piece := range strings.SplitSeq(want, "…") {
		ok = ok && strings.Contains(got, piece)
	}
	if !ok {
		t.Errorf("%s\n got: %s\nwant: %s", strings.TrimPrefix(text, sources), got, want)
	}
}

func TestPartsAreCheckedAtLoad(t *testing.T) {
	for part, want := range map[string]string{
		`from: web, get: /`:                                      "",
		`from: cache, command: [blpop, jobs, 0]`:                 "error…a.command…would block",
		`from: cache, command: [XREAD, BLOCK, 0, STREAMS, s, $]`: "error…a.command…would block",
		`from: cache, command: [XREAD, STREAMS, block, 0]`:       "",
		`from: web, get: /, pik: [id]`:                           "error…a.pik: unknown key",
		`from: web, get: /, pick: []`:                            "error…a.pick: must list the fields",
		`from: web, get: /, pick: ~`:                             "error…a.pick: must list the fields",
		`from: nowhere, get: /`:                                  "error…a.from: must name a source",
		`from: web`:                                              "error…exactly one of: delete, deliver, get",
		`from: db, get: /`:                                       "error…exactly one of: exec, many, one",
		`from: web, get: /, body: 1`:                             "error…a.body: does not go with get",
		`from: web, get: "/{path.x}"`:                            "error…a.get…has no {x}",
		`from: web, get: "/{parts.b.x}"`:                         `error…no part "b"`,
		`from: web, get: /, after: [b]`:                          `error…a.after…no part "b"`,
		`from: web, get: "/{parts.a.x}"`:                         "error…wait for each other: a → a",
		`from: web, get: /, when: yes`:                           "error…a.when…must be one reference",
		`from: web, get: /, when: {auth.sub}`:                    "error…a.when…quote it",
		`from: web, get: /, pass_errors: [200]`:                  "error…400 to 599",
		`from: web, get: /, fallback: {}`:                        "error…needs stale, value or file",
		`from: web, get: /, fallback: {file: no.json}`:           "error…fallback.file…no.json",
		`from: web, get: /, forward_headers: [Upgrade]`:          "error…describes one connection",
		`from: web, get: /, forward_headers: [x-key]`:            "error…both forwarded and set by the source",
		`from: web, post: /, cache: 1s`:                          "error…a.cache…never cached",
		`from: web, post: /, fallback: {stale: 1m}`:              "error…fallback.stale…served stale",
		`from: web, post: /, read_only: true, cache: 1s`:         "",
		`from: web, deliver: /, body: 1, idempotency_key: k`:     "error…needs a reference",
		`from: db, one: "select $1", args: [{auth.sub}]`:         "error…a.args.0…quote it",
		`from: db, one: "select '{auth.sub}'"`:                   "error…bound parameters only",
		`from: db, one: "select $2", args: [1]`:                  "error…has 2 parameters…args has 1",
		`from: db, one: "select 1; drop table t"`:                "error…must be one statement",
		`from: db, one: "select '$1;x', a ? 'b'; -- $2"`:         "",
		`from: my, one: "select ?, $1", args: [1]`:               "error…mixes",
		`from: db, exec: "delete from t", cache: 1s`:             "error…never cached",
		`from: cache, command: [INCR, n], cache: 1s`:             "error…never cached",
		`from: cache, command: ["{query.c}", n]`:                 "error…a command's name",
		`from: cache, command: [select, 1]`:                      "error…other requests share",
		`from: cache, command: [EVAL, "{query.c}", 0]`:           "error…would run as code",
		`from: recs, call: ForUser`:                              "error…a service and a method",

		`from: web, post: /, idempotent: true`:                                     "warning…may be made twice",
		`from: web, post: /, idempotent: true, forward_headers: [Idempotency-Key]`: "",
		`from: web, get: /, timeout: 3s`:                                           "warning…timeout of 3s cannot fit the 1.98s",
	} {
		expect(t, sources+"gateway: {routes: {GET /: {parts: {a: {"+part+"}}}}}", want)
	}
}

func TestRoutesAreCheckedAtLoad(t *testing.T) {
	const read, write = "{from: web, get: /}", "{from: web, put: /}"
	for routes, want := range map[string]string{
		`/all: {proxy: web}`:                                        "",
		`/all: {parts: {a: ` + read + `}}`:                          "error…must be a method",
		`get /a: {proxy: web}`:                                      "error…must be a method",
		`"GET /{a}": {proxy: web}, "GET /{b}": {proxy: web}`:        "error…conflicts with",
		`GET /a: {}`:                                                "error…either parts or proxy",
		`GET /a: {proxy: db}`:                                       "error…only http can be proxied",
		`GET /a: {proxy: web, status: 201}`:                         "error…status: is for a route with parts",
		`GET /a: {proxy: web, class: bulk}`:                         `error…no class "bulk"`,
		`GET /a: {proxy: web, rate_limit: {per: x, rate: 1/s}}`:     "error…rate_limit.per",
		`GET /a: {proxy: web, rate_limit: {per: address}}`:          "error…rate_limit.rate: is required",
		`GET /a: {parts: {"a,b": ` + read + `}}`:                    "error…is not a name",
		`PUT /a: {fallback: {value: 1}, parts: {a: ` + write + `}}`: "error…cannot fall back as a whole",
		`GET /a: {parts: {a: {from: web, get: /, after: [b]}, b: {from: web, get: "/{parts.a}"}}}`: "error…a → b → a",

		`GET /a: {proxy: web, budget: 1m}`:                                                                            "warning…longer than shutdown.grace",
		`GET /a: {budget: 12ms, parts: {a: {from: recs, call: a.B/C}}}`:                                               "warning…can never start",
		`GET /a: {budget: 200ms, parts: {a: ` + read + `, b: ` + read + `}}`:                                          "",
		`GET /a: {budget: 200ms, parts: {a: ` + read + `, b: {from: web, get: "/{parts.a}"}}}`:                        "warning…along a → b add up to 200ms…180ms",
		`PUT /a: {parts: {a: ` + write + `, b: ` + write + `}}`:                                                       "warning…parts.b: writes at the same time as a",
		`PUT /a: {parts: {a: ` + write + `, b: {from: web, get: /, after: [a]}, c: {from: web, put: /, after: [b]}}}`: "",
	} {
		expect(t, sources+"gateway: {routes: {"+routes+"}}", want)
	}
	expect(t, `gateway: {cors: {origins: ["*"], credentials: true}}`, "error…every site")
	expect(t, `gateway: {cors: {origins: ["https://app.example.com/"]}}`, "error…is not an origin")
}

func TestSourcesAreCheckedAtLoad(t *testing.T) {
	for source, want := range map[string]string{
		`timeout: 1s`:                                                         "error…exactly one of http",
		`http: "http://a", redis: "redis://a"`:                                "error…exactly one of http",
		`http: "a:80"`:                                                        "error…starts with http://",
		`grpc: "http://a:80"`:                                                 "error…a host and port",
		`postgres: "postgres://u:hidden@a:x/d"`:                               "error…is not a PostgreSQL URL",
		`http: "http://a", max_in_flight: -1`:                                 "error…a.max_in_flight: must be above zero",
		`http: "https://a", tls: {ca: no.pem}`:                                "error…no.pem",
		`redis: "redis://a", h2c: true`:                                       "error…a.h2c…not redis",
		`grpc: "a:1", descriptor_set: check.go`:                               "error…is not a descriptor set",
		`mysql: "mysql://a/d", pool: {size: 8}`:                               "error…set max_in_flight instead",
		`http: "http://a", pool: {size: 8}`:                                   "warning…is wider than this pool of 8",
		`mysql: "mysql://a/d", server: {max_connections: 2000, replicas: 25}`: "",
		`mysql: "mysql://a/d", max_in_flight: 65, server: {max_connections: 2000, replicas: 25}`: "warning…open 1625…64 each would fit",
	} {
		expect(t, "sources: {a: {"+source+"}}", want)
	}
}

func TestADeliveryNeedsAKnownLane(t *testing.T) {
	part := gateway.Part{Call: call.Config{Lane: "fast"}}
	r := setting.NewReport()
	gateway.Config{Routes: map[string]gateway.Route{"POST /": {Parts: map[string]gateway.Part{"a": part}}}}.CheckLanes(r, []string{"light"})
	if found := r.Findings(); len(found) != 1 || !strings.Contains(found[0].Message, `no lane "fast"`) {
		t.Error(found)
	}
}
