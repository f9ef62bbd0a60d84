package outbox

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"pgregory.net/rapid"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/store/storetest"
)

func TestPausesDoubleWithJitterUpToTheCap(t *testing.T) {
	b := DefaultConfig().Backoff
	for attempts, least := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 8: 128 * time.Second, 9: 200 * time.Second, 1 << 30: 200 * time.Second} {
		distinct := map[time.Duration]bool{}
		for range 100 {
			pause := b.pause(attempts, 0)
			if distinct[pause] = true; pause < least || pause > least*3/2 || pause > b.Max {
				t.Fatalf("after %d attempts: %v", attempts, pause)
			}
		}
		if len(distinct) < 50 {
			t.Errorf("after %d attempts: only %d different pauses", attempts, len(distinct))
		}
	}
}

func TestOtherLanesTogetherNeverTakeEverySlot(t *testing.T) {
	for lanes := 2; lanes <= 8; lanes++ {
		for slots := lanes; slots <= 100; slots++ {
			others := (lanes - 1) * laneSlots(Heavy, slots, lanes, 0)
			if light := laneSlots(Light, slots, lanes, others); light+others != slots || light < slots/lanes {
				t.Fatalf("of %d slots in %d lanes, light has %d and the others %d", slots, lanes, light, others)
			}
		}
	}
}

func TestIDsRiseEvenWhenTheClockDoesNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now, last := time.UnixMicro(1_800_000_000_000_000), id(0)
		for _, step := range rapid.SliceOf(rapid.Int64Range(-3, 3)).Draw(t, "microseconds") {
			now = now.Add(time.Duration(step) * time.Microsecond)
			next := last.next(now)
			if parsed, _ := parseID(next.String()); next <= last || parsed != next || next.acceptedAt().Sub(now).Abs() > time.Millisecond {
				t.Fatalf("%s follows %s at %v", next, last, now)
			}
			last = next
		}
	})
}

func TestCheckNamesEachWrongSetting(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"":                       func(c *Config) { c.Lanes = map[string]Lane{"video": {}, Light: {Timeout: time.Second}} },
		"lanes.a b":              func(c *Config) { c.Lanes = map[string]Lane{"a b": {}} },
		"lanes.light.timeout":    func(c *Config) { c.Lanes = map[string]Lane{Light: {Timeout: -1}} },
		"backoff.max":            func(c *Config) { c.Backoff.First = time.Hour },
		"max_body":               func(c *Config) { c.MaxBody = setting.GiB },
		"lease":                  func(c *Config) { c.Lease = time.Millisecond },
		"sources.app.slot_share": func(c *Config) { c.Sources = map[string]Limits{"app": {SlotShare: 50}} },
		"sources.typo":           func(c *Config) { c.Sources = map[string]Limits{"typo": {}} },
	} {
		config, report := DefaultConfig(), setting.NewReport()
		spoil(&config)
		config.Check(report)
		config.CheckSources(report, source.Configs{"app": {HTTP: "http://127.0.0.1"}})
		var got string
		for _, finding := range report.Findings() {
			got += strings.Join(finding.Path, ".")
		}
		if got != want {
			t.Errorf("found %q, want %q", got, want)
		}
	}
}

