package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/store"
)

// Delivery is a delivery as operators see it.
type Delivery struct {
	ID             string          `json:"id"`
	Source         string          `json:"source"`
	Lane           string          `json:"lane"`
	Path           string          `json:"path"`
	IdempotencyKey string          `json:"idempotency_key,omitempty"`
	State          string          `json:"state" enum:"waiting,parked,delivered,discarded"`
	Sending        bool            `json:"sending,omitempty" doc:"A node holds it now"`
	Attempts       int             `json:"attempts" doc:"Since it was accepted, or retried after being parked"`
	AcceptedAt     time.Time       `json:"accepted_at"`
	NextAttemptAt  time.Time       `json:"next_attempt_at,omitzero" required:"false"`
	LastAttempt    *Attempt        `json:"last_attempt,omitempty"`
	Body           json.RawMessage `json:"body,omitempty" doc:"Not in lists, and not kept once the delivery is finished"`
}

// Attempt is how a delivery's last attempt ended.
type Attempt struct {
	At      time.Time `json:"at"`
	Outcome string    `json:"outcome"`
	Status  int       `json:"status,omitempty" doc:"Absent if the target did not answer"`
	Answer  string    `json:"answer,omitempty" doc:"The first 4 KiB of an answer other than 2xx"`
}

// Page is some deliveries, newest first.
type Page struct {
	Deliveries []Delivery `json:"deliveries" nullable:"false"`
	Next       string     `json:"next,omitempty" doc:"The cursor of the next page, if there is one"`
}

// Filter selects deliveries.
type Filter struct {
	State  string `query:"state" enum:"waiting,parked,delivered,discarded" doc:"Default: waiting and parked"`
	Source string `query:"source"`
	Lane   string `query:"lane"`
	Cursor string `query:"cursor" doc:"The next of the answer before"`
}

// findIDs returns the newest ids that match. It merges one short index scan for
// each queue and state, so a page costs the same in any backlog.
func (s *Service) findIDs(ctx context.Context, f Filter, limit int) (ids []id, next string, err error) {
	before, ok := parseID(cmp.Or(f.Cursor, id(math.MaxInt64).String()))
	if !ok {
		return nil, "", admin.Invalid("the cursor is not one that Weir gave")
	}
	states := []state{waiting, parked}
	if f.State != "" {
		states = []state{stateNamed(f.State)}
	}
	depths, err := readCounts(ctx, s.db)
	if err != nil {
		return nil, "", err
	}
	query := `SELECT id FROM ` + using(s.db.Dialect, "outbox_state") + ` WHERE state = ? AND source = ? AND lane = ? AND id < ? ORDER BY id DESC LIMIT ?`
	for _, d := range depths {
		if cmp.Or(f.Source, d.source) != d.source || cmp.Or(f.Lane, d.lane) != d.lane {
			continue
		}
		for _, state := range states {
			found, err := selectIDs(ctx, s.db, query, state, d.source, d.lane, before, limit+1)
			if err != nil {
				return nil, "", err
			}
			ids = append(ids, found...)
		}
	}
	slices.SortFunc(ids, func(a, b id) int { return cmp.Compare(b, a) })
	if ids = slices.Compact(ids); len(ids) > limit {
		return ids[:limit], ids[limit-1].String(), nil
	}
	return ids, "", nil
}

const selectDelivery = `SELECT id, source, lane, path, COALESCE(idempotency_key, ''), state, claim, attempts, COALESCE(due, 0),
	last_at, last_outcome, last_status, last_answer`

func (s *Service) list(ctx context.Context, f Filter, limit int) (Page, error) {
	ids, next, err := s.findIDs(ctx, f, limit)
	if err != nil {
		return Page{}, err
	}
	page := Page{Deliveries: []Delivery{}, Next: next}
	err = inChunks(s.db.Dialect, nil, ids, func(list string, args []any) error {
		return store.Each(ctx, s.db, selectDelivery+`, NULL FROM outbox_deliveries WHERE id IN `+list+` ORDER BY id DESC`, args, func(row store.Row) error {
			d, err := scanDelivery(row.Scan)
			page.Deliveries = append(page.Deliveries, d)
			return err
		})
	})
	return page, err
}

func (s *Service) get(ctx context.Context, text string) (Delivery, error) {
	id, _ := parseID(text) // what is no id matches no row
	d, err := scanDelivery(s.db.QueryRow(ctx, selectDelivery+`, body FROM outbox_deliveries WHERE id = ?`, id).Scan)
	if errors.Is(err, sql.ErrNoRows) {
		return d, admin.NotFound("no delivery has the id %.40q; finished ones are kept for %v", text, s.config.Retention)
	}
	return d, err
}

func scanDelivery(scan func(...any) error) (Delivery, error) {
	var (
		d                  Delivery
		last               Attempt
		id                 id
		state              state
		claim, due, lastAt int64
		answer, body       []byte
	)
	err := scan(&id, &d.Source, &d.Lane, &d.Path, &d.IdempotencyKey, &state, &claim, &d.Attempts, &due, &lastAt, &last.Outcome, &last.Status, &answer, &body)
	d.ID, d.State, d.AcceptedAt, d.Body = id.String(), state.String(), id.acceptedAt().UTC(), body
	d.Sending = claim != 0 && due > time.Now().UnixMilli()
	if due != 0 && !d.Sending {
		d.NextAttemptAt = time.UnixMilli(due).UTC()
	}
	if lastAt != 0 {
		last.At, last.Answer = time.UnixMilli(lastAt).UTC(), strings.ToValidUTF8(string(answer), "\uFFFD")
		d.LastAttempt = &last
	}
	return d, err
}
