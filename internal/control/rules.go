package control

import (
	"context"
	"encoding/json"
	"time"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/store"
)

const (
	maxRules    = 10_000
	keptRecords = 10_000
)

// Schema holds the rules and the record of who changed them.
var Schema = store.Schema{Name: "control", Versions: [][]string{{
	`CREATE TABLE controls (
		kind    {{id 16}} NOT NULL,
		name    {{id 1024}} NOT NULL,
		detail  {{text}} NOT NULL,
		reason  {{text}} NOT NULL,
		set_by  {{id 64}} NOT NULL,
		set_at  BIGINT NOT NULL,
		ends_at BIGINT NOT NULL,
		PRIMARY KEY (kind, name)
	)`,
	`CREATE TABLE control_records (
		id     {{serial}},
		at     BIGINT NOT NULL,
		actor  {{id 64}} NOT NULL,
		action {{text}} NOT NULL,
		reason {{text}} NOT NULL
	)`,
}}}

const (
	kindSwitchOff = "switch_off"
	kindAddress   = "address"
	kindUser      = "user"
	kindBackOff   = "back_off"
)

// rule is one departure from the normal state, where all is on and open.
type rule struct {
	kind, name string
	backOff    *BackOff
	Origin
}

// Origin says who set a control, why, and for how long.
type Origin struct {
	By     string    `json:"by,omitempty"`
	At     time.Time `json:"at,omitzero"`
	Until  time.Time `json:"until,omitzero" doc:"Absent if it lasts until it is lifted"`
	Reason string    `json:"reason,omitempty"`
}

// Record is one change that an operator made.
type Record struct {
	At     time.Time `json:"at"`
	By     string    `json:"by"`
	Action string    `json:"action"`
	Reason string    `json:"reason,omitempty"`
}

func readRules(ctx context.Context, db *store.DB) (rules []rule, err error) {
	err = store.Each(ctx, db, `SELECT kind, name, detail, reason, set_by, set_at, ends_at FROM controls ORDER BY kind, name`, nil,
		func(row store.Row) error {
			var r rule
			var detail []byte
			var at, until int64
			if err := row.Scan(&r.kind, &r.name, &detail, &r.Reason, &r.By, &at, &until); err != nil {
				return err
			}
			r.At = time.UnixMilli(at).UTC()
			if until != 0 {
				r.Until = time.UnixMilli(until).UTC()
			}
			if err := json.Unmarshal(detail, &r.backOff); err != nil {
				return err
			}
			rules = append(rules, r)
			return nil
		})
	return rules, err
}

// set stores r in place of any rule of the same kind and name.
func (c *Controls) set(ctx context.Context, r rule, action string) error {
	detail, err := json.Marshal(r.backOff)
	if err != nil {
		return err
	}
	var until int64
	if !r.Until.IsZero() {
		until = r.Until.UnixMilli()
		action += " for " + r.Until.Sub(r.At).String()
	}
	return c.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM controls WHERE ends_at BETWEEN 1 AND ?`, r.At.UnixMilli()); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `REPLACE INTO controls (kind, name, detail, reason, set_by, set_at, ends_at) VALUES (?, ?, ?, ?, ?, ?, ?)`,
			r.kind, r.name, string(detail), r.Reason, r.By, r.At.UnixMilli(), until)
		if err != nil {
			return err
		}
		var count int
		if err := tx.QueryRow(ctx, `SELECT COUNT(*) FROM controls WHERE kind = ?`, r.kind).Scan(&count); err != nil {
			return err
		}
		if count > maxRules {
			return admin.Conflict("there are already %d controls of this kind; lift some", maxRules)
		}
		return c.record(ctx, tx, r.Origin, action)
	})
}

// lift removes a rule, and reports whether there was one.
func (c *Controls) lift(ctx context.Context, r rule, action string) (found bool, err error) {
	err = c.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		deleted, err := tx.Exec(ctx, `DELETE FROM controls WHERE kind = ? AND name = ?`, r.kind, r.name)
		if found = deleted > 0; !found {
			return err
		}
		return c.record(ctx, tx, r.Origin, action)
	})
	return found, err
}

func (c *Controls) record(ctx context.Context, tx *store.Tx, origin Origin, action string) error {
	id, err := tx.Insert(ctx, `INSERT INTO control_records (at, actor, action, reason) VALUES (?, ?, ?, ?)`,
		origin.At.UnixMilli(), origin.By, action, origin.Reason)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `DELETE FROM control_records WHERE id <= ?`, id-keptRecords); err != nil {
		return err
	}
	return c.changes.Append(ctx, tx, topic, "")
}

func (c *Controls) records(ctx context.Context, limit int) ([]Record, error) {
	records := []Record{}
	err := store.Each(ctx, c.db, `SELECT at, actor, action, reason FROM control_records ORDER BY id DESC LIMIT ?`, []any{limit},
		func(row store.Row) error {
			var r Record
			var at int64
			err := row.Scan(&at, &r.By, &r.Action, &r.Reason)
			r.At = time.UnixMilli(at).UTC()
			records = append(records, r)
			return err
		})
	return records, err
}
