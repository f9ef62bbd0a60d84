package clicks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirproject/weir/internal/links/visitor"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/store/storetest"
	"github.com/weirproject/weir/internal/testbed"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// node is a recorder and a folder that a test drives by hand.
type node struct {
	*Recorder
	*Folder
	t  *testing.T
	db *store.DB
}

func newNode(t *testing.T, db *store.DB, bufferBytes int) *node {
	metrics := prometheus.NewRegistry()
	return &node{NewRecorder(db, bufferBytes, metrics), NewFolder(db, metrics), t, db}
}

func eachStore(t *testing.T, test func(*testing.T, *node)) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, db *store.DB) { test(t, newNode(t, db, 64<<20)) }, Schema)
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) flush() { n.t.Helper(); n.must(n.Flush(n.t.Context())) }

var hoursAhead atomic.Int64

// foldNow folds as if every other node had long been silent.
func (n *node) foldNow() error {
	_, err := n.fold(n.t.Context(), time.Now().Add(time.Duration(hoursAhead.Add(1))*time.Hour))
	return err
}

// settleNow settles the pages of these links.
func (n *node) settleNow(links ...uint64) {
	n.t.Helper()
	for _, link := range links {
		n.must(n.db.Write(n.t.Context(), func(ctx context.Context, tx *store.Tx) error { return settle(ctx, tx, pageOf(link)) }))
	}
}

func (n *node) stats(link uint64, bounds ...time.Time) *Stats {
	n.t.Helper()
	if bounds == nil {
		bounds = []time.Time{noon.Add(-24 * time.Hour), noon.Add(24 * time.Hour)}
	}
	stats, err := ReadStats(n.t.Context(), n.db, link, bounds)
	n.must(err)
	return stats
}

func (n *node) want(link uint64, want Totals) {
	n.t.Helper()
	totals, err := ReadTotals(n.t.Context(), n.db, []uint64{link})
	n.must(err)
	if stats := n.stats(link); totals[link] != want || stats.Totals != want {
		n.t.Fatalf("link %d: totals %v, statistics %v, want %v", link, totals[link], stats.Totals, want)
	}
}

func (n *node) rows(table string) (count int) {
	n.must(n.db.QueryRow(n.t.Context(), `SELECT COUNT(*) FROM `+table).Scan(&count))
	return count
}

// eager is a link on a page that settles at its first fold.
const eager = (settleChunks - 1) * pageLinks

func TestAClickReadsTheSameAtEveryStage(t *testing.T) {
	eachStore(t, func(t *testing.T, n *node) {
		germany := visitor.ParseCountry([]byte("DE"))
		for round := int64(1); round <= 2; round++ {
			for _, link := range []uint64{1, eager} {
				for range 70_000 { // more than one record counts
					n.Record(0, &Click{Link: link, At: noon, Country: germany, Referrer: []byte("a.example")})
				}
				n.Record(1, &Click{Link: link, At: noon.Add(29 * time.Minute)})
				n.Record(2, &Click{Link: link, At: noon.Add(30 * time.Minute), Agent: visitor.Bot})
			}
			check := func(stage string) {
				for _, link := range []uint64{1, eager} {
					n.want(link, Totals{70_001 * round, round})
					s := n.stats(link, noon.Add(15*time.Minute), noon.Add(30*time.Minute), noon.Add(90*time.Minute))
					got := fmt.Sprint(s.Series[0].Totals, s.Series[1].Totals, s.Referrers, n.stats(link).Countries)
					if want := fmt.Sprintf("{%[1]d 0} {0 %[1]d} [{direct %[1]d}] [{DE %d} {unknown %[1]d}]", round, 70_000*round); got != want {
						t.Errorf("link %d %s: got %s, want %s", link, stage, got, want)
					}
				}
			}
			n.flush()
			check("in the journal")
			n.must(n.foldNow())
			check("folded")
			if n.rows("click_journal") != 0 || n.rows("click_summaries") == 0 {
				t.Fatal("the clicks did not move on")
			}
			n.settleNow(1, eager)
			check("settled")
		}
		if n.rows("click_chunks") != 0 || n.rows("click_summaries WHERE quarter >= 0") != 6 {
			t.Errorf("%d chunks and %d summaries", n.rows("click_chunks"), n.rows("click_summaries"))
		}
	})
}

