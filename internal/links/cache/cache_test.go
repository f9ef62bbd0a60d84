package cache

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/link"
)

const loadBudget = 2 * time.Second

// slowSource reads at once, and answers only after its delay.
type slowSource struct {
	catalog.Watcher
	mu      sync.Mutex
	links   map[link.Key]*link.Link
	delay   time.Duration
	err     error
	queries int
}

func (s *slowSource) Watch(w catalog.Watcher) { s.Watcher = w }

func (s *slowSource) Stamps(context.Context) (*[catalog.Buckets]int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return new([catalog.Buckets]int64), s.err
}

func (s *slowSource) Find(ctx context.Context, _ []link.Key) (map[link.Key]*link.Link, error) {
	s.mu.Lock()
	s.queries++
	found, delay, err := maps.Clone(s.links), s.delay, s.err
	s.mu.Unlock()
	select {
	case <-time.After(delay):
		return found, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// set stores a link without telling the cache; "" deletes it.
func (s *slowSource) set(code, target string, delay time.Duration, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delay, s.err = delay, err
	if s.links[link.Key{Code: code}] = (&link.Link{URL: target}); target == "" {
		delete(s.links, link.Key{Code: code})
	}
}

// withCache runs test in virtual time. get returns a target, "unknown" or "failed".
func withCache(t *testing.T, test func(t *testing.T, source *slowSource, get func(string) string)) {
	synctest.Test(t, func(t *testing.T) {
		source := &slowSource{links: map[link.Key]*link.Link{}}
		c, err := New(t.Context(), Options{Config: DefaultConfig(), Budget: loadBudget, Source: source, Metrics: prometheus.NewRegistry()})
		if err != nil {
			t.Fatal(err)
		}
		go c.Run(t.Context())
		test(t, source, func(code string) string {
			switch entry, err := c.Get(code, time.Now()); {
			case err != nil:
				return "failed"
			case entry == "":
				return "unknown"
			default:
				return entry.URL()
			}
		})
	})
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestWaitersShareOneLoad(t *testing.T) {
	withCache(t, func(t *testing.T, source *slowSource, get func(string) string) {
		source.set("a", "target", time.Second, nil)
		var waiters sync.WaitGroup
		for range 1000 {
			waiters.Go(func() { want(t, "answer", get("a"), "target") })
		}
		waiters.Wait()
		want(t, "queries", source.queries, 1)
	})
}

func TestASlowReadNeverUndoesAnEdit(t *testing.T) {
	for after, answer := range map[string]string{"new": "new", "": "unknown"} {
		withCache(t, func(t *testing.T, source *slowSource, get func(string) string) {
			source.set("a", "old", time.Second, nil)
			go get("a")
			synctest.Wait()
			source.set("a", after, 0, nil)
			source.Edited("a", 1)
			want(t, "during the slow read", get("a"), answer)
			time.Sleep(2 * time.Second)
			want(t, "after it", get("a"), answer)
		})
	}
}

func TestACodeWorksAsSoonAsItIsMade(t *testing.T) {
	withCache(t, func(t *testing.T, source *slowSource, get func(string) string) {
		want(t, "before", get("a")+get("a"), "unknownunknown")
		want(t, "queries", source.queries, 1)
		source.set("a", "target", time.Second, nil)
		source.Created()
		want(t, "after", get("a"), "target")

		go get("b")
		synctest.Wait()
		source.set("b", "target", 0, nil)
		source.Created()
		want(t, "behind a read from before", get("b"), "target")
	})
}

func TestLinksOutlastAnOutageAndAreThenReadAgain(t *testing.T) {
	withCache(t, func(t *testing.T, source *slowSource, get func(string) string) {
		source.set("a", "old", 0, nil)
		get("a")
		source.set("a", "new", 0, errors.New("down"))
		if source.Missed(t.Context()) == nil {
			t.Error("it caught up without the database")
		}
		for range 3 {
			time.Sleep(time.Hour)
			want(t, "cached", get("a"), "old")
			want(t, "not cached", get("b"), "failed")
		}
		source.set("a", "new", 0, nil)
		time.Sleep(time.Minute)
		get("a")
		synctest.Wait()
		want(t, "refreshed", get("a"), "new")

		source.set("a", "newest", 0, nil)
		want(t, "catching up", source.Missed(t.Context()), nil)
		want(t, "after missed changes", get("a"), "newest")
	})
}

func TestMissesAreReadTogetherAndWaitNoLongerThanTheirBudget(t *testing.T) {
	withCache(t, func(t *testing.T, source *slowSource, get func(string) string) {
		flood := func(prefix, answer string) time.Duration {
			start := time.Now()
			var waiters sync.WaitGroup
			for i := range 3000 {
				waiters.Go(func() { want(t, "answer", get(fmt.Sprint(prefix, i)), answer) })
			}
			waiters.Wait()
			return time.Since(start)
		}
		source.set("a", "target", 10*time.Millisecond, nil)
		if took := flood("x", "unknown"); took > 60*time.Millisecond {
			t.Errorf("the flood took %v and %d queries", took, source.queries)
		}
		source.set("a", "target", time.Hour, nil)
		want(t, "wait on a silent database", flood("y", "failed"), loadBudget)
	})
}

func TestAMissDoesNotFailWithThoseThatWaitedLonger(t *testing.T) {
	withCache(t, func(t *testing.T, source *slowSource, get func(string) string) {
		source.set("a", "target", time.Hour, nil)
		for i := range loaders + 1 { // the last finds every loader stuck
			go get(fmt.Sprint("x", i))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(loadBudget - 50*time.Millisecond)
		source.set("a", "target", 100*time.Millisecond, nil)
		want(t, "once the database answers again", get("a"), "target")
	})
}

func FuzzEntriesFromRedis(f *testing.F) {
	whole := newEntry("sale", &link.Link{ID: 7, URL: "https://example.com/", ExpiresAt: time.Unix(2e9, 0)}, time.Unix(1e9, 0))
	for _, seed := range []Entry{whole, whole[:entryHead], whole[:entryHead+4], "", "not an entry, though long enough"} {
		f.Add(string(seed), "sale")
	}
	f.Fuzz(func(t *testing.T, stored, key string) {
		entry := Entry(stored)
		if !entry.isFor(key) {
			return
		}
		now := time.Unix(1_800_000_000, 0)
		fresh := entry.freshUntil(now)
		if fresh.stale(now) || !fresh.isFor(key) || fresh.URL() == "" || fresh.URL() != entry.URL() || fresh.ID() != entry.ID() || fresh.Gone(now) != entry.Gone(now) {
			t.Errorf("%q became %q", entry, fresh)
		}
	})
}
