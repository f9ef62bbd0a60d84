package gateway_test

import (
	"fmt"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

func TestRedisParts(t *testing.T) {
	t.Parallel()
	g := start(t, `
sources:
  r: {redis: %q, max_body: 1KiB, `+patient+`}
gateway:
  budget: 40s
  routes:
    PUT /{key}:
      public: true
      parts:
        set: {from: r, command: [SET, "doc:{path.key}", "{body.text}"]}
        count: {from: r, command: [EVAL, "local keys = {KEYS[1]} return redis.call('INCR', keys[1])", 1, count], after: [set]}
    GET /:
      public: true
      parts:
        a: {from: r, command: [mget, "{query.key}"], json: true}
    GET /hash: {public: true, parts: {a: {from: r, command: [HGETALL, "{query.key}"]}}}
`, testbed.StartRedis(t).URL)
	g.send("PUT /a%0D%0AFLUSHALL%20b", `{"text":"{\"n\": 9007199254740993}"}`).is(200, `{"set":"OK","count":1}`)
	g.send("PUT /text", `{"text":"no JSON"}`).is(200, `{"set":"OK","count":2}`)
	g.send("PUT /large", fmt.Sprintf(`{"text":"\"%2000s\""}`, "")).is(200, `{"set":"OK","count":3}`)
	g.send("PUT /list", `{"text":["v","EX","1"]}`).fails(400, "invalid", "set")
	g.get("/?key=doc:a%0D%0AFLUSHALL%20b&key=none").is(200, `{"a":[{"n":9007199254740993},null]}`)
	g.get("/?key=doc:text").fails(502, "declined", "a")
	g.get("/hash?key=doc:text").fails(502, "declined", "a")
	g.get("/hash?key=none").is(200, `{"a":{}}`)
	if opened := g.Metric("weir_guard_pool_opened_total", `dependency="r"`); opened != 1 {
		t.Errorf("one caller opened %v connections", opened)
	}
	g.get("/?key=doc:large").fails(502, "declined", "a")
	g.get("/?key=none").is(200, `{"a":[null]}`) // and not the rest of that reply
}

func TestARedisReadIsRetriedAfresh(t *testing.T) {
	t.Parallel()
	g := start(t, `
sources:
  r: {redis: %q, retry: {attempts: 2}, `+patient+`}
gateway:
  routes:
    GET /:
      public: true
      budget: 40s
      parts:
        a: {from: r, read_only: true, command: [EVAL, "return redis.call('INCR', 'n') == 1 and redis.error_reply('LOADING still') or 7", 0]}
`, testbed.StartRedis(t).URL)
	g.get("/").is(200, `{"a":7}`)
}

func TestOneHugeValueIsNotReadAndBlamesNobody(t *testing.T) {
	t.Parallel()
	const huge = 24 << 20
	g := start(t, `
sources:
  r: {redis: %q, max_body: 100KiB, breaker: &touchy {min_calls: 1, probe_interval: 1h}, `+patient+`}
  pg: {postgres: %q, max_body: 100KiB, breaker: *touchy, `+patient+`}
gateway:
  budget: 40s
  routes:
    GET /r/{size}: {public: true, parts: {a: {from: r, command: [EVAL, "return {x = 1, string.rep('x', ARGV[1])}", 0, "{path.size}"]}}}
    GET /pg/{size}: {public: true, parts: {a: {from: pg, one: "select repeat('x', $1::int) as x", args: ["{path.size}"]}}}
`, testbed.StartRedis(t).URL, testbed.PostgresDatabase(t).URL)
	for source, small := range map[string]string{"r": `{"a":["x"]}`, "pg": `{"a":{"x":"x"}}`} {
		before := g.Metric("go_memstats_alloc_bytes_total")
		g.get(fmt.Sprintf("/%s/%d", source, huge)).fails(502, "declined", "a")
		if grown := g.Metric("go_memstats_alloc_bytes_total") - before; before == 0 || grown > huge/2 {
			t.Errorf("%s cost %.0f bytes", source, grown)
		}
		g.get(fmt.Sprintf("/%s/%d", source, 150<<10)).fails(502, "declined", "a")
		g.get("/"+source+"/1").is(200, small)
	}
}
