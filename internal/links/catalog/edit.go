package catalog

import (
	"context"
	"strings"
	"time"

	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

// Update lets change edit a link as it is now, and stores the result as the
// next version. change may run more than once; its error leaves all unchanged.
// Taken is stored only when the link gains a limit.
func (c *Catalog) Update(ctx context.Context, key link.Key, change func(*link.Link) error) (updated *link.Link, err error) {
	err = c.edit(ctx, key, func(ctx context.Context, tx *store.Tx, l *link.Link, lastID uint64) error {
		hadLimit, hadGrams := l.MaxClicks > 0, appendGrams(nil, l)
		if err := change(l); err != nil {
			return err
		}
		l.Version++
		l.UpdatedAt, l.ExpiresAt = fromMillis(time.Now().UnixMilli()), fromMillis(toMillis(l.ExpiresAt))
		_, err := tx.Exec(ctx, `UPDATE links SET version = ?, url = ?, title = ?, tags = ?, drop_query = ?, updated_at = ?,
			expires_at = ?, max_clicks = ?, taken = CASE WHEN ? THEN taken ELSE ? END WHERE id = ?`,
			l.Version, l.URL, l.Title, strings.Join(l.Tags, link.TagSeparator), l.DropQuery, toMillis(l.UpdatedAt),
			toMillis(l.ExpiresAt), l.MaxClicks, hadLimit, l.Taken, int64(l.ID))
		if err != nil {
			return err
		}
		updated = l
		return indexEdit(ctx, tx, lastID, l, hadGrams)
	})
	return updated, err
}

// Delete removes a link in one transaction with first, which may refuse.
func (c *Catalog) Delete(ctx context.Context, key link.Key, first func(context.Context, *store.Tx, *link.Link) error) error {
	return c.edit(ctx, key, func(ctx context.Context, tx *store.Tx, l *link.Link, _ uint64) error {
		if err := first(ctx, tx, l); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `DELETE FROM links WHERE id = ?`, int64(l.ID))
		return err
	})
}

func (c *Catalog) edit(ctx context.Context, key link.Key, write func(ctx context.Context, tx *store.Tx, l *link.Link, lastID uint64) error) error {
	return c.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		lastID, err := lock(ctx, tx)
		if err != nil {
			return err
		}
		l, err := get(ctx, tx, key)
		if err != nil {
			return err
		}
		if err := write(ctx, tx, l, lastID); err != nil {
			return err
		}
		return c.announceEdit(ctx, tx, key)
	})
}
