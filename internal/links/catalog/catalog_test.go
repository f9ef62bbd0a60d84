package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/store/storetest"
	"github.com/weirproject/weir/internal/testbed"
)

func eachStore(t *testing.T, test func(*testing.T, *Catalog)) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		changes, err := cluster.OpenChanges(t.Context(), db, nil)
		if err != nil {
			t.Fatal(err)
		}
		test(t, New(db, changes))
	}, cluster.Schema, Schema)
}

func TestATakenRandomCodeIsDrawnAgain(t *testing.T) {
	eachStore(t, func(t *testing.T, c *Catalog) {
		draws := strings.Fields("a  a a a a b  a b a b a")
		c.randomCode = func() (code string) {
			code, draws = draws[0], draws[1:]
			return code
		}
		for _, want := range []string{"a", "b"} {
			if made, err := c.Create(t.Context(), link.Link{URL: want}, ""); err != nil || made.Code != want {
				t.Fatalf("got %v, %v; want %s", made, err, want)
			}
		}
		if _, err := c.Create(t.Context(), link.Link{URL: "c"}, ""); !errors.Is(err, errNoFreeCode) {
			t.Errorf("got %v", err)
		}
		if first, err := c.Get(t.Context(), link.Key{Code: "a"}); err != nil || first.URL != "a" {
			t.Errorf("got %v, %v", first, err)
		}
	})
}

func TestOneOfTheCreatesThatRaceForACodeWins(t *testing.T) {
	eachStore(t, func(t *testing.T, c *Catalog) {
		nodes := []*Catalog{c, New(c.db, c.changes)}
		var mu sync.Mutex
		winners := map[link.Key]string{}
		var creators sync.WaitGroup
		for i := range 200 {
			creators.Go(func() {
				made, err := nodes[i%2].Create(t.Context(), link.Link{Key: link.Key{Code: fmt.Sprint(i % 25)}, URL: fmt.Sprint(i)}, "")
				mu.Lock()
				defer mu.Unlock()
				if err == nil && winners[made.Key] == "" {
					winners[made.Key] = made.URL
				} else if !errors.Is(err, ErrCodeTaken) {
					t.Errorf("got %v, %v", made, err)
				}
			})
		}
		creators.Wait()
		stored, err := c.After(t.Context(), 0, 1000)
		if err != nil || len(stored) != 25 || slices.ContainsFunc(stored, func(l *link.Link) bool { return winners[l.Key] != l.URL }) {
			t.Errorf("%d links, %v; the winners were %v", len(stored), err, winners)
		}
	})
}

func TestAStampIsNotGivenOutAgainAfterAFailover(t *testing.T) {
	eachStore(t, func(t *testing.T, c *Catalog) {
		key := link.Key{Code: "a"}
		if _, err := c.Create(t.Context(), link.Link{Key: key}, ""); err != nil {
			t.Fatal(err)
		}
		var stamps []int64
		c.Watch(Watcher{Edited: func(_ string, stamp int64) { stamps = append(stamps, stamp) }})
		for range 2 {
			_, err := c.Update(t.Context(), key, func(*link.Link) error { return nil })
			err = errors.Join(err, c.db.Write(t.Context(), func(ctx context.Context, tx *store.Tx) error {
				_, err := tx.Exec(ctx, `DELETE FROM link_stamps`) // as on a replica that the edit never reached
				return err
			}))
			if err != nil {
				t.Fatal(err)
			}
			edited := time.Now()
			testbed.Eventually(t, "the clock to move", func() bool { return time.Since(edited) > time.Millisecond })
		}
		if len(stamps) != 2 || stamps[1] <= stamps[0] {
			t.Errorf("the stamps were %v", stamps)
		}
	})
}
