package inbox

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"pgregory.net/rapid"

	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/store/storetest"
)

var forever = Retention{Age: time.Hour, Count: 1 << 30}

func eachInbox(t *testing.T, ages map[string]time.Duration, test func(*testing.T, *Inbox)) {
	storetest.Each(t, func(t *testing.T, db *store.DB) { test(t, open(t, db, ages)) }, cluster.Schema, Schema)
}

// open gives each channel a namespace of its own.
func open(t *testing.T, db *store.DB, ages map[string]time.Duration) *Inbox {
	changes, err := cluster.OpenChanges(t.Context(), db, nil)
	must(t, err)
	in, err := Open(t.Context(), db, changes, Options{
		Committed: func([]*wire.Publication) {}, Namespace: func(channel string) string { return channel }, Ages: ages, KeyLifetime: time.Hour,
	}, prometheus.NewRegistry())
	must(t, err)
	t.Cleanup(in.Close)
	return in
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func entry(channel, data string, r Retention) Entry {
	return Entry{Publication: &wire.Publication{Channel: channel, Content: wire.Content{Data: []byte(data)}}, Retention: r}
}

func fill(t *testing.T, in *Inbox, n int, each func() Entry) (last Receipt) {
	entries := make([]Entry, n)
	for i := range entries {
		entries[i] = each()
	}
	last = in.Append(t.Context(), entries)[n-1]
	must(t, last.Err)
	return last
}

func rows(t *testing.T, in *Inbox, where string) (n int) {
	must(t, in.db.QueryRow(t.Context(), `SELECT COUNT(*) FROM `+where).Scan(&n))
	return n
}

func TestPruningDeletesOnlyWhatIsNotRetained(t *testing.T) {
	ages := map[string]time.Duration{"aged": -time.Hour, "kept": time.Hour, "removed": time.Hour}
	eachInbox(t, ages, func(t *testing.T, in *Inbox) {
		want := map[string]int{"aged": 0, "kept": 2500, "removed": 0, "unconfigured": 2500}
		for channel := range want {
			fill(t, in, 2500, func() Entry { return entry(channel, "1", forever) })
		}
		must(t, in.Clear(t.Context(), "removed"))
		must(t, in.prune(t.Context()))
		must(t, in.fold(t.Context()))
		must(t, in.prune(t.Context()))
		in = open(t, in.db, ages)
		for channel, left := range want {
			where := ` WHERE channel = '` + channel + `'`
			if messages, marks := rows(t, in, `push_messages`+where), rows(t, in, `push_marks`+where); messages != left || marks != left/pageMessages {
				t.Errorf("%s has %d messages and %d marks, want %d messages", channel, messages, marks, left)
			}
			if next := fill(t, in, 1, func() Entry { return entry(channel, "1", forever) }); next.Offset != 2501 {
				t.Errorf("%s went on at %d", channel, next.Offset)
			}
		}
	})
}

func TestPruningWaitsForTheHeadsThatOnlyMemoryHolds(t *testing.T) {
	ages := map[string]time.Duration{"aged": -time.Hour}
	eachInbox(t, ages, func(t *testing.T, in *Inbox) {
		for round := uint64(1); round <= 3; round++ {
			if last := fill(t, in, 5, func() Entry { return entry("aged", "1", forever) }); last.Offset != 5*round {
				t.Fatalf("round %d ended at %d", round, last.Offset)
			}
			must(t, in.prune(t.Context()))
			in = open(t, in.db, ages) // as after a kill
		}
	})
}

func TestABusyChannelIsTrimmedToItsCount(t *testing.T) {
	eachInbox(t, nil, func(t *testing.T, in *Inbox) {
		for _, n := range []int{90, 200, 1, 2500, 300} {
			top := fill(t, in, n, func() Entry { return entry("busy", "1", Retention{time.Hour, 100}) }).Offset
			if got := rows(t, in, `push_messages`); got < min(100, int(top)) || got >= 100+trimEvery+pageMessages {
				t.Errorf("%d of %d messages are stored", got, top)
			}
		}
	})
}

func TestOldNoticesAndKeysAreDeleted(t *testing.T) {
	eachInbox(t, nil, func(t *testing.T, in *Inbox) {
		n := 0
		fill(t, in, 1200, func() Entry {
			n++
			e := entry("n", "1", Retention{time.Duration(n%2*2-1) * time.Hour, 5000})
			e.Key, e.Users = strconv.Itoa(n), []string{"42"}
			return e
		})
		must(t, in.prune(t.Context()))
		if notices, keys := rows(t, in, `push_notices`), rows(t, in, `push_keys`); notices != 600 || keys != 1200 {
			t.Errorf("%d notices and %d keys are left", notices, keys)
		}
		in.options.KeyLifetime = -time.Hour
		must(t, in.prune(t.Context()))
		if keys := rows(t, in, `push_keys`); keys != 0 {
			t.Errorf("%d keys are left", keys)
		}
	})
}

// model is one channel, as a list.
type model struct {
	channel string
	data    []string
	keys    map[string]uint64
	cleared int
}

var modelRetention = Retention{Age: time.Hour, Count: 150}

func (m *model) append(t *rapid.T, in *Inbox) {
	var entries []Entry
	var want []uint64
	for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "", "", "a", "b", "c"}), 1, 90).Draw(t, "keys") {
		e := entry(m.channel, fmt.Sprintf(`"%d%s"`, len(m.data), key), modelRetention)
		if e.Key = key; key == "" || m.keys[key] == 0 {
			m.data = append(m.data, string(e.Publication.Data))
			m.keys[key] = uint64(len(m.data))
		}
		entries, want = append(entries, e), append(want, m.keys[key])
	}
	for i, receipt := range in.Append(t.Context(), entries) {
		if receipt.Err != nil || receipt.Offset != want[i] {
			t.Fatalf("entry %d got %+v, want offset %d", i, receipt, want[i])
		}
	}
}