// idleService stores deliveries but sends none, so a test can play its nodes.
func idleService(t *testing.T, db *store.DB, bodies ...[]byte) *Service {
	sources := source.NewSet(nil)
	t.Cleanup(sources.Close)
	check(t, sources.Apply(source.Configs{"app": {HTTP: "http://127.0.0.1"}}))
	s := New(DefaultConfig(), db, sources, prometheus.NewRegistry())
	for _, body := range bodies {
		_, err := s.Enqueue(t.Context(), Request{Source: "app", Path: "/", Body: body})
		check(t, err)
	}
	return s
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func claimAll(t *testing.T, s *Service) []*job {
	t.Helper()
	jobs, _, err := s.claim(t.Context(), queueKey{"app", Light}, room{jobs: 1000, bytes: maxReadyBytes})
	check(t, err)
	return jobs
}

func TestAStaleOrRepeatedResultChangesNothing(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		s := idleService(t, db, nil, nil, nil, nil)
		s.config.Lease = -time.Second
		stale := claimAll(t, s)
		s.config.Lease = time.Hour
		held := map[id]*job{}
		for _, j := range claimAll(t, s) {
			held[j.id] = j
		}
		if len(held) != 4 || len(claimAll(t, s)) != 0 {
			t.Fatal("only a lease that has run out can be claimed again")
		}
		refusal := func(text string) answer { return answer{outcome: guard.Declined, status: 400, text: []byte(text)} }
		results := []result{
			s.judge(stale[0], refusal("late"), time.Now()),
			s.judge(held[stale[1].id], refusal("one"), time.Now()),
			s.judge(held[stale[2].id], refusal("two"), time.Now()),
			s.judge(stale[3], answer{status: 200}, time.Now()),
			givenBack(stale[0]),
		}
		for range 2 {
			check(t, db.Write(t.Context(), func(ctx context.Context, tx *store.Tx) error { return s.record(ctx, tx, results) }))
		}
		for i, want := range []string{"waiting, held", "parked one", "parked two", "delivered "} {
			d, err := s.get(t.Context(), stale[i].id.String())
			check(t, err)
			got := d.State
			if d.Sending {
				got += ", held"
			}
			if d.LastAttempt != nil {
				got += " " + d.LastAttempt.Answer
			}
			if got != want || d.Attempts != min(i, 1) {
				t.Errorf("delivery %d is %q after %d attempts, want %q", i, got, d.Attempts, want)
			}
		}
		depths, err := s.survey(t.Context())
		check(t, err)
		if depths[0].counts != (counts{waiting: 1, parked: 2}) || depths[0].oldest != stale[0].id {
			t.Errorf("%+v", depths)
		}
	}, Schema)
}

func TestAClaimIsBoundedInBytes(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		body := []byte(`"` + strings.Repeat("x", 256<<10-2) + `"`)
		s := idleService(t, db, slices.Repeat([][]byte{body}, 20)...)
		if first, second := claimAll(t, s), claimAll(t, s); len(first) != 16 || len(second) != 4 || string(second[3].body) != string(body) {
			t.Errorf("claimed %d, then %d", len(first), len(second))
		}
	}, Schema)
}

func TestAnUpdateByIDDoesNotScanTheBacklog(t *testing.T) {
	db := storetest.Open(t, "", Schema)
	var node, parent, unused int
	var plan string
	explain := `EXPLAIN QUERY PLAN ` + update(db.Dialect) + ` SET claim = 0 WHERE state = 0 AND id IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)`
	check(t, db.Write(t.Context(), func(ctx context.Context, tx *store.Tx) error {
		return tx.QueryRow(ctx, explain).Scan(&node, &parent, &unused, &plan)
	}))
	if !strings.Contains(plan, "USING INTEGER PRIMARY KEY") {
		t.Error(plan)
	}
}

func FuzzAnAcceptedPathStaysUnderTheBaseURL(f *testing.F) {
	for _, seed := range []string{"/", "/a%2Fb?c=../d", "/../x", "/%2e%2E/x", `/..\x`, "//host/", "/a/..;/x", "/%zz", "/a#b", "/é", "/?"} {
		f.Add(seed)
	}
	sources := source.NewSet(nil)
	f.Cleanup(sources.Close)
	if err := sources.Apply(source.Configs{"app": {HTTP: "http://127.0.0.1/hooks"}}); err != nil {
		f.Fatal(err)
	}
	s := &Service{config: DefaultConfig(), laneNames: []string{Light}, sources: sources}
	f.Fuzz(func(t *testing.T, target string) {
		if s.check(&Request{Source: "app", Lane: Light, Path: target}) != nil {
			return
		}
		src, _ := sources.Acquire("app")
		defer src.Release()
		request, err := newRequest(t.Context(), src, &job{path: target})
		check(t, err) // or it would be accepted and never sent
		sent, err := url.ParseRequestURI(request.URL.RequestURI())
		check(t, err)
		if resolved := path.Clean(strings.ReplaceAll(sent.Path, `\`, "/")); request.URL.Host != "127.0.0.1" || !strings.HasPrefix(resolved+"/", "/hooks/") {
			t.Errorf("%q goes to %s", target, request.URL)
		}
	})
}

func FuzzAnIDIsReadAsItIsWritten(f *testing.F) {
	for _, seed := range []string{"3329a1c07f5e84d1", "", "-1", "ffffffffffffffff", "0x1", "A"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, ok := parseID(text)
		if parsed < 0 || !ok && parsed != 0 || ok && !strings.EqualFold(strings.TrimLeft(text, "0"), strings.TrimLeft(parsed.String(), "0")) {
			t.Errorf("%q is read as %s", text, parsed)
		}
	})
}