func TestAFlushWhoseAnswerWasLostCountsOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, n *node) {
		n.Record(0, &Click{Link: 1, At: noon})
		canceled, cancel := context.WithCancel(t.Context())
		cancel()
		if n.Flush(canceled) == nil {
			t.Fatal("the flush did not fail")
		}
		n.must(n.db.Write(t.Context(), n.appendToJournal)) // as if it had gone through all the same
		n.must(n.foldNow())
		n.Record(0, &Click{Link: 1, At: noon})
		n.flush()
		n.want(1, Totals{Clicks: 2})
	})
}

func TestAFoldThatWasCutShortIsFinishedByAnotherNode(t *testing.T) {
	eachStore(t, func(t *testing.T, n *node) {
		click := func() {
			n.Record(0, &Click{Link: 1, At: noon})
			n.Record(0, &Click{Link: pageLinks, At: noon})
			n.flush()
		}
		click()
		through, _, err := n.claim(t.Context(), time.Now())
		n.must(err)
		journal, err := n.sortJournal(t.Context(), through)
		n.must(err)
		foldPage := func(number int64) {
			n.must(n.write(t.Context(), func(ctx context.Context, tx *store.Tx) error {
				_, err := foldPages(ctx, tx, through, []int64{number}, journal.chunks)
				return err
			}))
		}
		check := func() {
			t.Helper()
			n.want(1, Totals{Clicks: 2})
			n.want(pageLinks, Totals{Clicks: 2})
		}
		foldPage(0)
		click()
		check()
		other := newNode(t, n.db, 1<<20)
		for range 2 {
			n.must(other.foldNow())
			check()
		}
		foldPage(1) // the first node wakes up
		check()
		if n.rows("click_journal") != 0 {
			t.Error("the journal is not empty")
		}
	})
}

func TestWritersAndFoldersThatRaceStayExact(t *testing.T) {
	eachStore(t, func(t *testing.T, reader *node) {
		const nodes, rounds = 3, 25
		links := []uint64{1, 2, 3 * pageLinks, eager, eager - pageLinks}
		var running sync.WaitGroup
		for range nodes {
			n := newNode(t, reader.db, 1<<20)
			running.Go(func() {
				for range rounds {
					for _, link := range links {
						n.Record(0, &Click{Link: link, At: noon})
					}
					err := n.Flush(t.Context())
					before, beforeErr := ReadTotals(t.Context(), n.db, links)
					foldErr := n.foldNow()
					after, afterErr := ReadTotals(t.Context(), n.db, links)
					if err = errors.Join(err, beforeErr, foldErr, afterErr); err != nil || after[eager].Clicks < before[eager].Clicks {
						t.Errorf("%v, then %v: %v", before, after, err)
					}
				}
			})
		}
		running.Wait()
		for _, link := range links {
			reader.want(link, Totals{Clicks: nodes * rounds})
		}
	})
}

func TestDistinctReferrersAreBounded(t *testing.T) {
	eachStore(t, func(t *testing.T, n *node) {
		const spam = 3 * gatheredValues
		for i := range spam {
			n.Record(0, &Click{Link: eager, At: noon, Referrer: fmt.Appendf(nil, "spam%d.example", i)})
			n.Record(0, &Click{Link: eager, At: noon, Referrer: []byte("real.example")})
		}
		n.flush()
		for range 2 {
			got := n.stats(eager).Referrers
			if len(got) != keptValues+1 || got[0] != (Count{"real.example", spam}) || got[keptValues] != (Count{other, spam - keptValues + 1}) {
				t.Errorf("%d referrers, from %v to %v", len(got), got[0], got[len(got)-1])
			}
			n.must(n.foldNow())
		}
		var stored int
		n.must(n.db.QueryRow(t.Context(), `SELECT SUM(LENGTH(summary)) FROM click_summaries WHERE quarter >= 0`).Scan(&stored))
		if stored > 30*keptValues {
			t.Errorf("%d bytes are stored", stored)
		}
	})
}

func TestAFullBacklogGivesUpDetailBeforeTotals(t *testing.T) {
	eachStore(t, func(t *testing.T, roomy *node) {
		const limit = 2 << 20
		n := newNode(t, roomy.db, limit)
		const many = 200_000
		for i := range many {
			n.Record(0, &Click{Link: 1 + uint64(i%2), At: noon, Referrer: fmt.Appendf(nil, "r%d.example", i)})
		}
		if status := n.backlog.report(); n.backlog.bytes > limit/2 || status.withoutDetail == 0 || status.lost != 0 {
			t.Fatalf("%d bytes, %+v", n.backlog.bytes, status)
		}
		var links []uint64
		for link := uint64(3); link < 60_000; link++ {
			n.Record(0, &Click{Link: link, At: noon})
			links = append(links, link)
		}
		n.flush()
		n.want(1, Totals{Clicks: many / 2})
		var stored int64
		totals, err := ReadTotals(t.Context(), n.db, links)
		n.must(err)
		for _, t := range totals {
			stored += t.Clicks
		}
		if status := n.backlog.report(); status.lost == 0 || n.reported != status || status.waiting != 0 || stored+status.lost != int64(len(links)) {
			t.Errorf("of %d clicks %d are stored, and the status is %+v", len(links), stored, status)
		}
	})
}

