package gateway_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc/codes"

	"github.com/weirproject/weir/internal/guardtest"
	"github.com/weirproject/weir/internal/testbed"
)

const homepageConfig = `
sources:
  db:     {postgres: "${DB_URL}", max_in_flight: 64, timeout: 80ms}
  cache:  {redis: "${REDIS_URL}", timeout: 30ms}
  videos: {http: "http://videos:8080", cluster_max_in_flight: 200}
  recs:   {grpc: "recs:9000", timeout: 120ms, min_budget: 15ms}
gateway:
  routes:
    GET /home:
      budget: 250ms
      rate_limit: {per: auth.sub, rate: 20/s}
      parts:
        profile:
          from: db
          one: select name, last_video_id from users where id = $1
          args: ["{auth.sub}"]
        counters:
          from: cache
          command: [HGETALL, "counters:{auth.sub}"]
          fallback: {stale: 5m, value: {}}
        resume:
          from: videos
          get: /videos/{parts.profile.last_video_id}
          pick: [id, title, owner.name]
          fallback: {value: null}
        recs:
          from: recs
          call: recs.v1.Recs/ForUser
          request: {user_id: "{auth.sub}"}
          switch: recommendations
          fallback: {stale: 10m, file: popular.json}
    POST /videos/{id}/comments:
      status: 201
      parts:
        author:
          from: db
          one: select id from users where id = $1 and not muted
          args: ["{auth.sub}"]
          hidden: true
        comment:
          from: videos
          after: [author]
          post: /videos/{path.id}/comments
          body: {user: "{auth.sub}", text: "{body.text}"}
          pass_errors: [422]
    PUT /me/name:
      parts:
        renamed:
          from: db
          exec: update users set name = $1, version = version + 1 where id = $2 and version = $3
          args: ["{body.name}", "{auth.sub}", "{body.version}"]
    GET /export/{id}:
      public: true
      class: batch
      proxy: videos
`

// homepage is the config above on real servers, each behind a faulty network.
type homepage struct {
	*gateway
	db      *sql.DB
	redis   *redis.Client
	videos  *backend
	recs    *recs
	network map[string]*testbed.Proxy // by source
	budget  time.Duration
}

func serveVideos(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/videos/7":
		fmt.Fprint(w, `{"id":7,"title":"Weirs","owner":{"name":"Bo","mail":"private"},"cost":3}`)
	case "/videos/0/comments":
		reply(422, `{"why":"closed"}`)(w, r)
	default:
		echo()(w, r)
	}
}

// startHomepage runs the config with its times multiplied by slow.
func startHomepage(t testing.TB, kind string, slow time.Duration) *homepage {
	database := map[string]func(testbed.TB) testbed.Database{"postgres": testbed.PostgresDatabase, "mysql": testbed.MySQLDatabase}[kind](t)
	database.Exec(t,
		"create table users (id bigint primary key, name varchar(50), last_video_id bigint, muted boolean, version int)",
		"insert into users values (42, 'Ann', 7, false, 1), (43, 'Mute', null, true, 1)")
	cache := testbed.StartRedis(t)
	h := &homepage{db: database.Open(t), redis: redis.NewClient(&redis.Options{Addr: cache.Addr}), videos: startBackend(t, serveVideos), recs: startRecs(t)}
	t.Cleanup(func() { h.redis.Close() })
	must(t, h.redis.HSet(t.Context(), "counters:42", "unread", 3).Err())
	h.network = map[string]*testbed.Proxy{
		"db": testbed.StartProxy(t, database.Addr), "cache": testbed.StartProxy(t, cache.Addr),
		"videos": testbed.StartProxy(t, h.videos.Listener.Addr().String()), "recs": testbed.StartProxy(t, h.recs.addr),
	}
	changes := []string{"postgres:", kind + ":", "videos:8080", h.network["videos"].Addr, "recs:9000", h.network["recs"].Addr}
	if slow > 1 {
		times := func(ms time.Duration) string { return (slow * ms * time.Millisecond).String() }
		changes = append(changes, "80ms", times(80), "30ms", times(80), "120ms", times(80), "cluster_max_in_flight", "timeout: "+times(1000)+", cluster_max_in_flight",
			"250ms", times(250)+"\n      answer_reserve: "+times(70), "\n  routes:", "\n  budget: 40s\n  routes:")
	}
	h.budget = slow * 250 * time.Millisecond
	h.gateway = startWith(t, testbed.WeirOptions{
		Config: strings.NewReplacer(changes...).Replace(homepageConfig),
		Files:  map[string]string{"popular.json": `{"videos": []}`},
		Env:    []string{"DB_URL=" + database.Via(h.network["db"].Addr).URL, "REDIS_URL=redis://" + h.network["cache"].Addr},
	})
	h.awaitHealth()
	return h
}

func (h *homepage) awaitHealth() {
	h.t.Helper()
	testbed.Eventually(h.t, "the page is whole", func() bool {
		time.Sleep(time.Second / 20) // the route's rate limit
		a := h.get("/home", as("42")...)
		return a.Status == http.StatusOK && a.degraded() == ""
	})
}

// eachServer runs the config as written at full size, and otherwise begins at a
// pace that a busy machine can keep.
func eachServer(t *testing.T, drill func(testing.TB, *homepage)) {
	for _, kind := range []string{"postgres", "mysql"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			guardtest.Timed(t, func(t testing.TB, slow time.Duration) {
				drill(t, startHomepage(t, kind, slow*testbed.Size[time.Duration](4, 1)))
			})
		})
	}
}

