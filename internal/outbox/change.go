package outbox

import (
	"context"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/store"
)

const (
	changeBatch = 500
	// A bulk change answers after this long, with a cursor to go on from.
	changeTime = time.Second
)

// change is what an operator does to unfinished deliveries: an UPDATE from each
// state that it applies to. Their first argument is the new state.
type change struct {
	to   state
	from map[state]string
}

// A retry makes a delivery due since its acceptance, so many keep their order.
// One that a node holds is being tried already.
var retry = change{to: waiting, from: map[state]string{
	parked:  `state = ?, due = ` + acceptedAtSQL + `, attempts = 0 WHERE`,
	waiting: `state = ?, due = ` + acceptedAtSQL + ` WHERE claim = 0 AND`,
}}

const setDiscarded = `state = ?, due = NULL, claim = 0, body = NULL WHERE`

var discard = change{to: discarded, from: map[state]string{parked: setDiscarded, waiting: setDiscarded}}

// apply changes those of the deliveries that are in one of the states, and returns how many.
func (s *Service) apply(ctx context.Context, c change, ids []id, states ...state) (changed int64, err error) {
	err = s.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		groups, err := groupAlike(ctx, tx, ids)
		if err != nil {
			return err
		}
		changes := tally{}
		changed = 0
		for kind, ids := range groups {
			for _, from := range states {
				n, err := execByID(ctx, tx, update(tx.Dialect)+` SET `+c.from[from]+` state = ? AND id IN`, ids, c.to, from)
				if err != nil {
					return err
				}
				changes.move(kind.queueKey, from, c.to, n, kind.kib)
				changed += n
			}
		}
		return s.saveTally(ctx, tx, changes)
	})
	return changed, err
}

// alike is what deliveries share that count the same in a tally.
type alike struct {
	queueKey
	kib int64
}

func groupAlike(ctx context.Context, tx *store.Tx, ids []id) (map[alike][]id, error) {
	const query = `SELECT id, source, lane, COALESCE(LENGTH(body), 0) FROM outbox_deliveries WHERE id IN `
	groups := map[alike][]id{}
	return groups, inChunks(tx.Dialect, nil, ids, func(list string, args []any) error {
		return store.Each(ctx, tx, query+list, args, func(row store.Row) error {
			var id id
			var key queueKey
			var bodyBytes int
			err := row.Scan(&id, &key.source, &key.lane, &bodyBytes)
			kind := alike{key, kibOf(bodyBytes)}
			groups[kind] = append(groups[kind], id)
			return err
		})
	})
}

// changeOne returns the delivery as it is afterwards.
func (s *Service) changeOne(ctx context.Context, c change, text string) (Delivery, error) {
	target, _ := parseID(text) // what is no id matches no row
	changed, err := s.apply(ctx, c, []id{target}, waiting, parked)
	if err != nil {
		return Delivery{}, err
	}
	d, err := s.get(ctx, text)
	if err == nil && changed == 0 && d.State != c.to.String() {
		err = admin.Conflict("delivery %s is already %s", d.ID, d.State)
	}
	return d, err
}

// Selection names the deliveries of a bulk change.
type Selection struct {
	Source string `json:"source" minLength:"1"`
	Lane   string `json:"lane,omitempty" doc:"Default: every lane"`
	State  string `json:"state,omitempty" enum:"parked,waiting" default:"parked"`
	Cursor string `json:"cursor,omitempty" doc:"The next of the answer before"`
}

// Changed is the answer to a bulk change.
type Changed struct {
	Changed int64  `json:"changed"`
	Next    string `json:"next,omitempty" doc:"Present while more remain: call again with it as the cursor"`
}

// changeMany goes from newest to oldest, so it never reaches a delivery that
// was accepted after it began.
func (s *Service) changeMany(ctx context.Context, c change, selection Selection) (Changed, error) {
	ctx = guard.WithClass(ctx, guard.Batch)
	filter := Filter{State: selection.State, Source: selection.Source, Lane: selection.Lane, Cursor: selection.Cursor}
	var done Changed
	for started := time.Now(); ; filter.Cursor = done.Next {
		ids, next, err := s.findIDs(ctx, filter, changeBatch)
		if err != nil {
			return done, err
		}
		n, err := s.apply(ctx, c, ids, stateNamed(selection.State))
		done.Changed, done.Next = done.Changed+n, next
		if err != nil || next == "" || time.Since(started) > changeTime {
			return done, err
		}
	}
}
