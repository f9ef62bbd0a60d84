package inbox

import (
	"errors"
	"fmt"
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

func eachInbox(t *testing.T, retention map[string]*Retention, test func(*testing.T, *Inbox)) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		changes, err := cluster.OpenChanges(t.Context(), db, nil)
		must(t, err)
		in, err := Open(t.Context(), db, changes, Options{
			Committed: func([]*wire.Publication) {}, Retention: func(channel string) *Retention { return retention[channel] },
		}, prometheus.NewRegistry())
		must(t, err)
		defer in.Close()
		test(t, in)
	}, cluster.Schema, Schema)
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

func TestTheSweepDeletesOnlyWhatIsNotRetained(t *testing.T) {
	retention := map[string]*Retention{"aged": {Age: -time.Hour, Count: 1000}, "counted": {Age: time.Hour, Count: 5}, "kept": &forever, "removed": &forever}
	eachInbox(t, retention, func(t *testing.T, in *Inbox) {
		want := map[string]int{"aged": 0, "counted": 5, "kept": 700, "removed": 0, "unconfigured": 700}
		for channel := range want {
			fill(t, in, 700, func() Entry { return entry(channel, "1", forever) })
		}
		must(t, in.Clear(t.Context(), "removed"))
		in.sweep(t.Context())
		for channel, left := range want {
			if got := rows(t, in, `push_inbox WHERE seq > 0 AND channel = '`+channel+`'`); got != left {
				t.Errorf("%s has %d messages, want %d", channel, got, left)
			}
			if next := fill(t, in, 1, func() Entry { return entry(channel, "1", forever) }); next.Offset != 701 {
				t.Errorf("%s went on at %d", channel, next.Offset)
			}
		}
	})
}

func TestABusyChannelIsTrimmedWithoutTheSweep(t *testing.T) {
	eachInbox(t, nil, func(t *testing.T, in *Inbox) {
		for _, n := range []int{90, 200, 1, 2500, 300} {
			top := fill(t, in, n, func() Entry { return entry("busy", "1", Retention{time.Hour, 100}) }).Offset
			if got := rows(t, in, `push_inbox WHERE seq > 0`); got < min(100, int(top)) || got >= 100+trimEvery {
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
		must(t, in.expire(t.Context(), "notice", "push_notices", "expires", time.Now()))
		must(t, in.expire(t.Context(), "key", "push_keys", "created", time.Now().Add(-time.Hour)))
		if notices, keys := rows(t, in, `push_notices`), rows(t, in, `push_keys`); notices != 600 || keys != 1200 {
			t.Errorf("%d notices and %d keys are left", notices, keys)
		}
		must(t, in.expire(t.Context(), "key", "push_keys", "created", time.Now()))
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

func TestCatchUpMatchesAList(t *testing.T) {
	eachInbox(t, nil, func(t *testing.T, in *Inbox) {
		channels := 0
		rapid.Check(t, func(t *rapid.T) {
			channels++
			m := &model{channel: strconv.Itoa(channels), keys: map[string]uint64{}}
			for _, step := range rapid.SliceOfN(rapid.IntRange(0, 9), 1, 16).Draw(t, "steps") {
				switch {
				case step < 4:
					m.append(t, in)
				case step < 9:
					m.catchUp(t, in)
				case in.Clear(t.Context(), m.channel) == nil:
					m.cleared = len(m.data)
				}
			}
		})
	})
}
