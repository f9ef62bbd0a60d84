package inbox

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

const (
	// A row weighs one, and one more for each weightBytes of its body.
	weightBytes   = 4 << 10
	groupWeight   = 1000
	waitingWeight = 50_000
	// trimEvery is how many messages a channel may have beyond its count before an
	// append removes them. Reads hide them from the start.
	trimEvery = 256
)

// Entry is a message to store.
type Entry struct {
	Publication *wire.Publication // gets its offset here
	Key         string            // for idempotency, unless empty
	Users       []string          // makes it a notice to them
	Retention   Retention
}

// Receipt is what came of an Entry.
type Receipt struct {
	Offset    uint64
	NoticeID  string
	Duplicate bool // the key had been used, and this is that message's receipt
	Err       error
}

type appendCall struct {
	entries  []Entry
	bodies   [][]byte
	receipts []Receipt
	weight   int
}

// Append commits entries in order. A long list takes several transactions; when
// one fails, so do the entries after it.
func (in *Inbox) Append(ctx context.Context, entries []Entry) []Receipt {
	receipts := make([]Receipt, len(entries))
	var err error
	for done := 0; done < len(entries); {
		call := new(appendCall)
		end := done
		for ; end < len(entries) && call.weight < groupWeight && err == nil; end++ {
			var body []byte
			body, err = encodeBody(entries[end].Publication.Content)
			call.bodies = append(call.bodies, body)
			call.weight += max(1, len(entries[end].Users)) * (1 + len(body)/weightBytes)
		}
		if call.entries, call.receipts = entries[done:end], receipts[done:end]; err == nil {
			err = in.appends.Do(ctx, call)
		}
		if err != nil {
			for i := done; i < len(entries); i++ {
				receipts[i] = Receipt{Err: err}
			}
			break
		}
		done = end
	}
	return receipts
}

// appending is one attempt at a group's transaction.
type appending struct {
	tx       *store.Tx
	now      int64
	channels map[string]*tally
	keys     map[idempotent]stamp // those in use
	waiting  map[string]int       // unacknowledged notices, by user

	messages, notices []row
	newKeys           []idempotent
	committed         []*wire.Publication
}

// tally is one channel's part in a group.
type tally struct {
	asked  uint64 // entries
	before uint64 // its top before the group
	top    uint64
	keep   uint64 // Retention.Count, if it is durable
}

type idempotent struct{ channel, key string }

// stamp identifies a stored message.
type stamp struct {
	offset  uint64
	created int64
}

type row struct {
	*Entry
	body []byte
	user string
}

func (in *Inbox) applyAppends(ctx context.Context, tx *store.Tx, calls []*appendCall) error {
	a := &appending{tx: tx, channels: map[string]*tally{}, keys: map[idempotent]stamp{}, waiting: map[string]int{}}
	var keys []idempotent
	for _, call := range calls {
		for _, e := range call.entries {
			channel := e.Publication.Channel
			if a.channels[channel] == nil {
				a.channels[channel] = new(tally)
			}
			a.channels[channel].asked++
			if e.Key != "" {
				keys = append(keys, idempotent{channel, e.Key})
			}
			for _, user := range e.Users {
				a.waiting[user] = 0
			}
		}
	}
	// Offsets come first: taking them locks the channels, so the reads after it are
	// final. The order is fixed, so writers on other nodes cannot deadlock with it.
	channels := slices.Sorted(maps.Keys(a.channels))
	if err := a.takeOffsets(ctx, channels); err != nil {
		return err
	}
	a.now = time.Now().UnixMilli()
	if err := a.findKeys(ctx, keys); err != nil {
		return err
	}
	if err := a.countNotices(ctx); err != nil {
		return err
	}
	for _, call := range calls {
		for i := range call.entries {
			call.receipts[i] = a.place(&call.entries[i], call.bodies[i])
		}
	}
	if err := a.insert(ctx); err != nil {
		return err
	}
	trimmed, err := a.settle(ctx, channels)
	tx.AfterCommit(func() {
		in.pruned.WithLabelValues("message").Add(float64(trimmed))
		for _, p := range a.committed {
			if p.Notice {
				markNotice(p)
			}
		}
		in.options.Committed(a.committed)
	})
	return err
}

func (a *appending) takeOffsets(ctx context.Context, channels []string) error {
	raise := a.tx.Dialect.Pick(`ON CONFLICT DO UPDATE SET top = top + excluded.top`, `ON DUPLICATE KEY UPDATE top = top + VALUES(top)`)
	err := a.tx.InsertRows(ctx, `INSERT INTO push_inbox (channel, seq, top)`, raise, len(channels), func(i int, args []any) []any {
		return append(args, channels[i], int64(0), int64(a.channels[channels[i]].asked))
	})
	if err != nil {
		return err
	}
	heads, err := readHeads(ctx, a.tx, channels)
	for channel, t := range a.channels {
		t.before = heads[channel].Top - t.asked
		t.top = t.before
	}
	return err
}