func TestALinkKeepsSoManyReferrersInItsLife(t *testing.T) {
	eachStore(t, func(t *testing.T, n *node) {
		const quarters = 2 * maxRoster / keptValues
		flood := func(prefix string, clicksEach int) {
			for q := range quarters {
				for i := range keptValues / 2 * clicksEach {
					n.Record(0, &Click{Link: 1, At: noon.Add(time.Duration(q) * 15 * time.Minute), Referrer: fmt.Appendf(nil, "%s%d-%d.example", prefix, q, i/clicksEach)})
				}
			}
			n.flush()
			n.must(n.foldNow())
			n.settleNow(1)
		}
		storedHosts := func() int {
			var all summary
			n.must(eachBlob(t.Context(), n.db, `SELECT quarter, summary FROM click_summaries WHERE quarter >= 0`, nil, func(_ int64, data []byte) { all.addEncoded(data) }))
			return len(all.by[byReferrer].counts) - 1 // other
		}
		flood("spam", 1)
		if hosts := storedHosts(); hosts != maxRoster/2 {
			t.Errorf("%d hosts of one click are stored", hosts)
		}
		flood("busy", notableClicks)
		flood("late", notableClicks)
		var sum int64
		stats := n.stats(1)
		for _, host := range stats.Referrers {
			sum += host.Clicks
		}
		if hosts := storedHosts(); hosts != maxRoster || sum != stats.Clicks || stats.Referrers[0] != (Count{"busy0-0.example", notableClicks}) {
			t.Errorf("%d hosts are stored, with %d of %d clicks, and %v leads", hosts, sum, stats.Clicks, stats.Referrers[0])
		}
	})
}

func TestADeletedLinkLeavesNoStatistics(t *testing.T) {
	eachStore(t, func(t *testing.T, n *node) {
		click := func(link uint64, quarters int) {
			for q := range quarters {
				n.Record(0, &Click{Link: link, At: noon.Add(time.Duration(q) * 15 * time.Minute), Referrer: []byte("a.example")})
			}
			n.flush()
		}
		click(1, summariesPerPurge+1)
		click(2, 1)
		click(3, 1)
		n.must(n.foldNow())
		n.settleNow(1)
		click(1, 1) // this one reaches a chunk before the delete
		n.must(n.foldNow())
		click(1, 1) // this one the journal
		for _, link := range []uint64{1, 3} {
			n.must(n.db.Write(t.Context(), func(ctx context.Context, tx *store.Tx) error { return Forget(ctx, tx, link) }))
		}
		for range 2 {
			click(1, 1) // and these come from a node that has yet to hear of it
			n.must(n.foldNow())
			n.settleNow(1)
		}
		if left := n.rows("click_summaries WHERE link <> 2") + n.rows("click_chunks") + n.rows("click_journal"); left != 0 {
			t.Errorf("%d rows are left", left)
		}
		n.want(1, Totals{})
		n.want(2, Totals{Clicks: 1})
	})
}

func TestAFoldThatFallsOnOnePageFitsMySQLsPackets(t *testing.T) {
	eachStore(t, func(t *testing.T, n *node) {
		clicks := testbed.Size(4000, 70_000) // the second passes 16 MiB
		padding := strings.Repeat("x", 240)
		for i := range clicks {
			n.Record(0, &Click{Link: 1, At: noon, Referrer: fmt.Append(nil, padding, i)})
		}
		n.flush()
		through, _, err := n.claim(t.Context(), time.Now())
		n.must(err)
		journal, err := n.sortJournal(t.Context(), through)
		n.must(err)
		n.must(n.write(t.Context(), func(ctx context.Context, tx *store.Tx) error {
			_, err := foldPages(ctx, tx, through, []int64{0}, journal.chunks)
			return err
		}))
		if large := n.rows(fmt.Sprint("click_chunks WHERE LENGTH(records) > ", maxBatchBytes+300)); large != 0 {
			t.Errorf("%d chunks are too large", large)
		}
		n.want(1, Totals{Clicks: int64(clicks)})
	})
}
