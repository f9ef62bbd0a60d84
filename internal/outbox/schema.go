package outbox

import (
	"context"
	"slices"

	"github.com/weirproject/weir/internal/store"
)

// Schema is the outbox's tables. Times are Unix milliseconds.
//
// due is when a waiting delivery may next be claimed, and is NULL in any other
// state. A claim moves it to the end of the lease, so the claims of a dead node
// come due by themselves. claim fences that node's late writes.
var Schema = store.Schema{Name: "outbox", Versions: [][]string{{
	`CREATE TABLE outbox_deliveries (
		id {{if mysql}}BIGINT{{else}}INTEGER{{end}} NOT NULL PRIMARY KEY,
		source {{id 255}} NOT NULL,
		lane {{id 64}} NOT NULL,
		state TINYINT NOT NULL DEFAULT 0,
		due BIGINT,
		claim BIGINT NOT NULL,
		attempts INTEGER NOT NULL DEFAULT 0,
		idempotency_key {{id 255}},
		fingerprint BIGINT NOT NULL,
		last_at BIGINT NOT NULL DEFAULT 0,
		last_outcome {{id 32}} NOT NULL DEFAULT '',
		last_status SMALLINT NOT NULL DEFAULT 0,
		last_answer {{bytes 4096}},
		path {{id 2048}} NOT NULL,
		body {{blob}}
	)`,
	`CREATE INDEX outbox_due ON outbox_deliveries (source, lane, due) {{if not mysql}}WHERE due IS NOT NULL{{end}}`,
	`CREATE INDEX outbox_state ON outbox_deliveries (state, source, lane, id)`,
	`CREATE UNIQUE INDEX outbox_key ON outbox_deliveries (source, idempotency_key) {{if not mysql}}WHERE idempotency_key IS NOT NULL{{end}}`,
	`CREATE TABLE outbox_counts (
		source {{id 255}} NOT NULL,
		lane {{id 64}} NOT NULL,
		shard SMALLINT NOT NULL,
		waiting BIGINT NOT NULL,
		parked BIGINT NOT NULL,
		kib BIGINT NOT NULL,
		PRIMARY KEY (source, lane, shard)
	) {{clustered}}`,
}}}

// state is stored as its number.
type state int64

const (
	waiting state = iota // also while an attempt runs
	parked
	delivered
	discarded
)

var stateNames = []string{"waiting", "parked", "delivered", "discarded"}

func (s state) String() string { return stateNames[s] }

// stateNamed takes one of stateNames.
func stateNamed(name string) state { return state(slices.Index(stateNames, name)) }

// queueKey names the deliveries of one lane to one source.
type queueKey struct{ source, lane string }

// using pins a query to an index. MySQL's statistics lag behind a table that
// swings between empty and a million rows, and a wrong plan locks what it scans.
func using(d store.Dialect, index string) string {
	return d.Pick("outbox_deliveries INDEXED BY "+index, "outbox_deliveries FORCE INDEX ("+index+")")
}

// update begins a statement that finds its rows by id, and not by scanning all
// that share their state. OR FAIL spares SQLite a copy of each page it changes,
// kept to undo that statement alone: any error undoes the whole transaction.
func update(d store.Dialect) string {
	return d.Pick("UPDATE OR FAIL outbox_deliveries NOT INDEXED", "UPDATE outbox_deliveries FORCE INDEX (PRIMARY)")
}

// inChunks calls run with "(?,…)" and args followed by some of the values,
// until all have been used.
func inChunks[T any](d store.Dialect, args []any, values []T, run func(list string, args []any) error) error {
	size := 1000
	if d == store.SQLite {
		size = 16
	}
	for chunk := range slices.Chunk(values, size) {
		all := append(make([]any, 0, len(args)+len(chunk)), args...)
		for _, value := range chunk {
			all = append(all, value)
		}
		if err := run("("+store.Placeholders(len(chunk))+")", all); err != nil {
			return err
		}
	}
	return nil
}

// execByID runs a statement that ends in "id IN", and returns the rows matched.
func execByID(ctx context.Context, tx *store.Tx, statement string, ids []id, args ...any) (matched int64, err error) {
	err = inChunks(tx.Dialect, args, ids, func(list string, args []any) error {
		n, err := tx.Exec(ctx, statement+" "+list, args...)
		matched += n
		return err
	})
	return matched, err
}

// selectIDs runs a query for one column of ids.
func selectIDs(ctx context.Context, q store.Querier, query string, args ...any) (ids []id, err error) {
	err = store.Each(ctx, q, query, args, func(row store.Row) error {
		ids = append(ids, 0)
		return row.Scan(&ids[len(ids)-1])
	})
	return ids, err
}
