package intake

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/store"
)

const (
	keptRejects    = 1000 // of each input
	keptBytes      = 128 << 10
	maxReasonBytes = 1000
)

// Schema holds the records that were set aside. Times are Unix milliseconds.
var Schema = store.Schema{Name: "push_inputs", Versions: [][]string{{
	`CREATE TABLE push_rejects (
		id          {{serial}},
		input       {{id 64}} NOT NULL,
		fingerprint {{id 32}} NOT NULL,
		origin      {{blob}} NOT NULL,
		created     BIGINT NOT NULL,
		reason      {{blob}} NOT NULL,
		size        BIGINT NOT NULL,
		record      {{blob}} NOT NULL,
		UNIQUE (input, fingerprint)
	)`,
}}}

// rejects keeps what could not be published in SQL, which needs no further topic
// or permission, and so cannot be the reason that a partition stands still.
type rejects struct{ db *store.DB }

// add keeps records, and forgets the oldest beyond keptRejects.
func (rs rejects) add(ctx context.Context, input string, records []*record) error {
	now := time.Now().UnixMilli()
	return rs.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		again := tx.Dialect.Upsert("input, fingerprint") + " size = " + tx.Dialect.Inserted("size")
		err := tx.InsertRows(ctx, `INSERT INTO push_rejects (input, fingerprint, origin, created, reason, size, record)`, again, len(records),
			func(i int, args []any) []any {
				r, reason := records[i], []byte(records[i].err.Error())
				return append(args, input, r.fingerprint(), []byte(r.origin), now, reason[:min(len(reason), maxReasonBytes)],
					r.size, append([]byte{}, r.value[:min(len(r.value), keptBytes)]...))
			})
		if err != nil {
			return err
		}
		var surplus int64
		err = tx.QueryRow(ctx, `SELECT id FROM push_rejects WHERE input = ? ORDER BY id DESC LIMIT 1 OFFSET ?`, input, keptRejects).Scan(&surplus)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		if err == nil {
			_, err = tx.Exec(ctx, `DELETE FROM push_rejects WHERE input = ? AND id <= ?`, input, surplus)
		}
		return err
	})
}

// Reject is a record that could not be published.
type Reject struct {
	ID     int64     `json:"id"`
	Input  string    `json:"input"`
	Origin string    `json:"origin" doc:"topic/partition@offset, or stream@id"`
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	Size   int       `json:"size" doc:"Of the whole record"`
	Record string    `json:"record" doc:"Its first 128 KiB; bytes that are not UTF-8 become U+FFFD"`
}

// RejectList is one page of rejects, newest first.
type RejectList struct {
	Rejects []Reject `json:"rejects"`
}

type rejectQuery struct {
	Input  string `query:"input" doc:"Only this input's"`
	Before int64  `query:"before" minimum:"0" doc:"Only those with a lower id, for the next page"`
	Limit  int    `query:"limit" minimum:"1" maximum:"100" default:"20"`
}

func (rs rejects) list(ctx context.Context, q *rejectQuery) ([]Reject, error) {
	list := []Reject{}
	err := store.Each(ctx, rs.db, `SELECT id, input, origin, created, reason, size, record FROM push_rejects
		WHERE (? = 0 OR input = ?) AND (? = 0 OR id < ?) ORDER BY id DESC LIMIT ?`,
		[]any{len(q.Input), q.Input, q.Before, q.Before, q.Limit}, func(row store.Row) error {
			var r Reject
			var created int64
			err := row.Scan(&r.ID, &r.Input, &r.Origin, &created, &r.Reason, &r.Size, &r.Record)
			r.Time = time.UnixMilli(created).UTC()
			r.Reason, r.Record = strings.ToValidUTF8(r.Reason, "\uFFFD"), strings.ToValidUTF8(r.Record, "\uFFFD")
			list = append(list, r)
			return err
		})
	return list, err
}

func (rs rejects) register(api *admin.API) {
	op := huma.Operation{
		OperationID: "push-rejects", Method: http.MethodGet, Path: "/api/push/rejects", Tags: []string{"push"},
		Summary: "List the records from queues that could not be published",
	}
	// They hold users' messages, which a key that may only read is not shown.
	admin.Register(api, admin.ScopeAdmin, op, func(ctx context.Context, q *rejectQuery) (*admin.Body[RejectList], error) {
		list, err := rs.list(ctx, q)
		return &admin.Body[RejectList]{Body: RejectList{list}}, err
	})
}
