package catalog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

const (
	// codeTries is how many random codes a new link may draw.
	codeTries = 5
	// requestLifetime is how long an idempotency key is remembered at least.
	requestLifetime = 24 * time.Hour
)

var errNoFreeCode = fmt.Errorf("%d random codes in a row were taken", codeTries)

type creation struct {
	draft          link.Link
	idempotencyKey string
	fingerprint    []byte

	made *link.Link
	err  error
}

// Create stores a link, under a random code if it has none, and never replaces
// one. With an idempotency key that it has seen, it returns the link made then.
func (c *Catalog) Create(ctx context.Context, draft link.Link, idempotencyKey string) (*link.Link, error) {
	item := &creation{draft: draft, idempotencyKey: idempotencyKey}
	if idempotencyKey != "" {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %t %d %d",
			draft.Key, draft.URL, draft.Title, draft.Tags, draft.DropQuery, toMillis(draft.ExpiresAt), draft.MaxClicks))
		item.fingerprint = sum[:]
	}
	if err := c.creates.Do(ctx, item); err != nil {
		return nil, err
	}
	return item.made, item.err
}

func (c *Catalog) applyCreations(ctx context.Context, tx *store.Tx, items []*creation) error {
	lastID, err := lock(ctx, tx)
	if err != nil {
		return err
	}
	// A request whose key is earlier in this group waits for the next turn, and finds it stored.
	for len(items) > 0 {
		var fresh, later []*creation
		keys := map[string]bool{}
		for _, item := range items {
			item.made, item.err = nil, nil
			if keys[item.idempotencyKey] {
				later = append(later, item)
				continue
			}
			if item.idempotencyKey != "" {
				keys[item.idempotencyKey] = true
				if err := replay(ctx, tx, item); err != nil {
					return err
				}
			}
			if item.made == nil && item.err == nil {
				fresh = append(fresh, item)
			}
		}
		made, err := c.chooseCodes(ctx, tx, fresh)
		if err != nil {
			return err
		}
		if err := c.insert(ctx, tx, lastID, made); err != nil {
			return err
		}
		if err := remember(ctx, tx, fresh); err != nil {
			return err
		}
		items, lastID = later, lastID+uint64(len(made))
	}
	return nil
}

// chooseCodes gives each item a link with a free code, or an error.
func (c *Catalog) chooseCodes(ctx context.Context, tx *store.Tx, items []*creation) ([]*link.Link, error) {
	made := make([]*link.Link, 0, len(items))
	chosen := make(map[link.Key]bool, len(items))
	for try := 1; len(items) > 0; try++ {
		keys := make([]link.Key, len(items))
		for i, item := range items {
			if keys[i] = item.draft.Key; keys[i].Code == "" {
				keys[i].Code = c.randomCode()
			}
		}
		existing, err := find(ctx, tx, keys)
		if err != nil {
			return nil, err
		}
		var again []*creation
		for i, item := range items {
			switch key := keys[i]; {
			case existing[key] == nil && !chosen[key]:
				item.made, chosen[key] = new(item.draft), true
				item.made.Key = key
				made = append(made, item.made)
			case item.draft.Code != "":
				item.err = ErrCodeTaken
			case try == codeTries:
				item.err = errNoFreeCode
			default:
				again = append(again, item)
			}
		}
		items = again
	}
	return made, nil
}

// insert stores links whose codes are free, and completes them.
func (c *Catalog) insert(ctx context.Context, tx *store.Tx, lastID uint64, links []*link.Link) error {
	if len(links) == 0 {
		return nil
	}
	now := fromMillis(time.Now().UnixMilli())
	for _, l := range links {
		lastID++
		l.ID, l.Version, l.UpdatedAt, l.Taken = lastID, 1, now, l.Clicks
		l.ExpiresAt = fromMillis(toMillis(l.ExpiresAt))
		if l.CreatedAt.IsZero() {
			l.CreatedAt = now
		}
	}
	// OR FAIL spares SQLite a copy of each page for undoing one statement.
	err := tx.InsertRows(ctx, tx.Dialect.Pick(`INSERT OR FAIL`, `INSERT`)+` INTO links (`+columns+`)`, "", len(links), func(i int, args []any) []any {
		return appendColumns(args, links[i])
	})
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `UPDATE link_head SET last_id = ? WHERE id = 1`, int64(lastID)); err != nil {
		return err
	}
	if err := indexFullSegments(ctx, tx, links); err != nil {
		return err
	}
	return c.changes.Append(ctx, tx, topicCreated, "")
}

// replay sets the item's result if its idempotency key is known.
func replay(ctx context.Context, tx *store.Tx, item *creation) error {
	var fingerprint []byte
	var id int64
	err := tx.QueryRow(ctx, `SELECT fingerprint, link FROM link_requests WHERE idempotency_key = ?`, item.idempotencyKey).Scan(&fingerprint, &id)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil
	case err != nil:
		return err
	case !bytes.Equal(fingerprint, item.fingerprint):
		item.err = ErrKeyReused
		return nil
	}
	item.err = ErrNotFound // unless it has not been deleted since
	return each(ctx, tx, `WHERE id = ?`, []any{id}, func(l *link.Link) { item.made, item.err = l, nil })
}

// remember stores the idempotency keys of new links, and makes room by
// forgetting old ones at twice the rate.
func remember(ctx context.Context, tx *store.Tx, items []*creation) error {
	items = slices.DeleteFunc(slices.Clone(items), func(item *creation) bool { return item.idempotencyKey == "" || item.made == nil })
	if len(items) == 0 {
		return nil
	}
	now := time.Now()
	_, err := tx.Exec(ctx, tx.Dialect.Pick(
		`DELETE FROM link_requests WHERE idempotency_key IN (SELECT idempotency_key FROM link_requests WHERE created_at < ? LIMIT ?)`,
		`DELETE FROM link_requests WHERE created_at < ? ORDER BY created_at LIMIT ?`,
	), now.Add(-requestLifetime).UnixMilli(), 2*len(items))
	if err != nil {
		return err
	}
	return tx.InsertRows(ctx, `INSERT INTO link_requests (idempotency_key, fingerprint, link, created_at)`, "", len(items),
		func(i int, args []any) []any {
			return append(args, items[i].idempotencyKey, items[i].fingerprint, int64(items[i].made.ID), now.UnixMilli())
		})
}

// Add stores, in one transaction, those of the links whose codes are free. For
// each link it returns the one that holds its code: itself, if it was stored.
func (c *Catalog) Add(ctx context.Context, links []*link.Link) (holders []*link.Link, err error) {
	keys := make([]link.Key, len(links))
	for i, l := range links {
		keys[i] = l.Key
	}
	holders = make([]*link.Link, len(links))
	err = c.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		lastID, err := lock(ctx, tx)
		if err != nil {
			return err
		}
		existing, err := find(ctx, tx, keys)
		if err != nil {
			return err
		}
		var free []*link.Link
		for i, l := range links {
			if existing[l.Key] == nil {
				existing[l.Key], free = l, append(free, l)
			}
			holders[i] = existing[l.Key]
		}
		return c.insert(ctx, tx, lastID, free)
	})
	return holders, err
}
