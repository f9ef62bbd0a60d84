package inbox

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

const (
	// A row weighs one, and one more for each weightBytes of its body.
	weightBytes   = 4 << 10
	groupWeight   = 1000
	waitingWeight = 50_000
	// On MySQL, this many transactions run side by side, each with channels of its own.
	sharedLanes = 2
	// Every so many messages, an append removes the pages past the channel's count.
	// Reads hide them from the start.
	trimEvery = 4 * pageMessages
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

var laneSeed = maphash.MakeSeed()

// Append commits entries, in order within each channel. They may take several
// transactions; when an entry fails with its own, so do the later ones of its channel.
func (in *Inbox) Append(ctx context.Context, entries []Entry) []Receipt {
	if len(in.lanes) == 1 {
		return appendInLane(ctx, &in.lanes[0], entries)
	}
	shares, places := make([][]Entry, len(in.lanes)), make([][]int, len(in.lanes))
	for i, e := range entries {
		lane := uint64(0) // all notices, so that a user's are counted in turn
		if e.Users == nil {
			lane = maphash.String(laneSeed, e.Publication.Channel) % uint64(len(in.lanes))
		}
		shares[lane], places[lane] = append(shares[lane], e), append(places[lane], i)
	}
	receipts := make([]Receipt, len(entries))
	var appending sync.WaitGroup
	for lane, share := range shares {
		if len(share) == len(entries) {
			return appendInLane(ctx, &in.lanes[lane], entries)
		}
		appending.Go(func() {
			for i, receipt := range appendInLane(ctx, &in.lanes[lane], share) {
				receipts[places[lane][i]] = receipt
			}
		})
	}
	appending.Wait()
	return receipts
}

func appendInLane(ctx context.Context, lane *store.Group[*appendCall], entries []Entry) []Receipt {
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
			err = lane.Do(ctx, call)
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
	*Inbox
	tx       *store.Tx
	now      int64
	channels map[string]*tally
	keys     map[idempotent]stamp // those in use
	waiting  map[string]int       // unacknowledged notices, by user

	messages, marks, notices []row
	newKeys                  []idempotent
	committed                []*wire.Publication
}

// tally is one channel's part in a group.
type tally struct {
	stamp         // of its last message
	before uint64 // its top before the group
	keep   uint64 // Retention.Count, once the group has a durable message for it
}

type idempotent struct{ channel, key string }

// stamp identifies a stored message.
type stamp struct {
	offset  uint64
	created int64
}

type row struct {
	*Entry
	body     []byte
	user     string // of a notice
	previous int64  // of a message
}

func (in *Inbox) applyAppends(ctx context.Context, tx *store.Tx, calls []*appendCall) error {
	a := &appending{Inbox: in, tx: tx, channels: map[string]*tally{}, keys: map[idempotent]stamp{}, waiting: map[string]int{}}
	var keys []idempotent
	for _, call := range calls {
		for _, e := range call.entries {
			channel := e.Publication.Channel
			if a.channels[channel] == nil {
				a.channels[channel] = new(tally)
			}
			if e.Key != "" {
				keys = append(keys, idempotent{channel, e.Key})
			}
			for _, user := range e.Users {
				a.waiting[user] = 0
			}
		}
	}
	// The heads come first: once they are locked, what is read of their channels is final.
	channels := slices.Sorted(maps.Keys(a.channels))
	heads, err := in.lockHeads(ctx, tx, channels)
	if err != nil {
		return err
	}
	for channel, t := range a.channels {
		t.stamp, t.before = heads[channel].last(), heads[channel].Top
	}
	a.now = in.recent.now()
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
	if err := a.settle(ctx, channels); err != nil {
		return err
	}
	tx.AfterCommit(func() {
		for _, p := range a.committed {
			if p.Notice {
				markNotice(p)
			}
		}
		in.options.Committed(a.committed)
	})
	return nil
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
	message := row{Entry: e, body: body, previous: t.created}
	t.stamp = stamp{t.offset + 1, a.now}
	p.Offset, p.Created, p.Notice = t.offset, t.created, e.Users != nil
	a.committed = append(a.committed, p)
	if e.Key != "" {
		a.keys[key], a.newKeys = t.stamp, append(a.newKeys, key)
	}
	if !p.Notice {
		a.messages, t.keep = append(a.messages, message), uint64(e.Retention.Count)
		if p.Offset%pageMessages == 0 {
			a.marks = append(a.marks, message)
		}
	}
	for _, user := range e.Users {
		a.notices = append(a.notices, row{Entry: e, body: body, user: user})
		a.waiting[user]++
	}
	return e.receipt(t.stamp, false)
}

func (e *Entry) receipt(s stamp, duplicate bool) Receipt {
	r := Receipt{Offset: s.offset, Duplicate: duplicate}
	if e.Users != nil {
		r.NoticeID = s.noticeID()
	}
	return r
}

func (a *appending) insert(ctx context.Context) error {
	// In key order, each row goes to the very end of the table.
	slices.SortStableFunc(a.messages, func(x, y row) int { return strings.Compare(x.Publication.Channel, y.Publication.Channel) })
	err := a.tx.InsertRows(ctx, `INSERT INTO push_messages (namespace, created, channel, seq, previous, body)`, "", len(a.messages), func(i int, args []any) []any {
		m, p := a.messages[i], a.messages[i].Publication
		return append(args, a.options.Namespace(p.Channel), a.now, p.Channel, int64(p.Offset), m.previous, m.body)
	})
	if err != nil {
		return err
	}
	err = a.tx.InsertRows(ctx, `INSERT INTO push_marks (channel, seq, namespace, created)`, "", len(a.marks), func(i int, args []any) []any {
		p := a.marks[i].Publication
		return append(args, p.Channel, int64(p.Offset), a.options.Namespace(p.Channel), a.now)
	})
	if err != nil {
		return err
	}
	err = a.tx.InsertRows(ctx, `INSERT INTO push_notices (user_id, channel, seq, created, expires, body)`, "", len(a.notices), func(i int, args []any) []any {
		n := a.notices[i]
		return append(args, n.user, n.Publication.Channel, int64(n.Publication.Offset), a.now, a.now+n.Retention.Age.Microseconds(), n.body)
	})
	if err != nil {
		return err
	}
	return a.tx.InsertRows(ctx, `INSERT INTO push_keys (channel, idempotency_key, seq, created)`, "", len(a.newKeys), func(i int, args []any) []any {
		k := a.newKeys[i]
		return append(args, k.channel, k.key, int64(a.keys[k].offset), a.now)
	})
}

// settle records the new heads, and trims the channels that have passed their count.
func (a *appending) settle(ctx context.Context, channels []string) error {
	var deferred, written []channelHead
	mayDefer := a.recent.hasRoom()
	for _, channel := range channels {
		t := a.channels[channel]
		switch {
		case t.offset == t.before:
		case mayDefer && t.keep > 0: // a notice leaves no message from which to find its head again
			deferred = append(deferred, channelHead{channel, t.stamp})
		default:
			written = append(written, channelHead{channel, t.stamp})
		}
		if t.keep > 0 && t.offset > t.keep && t.offset/trimEvery > t.before/trimEvery {
			if _, err := a.trim(ctx, a.tx, channel, t.offset-t.keep); err != nil {
				return err
			}
		}
	}
	if a.recent != nil {
		a.tx.AfterCommit(func() { a.recent.committed(a.now, deferred, written) })
	}
	return writeHeads(ctx, a.tx, written)
}
