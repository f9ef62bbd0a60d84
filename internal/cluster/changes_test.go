package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/store/storetest"
	"github.com/weirproject/weir/internal/testbed"
)

// follower is a node that notes what it hears. Tests drive its polls.
type follower struct {
	*Changes
	t      *testing.T
	mu     sync.Mutex
	heard  []string
	resets int
	fail   error
}

func follow(t *testing.T, db *store.DB) *follower {
	changes, err := OpenChanges(t.Context(), db, nil)
	if err != nil {
		t.Fatal(err)
	}
	f := &follower{Changes: changes, t: t}
	changes.Subscribe("links", Subscriber{
		Changed: func(_ context.Context, key string) error {
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.fail == nil {
				f.heard = append(f.heard, key)
			}
			return f.fail
		},
		Reset: func(context.Context) error { f.resets++; return nil },
	})
	return f
}

func (f *follower) change(keys ...string) {
	err := f.db.Write(f.t.Context(), func(ctx context.Context, tx *store.Tx) error { return f.Append(ctx, tx, "links", keys...) })
	if err != nil {
		f.t.Error(err)
	}
}

func (f *follower) poll() {
	f.t.Helper()
	if err := f.catchUp(f.t.Context()); err != nil {
		f.t.Fatal(err)
	}
}

func TestTheCommittingNodeHearsAtOnceAndOnlyOfWhatCommitted(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		node := follow(t, db)
		_ = db.Write(t.Context(), func(ctx context.Context, tx *store.Tx) error {
			return errors.Join(node.Append(ctx, tx, "links", "rolled back"), errors.New("no"))
		})
		node.change("a", "b")
		before := slices.Clone(node.heard)
		node.poll()
		if want := []string{"a", "b"}; !slices.Equal(before, want) || !slices.Equal(node.heard, want) || node.resets != 0 {
			t.Errorf("heard %v, then %v, with %d resets", before, node.heard, node.resets)
		}
	}, Schema)
}

func TestAnotherNodeHearsEveryChangeOfConcurrentWriters(t *testing.T) {
	db := storetest.Open(t, testbed.MySQLDatabase(t).URL, Schema)
	reader := follow(t, db)
	const writers, rounds, batch = 4, 10, 100
	var writing sync.WaitGroup
	for w := range writers {
		writer := follow(t, db)
		writing.Go(func() {
			for round := range rounds {
				keys := make([]string, batch)
				for i := range keys {
					keys[i] = fmt.Sprint(w, round, i)
				}
				writer.change(keys...)
			}
		})
	}
	testbed.Eventually(t, "every change", func() bool { reader.poll(); return len(reader.heard) >= writers*rounds*batch })
	writing.Wait()
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(reader.heard)))); distinct != len(reader.heard) || reader.resets != 0 {
		t.Errorf("%d distinct of %d, %d resets", distinct, len(reader.heard), reader.resets)
	}
}

func TestAChangeComesAgainAfterItsSubscriberFailed(t *testing.T) {
	db := storetest.Open(t, testbed.MySQLDatabase(t).URL, Schema)
	reader, writer := follow(t, db), follow(t, db)
	reader.fail, writer.fail = errors.New("down"), errors.New("down")
	writer.change("a")
	if reader.catchUp(t.Context()) == nil {
		t.Error("the failure was hidden")
	}
	reader.fail, writer.fail = nil, nil
	reader.poll()
	writer.poll()
	if !slices.Equal(reader.heard, []string{"a"}) || writer.resets != 1 {
		t.Errorf("the reader heard %v; the writer was reset %d times", reader.heard, writer.resets)
	}
}

func TestANodeThatTheLogLeftBehindForgetsEverything(t *testing.T) {
	database := testbed.MySQLDatabase(t)
	db := storetest.Open(t, database.URL, Schema)
	reader, writer := follow(t, db), follow(t, db)
	writer.change("a", "b", "c")
	database.Exec(t, `DELETE FROM changes WHERE seq < 3`)
	reader.poll()
	writer.change("d")
	reader.poll()
	if !slices.Equal(reader.heard, []string{"d"}) || reader.resets != 1 {
		t.Errorf("heard %v, with %d resets", reader.heard, reader.resets)
	}
}

func TestASecondPushNodeNeedsRedis(t *testing.T) {
	db := storetest.Open(t, testbed.MySQLDatabase(t).URL, Schema)
	join := func(id string, redis bool, services ...string) (*Members, error) {
		started := time.Now()
		return Join(t.Context(), db, func() Node {
			return Node{ID: id, Services: services, Redis: redis, StartedAt: started, ReportedAt: time.Now()}
		})
	}
	first, err := join("first", true, "push")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { first.Run(ctx) })
	defer running.Wait()
	defer stop()

	// On a busy machine the first may fall silent for a while, and then pass for dead.
	testbed.Eventually(t, "a push node without Redis is refused", func() bool {
		lone, err := join("lone", false, "push")
		if err == nil {
			lone.Leave()
		}
		return err != nil && strings.Contains(err.Error(), "need `redis`")
	})
	testbed.Eventually(t, "one without push and one with Redis are listed", func() bool {
		_, linksErr := join("links", false, "links")
		_, pushErr := join("second", true, "push")
		nodes, err := first.List(t.Context())
		return errors.Join(linksErr, pushErr, err) == nil && len(nodes) == 3
	})
}