func (a *appending) findKeys(ctx context.Context, keys []idempotent) error {
	bind := func(k idempotent, args []any) []any { return append(args, k.channel, k.key) }
	for condition, args := range lists(keys, "(channel = ? AND idempotency_key = ?)", " OR ", bind) {
		err := store.Each(ctx, a.tx, `SELECT channel, idempotency_key, seq, created FROM push_keys WHERE `+condition, args, func(row store.Row) error {
			var k idempotent
			var s stamp
			err := row.Scan(&k.channel, &k.key, &s.offset, &s.created)
			a.keys[k] = s
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// place gives an entry the next offset, unless it is a repeat or is refused.
func (a *appending) place(e *Entry, body []byte) Receipt {
	p, t := e.Publication, a.channels[e.Publication.Channel]
	key := idempotent{p.Channel, e.Key}
	if first, used := a.keys[key]; used {
		// The first try may have been committed without this node ever learning so.
		a.committed = append(a.committed, &wire.Publication{Channel: p.Channel, Offset: first.offset, Hint: true})
		return e.receipt(first, true)
	}
	if i := slices.IndexFunc(e.Users, func(user string) bool { return a.waiting[user] >= e.Retention.Count }); i >= 0 {
		return Receipt{Err: wire.ErrLimitExceeded.Because("user %q has %d unacknowledged notices", e.Users[i], a.waiting[e.Users[i]])}
	}
	t.top++
	p.Offset, p.Created, p.Notice = t.top, a.now, e.Users != nil
	a.committed = append(a.committed, p)
	if e.Key != "" {
		a.keys[key], a.newKeys = stamp{p.Offset, p.Created}, append(a.newKeys, key)
	}
	if !p.Notice {
		a.messages, t.keep = append(a.messages, row{Entry: e, body: body}), uint64(e.Retention.Count)
	}
	for _, user := range e.Users {
		a.notices = append(a.notices, row{e, body, user})
		a.waiting[user]++
	}
	return e.receipt(stamp{p.Offset, p.Created}, false)
}

func (e *Entry) receipt(s stamp, duplicate bool) Receipt {
	r := Receipt{Offset: s.offset, Duplicate: duplicate}
	if e.Users != nil {
		r.NoticeID = s.noticeID()
	}
	return r
}

func (a *appending) insert(ctx context.Context) error {
	err := a.tx.InsertRows(ctx, `INSERT INTO push_inbox (channel, seq, created, body)`, "", len(a.messages), func(i int, args []any) []any {
		p := a.messages[i].Publication
		return append(args, p.Channel, int64(p.Offset), a.now, a.messages[i].body)
	})
	if err != nil {
		return err
	}
	err = a.tx.InsertRows(ctx, `INSERT INTO push_notices (user_id, channel, seq, created, expires, body)`, "", len(a.notices), func(i int, args []any) []any {
		n := a.notices[i]
		return append(args, n.user, n.Publication.Channel, int64(n.Publication.Offset), a.now, a.now+n.Retention.Age.Milliseconds(), n.body)
	})
	if err != nil {
		return err
	}
	return a.tx.InsertRows(ctx, `INSERT INTO push_keys (channel, idempotency_key, seq, created)`, "", len(a.newKeys), func(i int, args []any) []any {
		k := a.newKeys[i]
		return append(args, k.channel, k.key, int64(a.keys[k].offset), a.now)
	})
}

// settle gives back the offsets that were not used, and trims the busy channels,
// which should not have to wait for the sweep.
func (a *appending) settle(ctx context.Context, channels []string) (trimmed int64, err error) {
	var surplus []stretch
	for _, channel := range channels {
		t := a.channels[channel]
		if t.top != t.before+t.asked {
			if _, err := a.tx.Exec(ctx, `UPDATE push_inbox SET top = ? WHERE channel = ? AND seq = 0`, int64(t.top), channel); err != nil {
				return 0, err
			}
		}
		if from, to := t.before/trimEvery*trimEvery, t.top/trimEvery*trimEvery; t.keep > 0 && to > from && to > t.keep {
			surplus = append(surplus, stretch{channel, max(from, t.keep) - t.keep + 1, to - t.keep})
		}
	}
	return deleteMessages(ctx, a.tx, surplus)
}
