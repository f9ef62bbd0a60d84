// Package catalog keeps links in SQL: it creates, finds, edits and searches
// them, and tells every node's cache what changed.
package catalog

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

// Schema holds the links. Times are Unix milliseconds, and 0 stands for none.
var Schema = store.Schema{Name: "links", Versions: [][]string{{
	`CREATE TABLE links (
		id               {{if mysql}}BIGINT{{else}}INTEGER{{end}} NOT NULL PRIMARY KEY,
		code             {{id 255}} NOT NULL,
		domain           {{id 255}} NOT NULL,
		version          BIGINT NOT NULL,
		url              {{id 8192}} NOT NULL,
		title            {{id 2048}} NOT NULL,
		tags             {{id 4200}} NOT NULL,
		drop_query       BOOLEAN NOT NULL,
		created_at       BIGINT NOT NULL,
		updated_at       BIGINT NOT NULL,
		expires_at       BIGINT NOT NULL,
		max_clicks       BIGINT NOT NULL,
		taken            BIGINT NOT NULL,
		prior_clicks     BIGINT NOT NULL,
		prior_bot_clicks BIGINT NOT NULL,
		UNIQUE (code, domain)
	)`,
	`CREATE TABLE link_head (id INTEGER NOT NULL PRIMARY KEY, last_id BIGINT NOT NULL)`,
	`INSERT INTO link_head (id, last_id) VALUES (1, 0)`,
	`CREATE TABLE link_index (place {{if mysql}}BIGINT{{else}}INTEGER{{end}} NOT NULL PRIMARY KEY, postings {{blob}} NOT NULL)`,
	`CREATE TABLE link_stamps (bucket INTEGER NOT NULL PRIMARY KEY, stamp BIGINT NOT NULL)`,
	`CREATE TABLE link_requests (
		idempotency_key {{id 255}} NOT NULL PRIMARY KEY,
		fingerprint     {{bytes 32}} NOT NULL,
		link            BIGINT NOT NULL,
		created_at      BIGINT NOT NULL
	) {{clustered}}`,
	`CREATE INDEX link_requests_by_age ON link_requests (created_at)`,
}}}

// The catalog's answers of no.
var (
	ErrNotFound  = guard.Decline(errors.New("no such link"))
	ErrCodeTaken = guard.Decline(errors.New("the code is taken"))
	ErrKeyReused = guard.Decline(errors.New("the idempotency key was used for another request"))
)

// Catalog is the links in one database, which several nodes may share.
type Catalog struct {
	db         *store.DB
	changes    *cluster.Changes
	creates    store.Group[*creation]
	takes      store.Group[*take]
	randomCode func() string
}

// New returns the catalog in db.
func New(db *store.DB, changes *cluster.Changes) *Catalog {
	const maxBatch, maxWaiting = 512, 16384
	c := &Catalog{db: db, changes: changes, randomCode: link.RandomCode}
	c.creates = store.Group[*creation]{DB: db, Apply: c.applyCreations, MaxBatch: maxBatch, MaxWaiting: maxWaiting}
	c.takes = store.Group[*take]{DB: db, Apply: applyTakes, MaxBatch: maxBatch, MaxWaiting: maxWaiting}
	return c
}

// Get returns one link, or [ErrNotFound].
func (c *Catalog) Get(ctx context.Context, key link.Key) (*link.Link, error) {
	return get(ctx, c.db, key)
}

// Find returns those of the links that exist.
func (c *Catalog) Find(ctx context.Context, keys []link.Key) (map[link.Key]*link.Link, error) {
	return find(ctx, c.db, keys)
}

func get(ctx context.Context, q store.Querier, key link.Key) (*link.Link, error) {
	if link.CheckCode(key.Code) != nil {
		return nil, ErrNotFound
	}
	found, err := find(ctx, q, []link.Key{key})
	if err == nil && found[key] == nil {
		err = ErrNotFound
	}
	return found[key], err
}

// find may also return links of the same codes on other domains.
func find(ctx context.Context, q store.Querier, keys []link.Key) (map[link.Key]*link.Link, error) {
	const most = 512
	found := make(map[link.Key]*link.Link)
	for keys := range slices.Chunk(keys, most) {
		codes := make([]any, len(keys))
		for i, key := range keys {
			codes[i] = key.Code
		}
		err := eachIn(ctx, q, "code", codes, "", func(l *link.Link) { found[l.Key] = l })
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// eachIn passes on every link whose column has one of the values.
func eachIn(ctx context.Context, q store.Querier, column string, values []any, order string, use func(*link.Link)) error {
	if len(values) == 0 {
		return nil
	}
	// Filled with NULL to a power of two, so that a few prepared statements serve every count.
	values = append(values, make([]any, 1<<bits.Len(uint(len(values)-1))-len(values))...)
	return each(ctx, q, `WHERE `+column+` IN (`+store.Placeholders(len(values))+`) `+order, values, use)
}

const columns = `id, code, domain, version, url, title, tags, drop_query, created_at, updated_at, expires_at,
	max_clicks, taken, prior_clicks, prior_bot_clicks`

func appendColumns(args []any, l *link.Link) []any {
	return append(args, int64(l.ID), l.Code, l.Domain, l.Version, l.URL, l.Title, strings.Join(l.Tags, link.TagSeparator), l.DropQuery,
		toMillis(l.CreatedAt), toMillis(l.UpdatedAt), toMillis(l.ExpiresAt), l.MaxClicks, l.Taken, l.Clicks, l.BotClicks)
}

// each passes on every link that the clauses select.
func each(ctx context.Context, q store.Querier, clauses string, args []any, use func(*link.Link)) error {
	var row struct {
		link.Link
		tags                          string
		id, created, updated, expires int64
	}
	targets := []any{&row.id, &row.Code, &row.Domain, &row.Version, &row.URL, &row.Title, &row.tags, &row.DropQuery,
		&row.created, &row.updated, &row.expires, &row.MaxClicks, &row.Taken, &row.Clicks, &row.BotClicks}
	return store.Each(ctx, q, `SELECT `+columns+` FROM links `+clauses, args, func(r store.Row) error {
		if err := r.Scan(targets...); err != nil {
			return err
		}
		l := row.Link
		l.ID, l.CreatedAt, l.UpdatedAt, l.ExpiresAt = uint64(row.id), fromMillis(row.created), fromMillis(row.updated), fromMillis(row.expires)
		if row.tags != "" {
			l.Tags = strings.Split(row.tags, link.TagSeparator)
		}
		use(&l)
		return nil
	})
}

// lastMillis ends the year 9999, the last that RFC 3339 can write. People use
// its end for "never", which west of Greenwich is later still.
const lastMillis = 253_402_300_799_999

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return min(max(1, t.UnixMilli()), lastMillis)
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

// lock makes tx the only writer of links on any node, and returns the last ID
// given out. What tx then reads stays true, and IDs have no gaps.
func lock(ctx context.Context, tx *store.Tx) (lastID uint64, err error) {
	err = tx.QueryRow(ctx, `SELECT last_id FROM link_head WHERE id = 1`+tx.Dialect.ForUpdate()).Scan(&lastID)
	return lastID, err
}