func (m *model) catchUp(t *rapid.T, in *Inbox) {
	offset := rapid.IntRange(0, len(m.data)).Draw(t, "offset")
	head, err := in.Head(t.Context(), m.channel)
	if err != nil || int(head.Top) != len(m.data) {
		t.Fatalf("the head is %+v, %v; want %d", head, err, len(m.data))
	}
	for gone := offset < max(m.cleared, len(m.data)-modelRetention.Count); offset < len(m.data); {
		page, err := in.Next(t.Context(), m.channel, uint64(offset), head, modelRetention)
		if gone && errors.Is(err, ErrGone) {
			return
		}
		if gone || len(page) == 0 {
			t.Fatalf("after %d: %d messages, %v", offset, len(page), err)
		}
		for _, p := range page {
			if offset++; int(p.Offset) != offset || string(p.Data) != m.data[offset-1] {
				t.Fatalf("got %s at %d, want %s at %d", p.Data, p.Offset, m.data[offset-1], offset)
			}
		}
	}
}

func (m *model) history(t *rapid.T, in *Inbox) {
	head, err := in.Head(t.Context(), m.channel)
	if err != nil {
		t.Fatal(err)
	}
	span := Span{
		First: rapid.Uint64Range(0, head.Top).Draw(t, "first"), Last: rapid.Uint64Range(0, head.Top).Draw(t, "last"),
		Limit: rapid.IntRange(0, 200).Draw(t, "limit"), Reverse: rapid.Bool().Draw(t, "reverse"), MaxBytes: 1 << 20,
	}
	first := max(int(span.First)-1, m.cleared, len(m.data)-modelRetention.Count)
	want := slices.Clone(m.data[min(first, int(span.Last)):span.Last])
	if span.Reverse {
		slices.Reverse(want)
	}
	got, err := in.History(t.Context(), m.channel, head, modelRetention, span)
	if err != nil || !slices.EqualFunc(got, want[:min(len(want), span.Limit)], func(p *wire.Publication, data string) bool { return string(p.Data) == data }) {
		t.Fatalf("%+v gave %d messages of %d, %v", span, len(got), len(want), err)
	}
}

func TestAChannelMatchesAList(t *testing.T) {
	eachInbox(t, nil, func(t *testing.T, in *Inbox) {
		channels, outer := 0, t
		rapid.Check(t, func(t *rapid.T) {
			channels++
			m := &model{channel: strconv.Itoa(channels), keys: map[string]uint64{}}
			for _, step := range rapid.SliceOfN(rapid.IntRange(0, 12), 1, 24).Draw(t, "steps") {
				switch {
				case step < 4:
					m.append(t, in)
				case step < 7:
					m.catchUp(t, in)
				case step < 10:
					m.history(t, in)
				case step == 10:
					must(outer, in.fold(t.Context()))
				case step == 11:
					in = open(outer, in.db, nil)
				default:
					must(outer, in.Clear(t.Context(), m.channel))
					m.cleared = len(m.data)
				}
			}
		})
	})
}