const (
	profile   = `"profile":{"name":"Ann","last_video_id":7},"counters":{"unread":"3"}`
	forAnn    = `"recs":{"videos":[{"id":"0","title":"for 42","score":0,"tags":[]}]}`
	homeWhole = `{` + profile + `,"resume":{"id":7,"title":"Weirs","owner":{"name":"Bo"}},` + forAnn + `}`
)

func TestTheHomePage(t *testing.T) {
	t.Parallel()
	eachServer(t, func(_ testing.TB, h *homepage) {
		ann := as("42")
		h.get("/home", ann...).is(200, homeWhole)
		h.get("/home").fails(401, "unauthenticated", "")
		h.get("/home", as("99")...).fails(404, "declined", "profile")

		h.send("POST /videos/7/comments", `{"text":"hi"}`, ann...).is(201, `{"comment":{"got":"POST /videos/7/comments","body":{"user":"42","text":"hi"}}}`)
		h.send("POST /videos/0/comments", `{"text":"hi"}`, ann...).is(422, `{"why":"closed"}`)
		before := h.videos.calls.Load()
		h.send("POST /videos/7/comments", `{"text":"hi"}`, as("43")...).fails(404, "declined", "author")
		if h.videos.calls.Load() != before {
			h.t.Error("a muted user's comment was sent")
		}
		h.send("PUT /me/name", `{"name":"Ann","version":1}`, ann...).is(200, `{"renamed":{"rows_affected":1}}`)
		h.send("PUT /me/name", `{"name":"Eve","version":1}`, ann...).fails(409, "declined", "renamed")
		h.get("/export/7?format=csv").is(200, `{"got":"GET /export/7?format=csv"}`)

		h.CLI("switch", "off", "recommendations")
		h.get("/home", ann...).is(200, homeWhole, "recs;outcome=switched_off;from=stale")
		h.CLI("switch", "off", "db")
		h.get("/home", ann...).fails(503, "switched_off", "profile")
	})
}

func TestEachSourceFailsInTurn(t *testing.T) {
	t.Parallel()
	eachServer(t, func(t testing.TB, h *homepage) {
		exec := func(statement string) func() {
			return func() { _, err := h.db.Exec(statement); must(t, err) }
		}
		command := func(args ...any) func() { return func() { must(t, h.redis.Do(t.Context(), args...).Err()) } }
		delay := func(source string) func() { return func() { h.network[source].Delay(time.Hour) } }
		const noResume = `{` + profile + `,"resume":null,` + forAnn + `}`
		for _, fault := range []struct {
			source, part   string
			inject, repair func()
			outcomes       string // any of them
			status         int
			body, from     string
		}{
			{"db", "profile", delay("db"), nil, "timeout", 504, "", ""},
			{"db", "profile", h.network["db"].Refuse, nil, "connect_failed dependency_failed", 502, "", ""},
			{"db", "profile", exec("alter table users rename to gone"), exec("alter table gone rename to users"), "declined", 502, "", ""},
			{"cache", "counters", delay("cache"), nil, "timeout", 200, homeWhole, "stale"},
			{"cache", "counters", h.network["cache"].Refuse, nil, "connect_failed dependency_failed", 200, homeWhole, "stale"},
			// Its timeout is longer than the budget, so it takes a known p99 to blame it.
			{"videos", "resume", delay("videos"), nil, "timeout budget_exhausted", 200, noResume, "static"},
			{"videos", "resume", func() { h.videos.become(reply(500, "")) }, func() { h.videos.become(serveVideos) }, "dependency_failed", 200, noResume, "static"},
			{"recs", "recs", delay("recs"), nil, "timeout", 200, homeWhole, "stale"},
			{"recs", "recs", func() { h.recs.code.Store(uint32(codes.Internal)) }, func() { h.recs.code.Store(0) }, "dependency_failed", 200, homeWhole, "stale"},
			{
				"cache", "counters", command("SET", "counters:42", "no hash"), command("DEL", "counters:42"), "declined", 200,
				strings.Replace(homeWhole, `{"unread":"3"}`, "{}", 1), "static",
			},
		} {
			fault.inject()
			a := h.get("/home", as("42")...)
			t.Logf("%s: %d %s in %s", fault.source, a.Status, a.degraded(), a.took)
			outcome := fault.outcomes
			for candidate := range strings.FieldsSeq(fault.outcomes) {
				if strings.Contains(a.Body+a.degraded(), candidate) {
					outcome = candidate
				}
			}
			if fault.status == http.StatusOK {
				a.is(200, fault.body, fault.part+";outcome="+outcome+";from="+fault.from)
			} else {
				a.fails(fault.status, outcome, fault.part)
			}
			if a.took > h.budget {
				t.Errorf("%s: past the budget of %s", a, h.budget)
			}
			for source := range h.network {
				if source != fault.source && h.inFlight(source) != 0 {
					t.Errorf("while %s fails, %s holds slots", fault.source, source)
				}
			}
			testbed.Eventually(t, "its own slots come back", func() bool { return h.inFlight(fault.source) == 0 })
			if h.network[fault.source].Heal(); fault.repair != nil {
				fault.repair()
			}
			h.awaitHealth()
		}
	})
}
