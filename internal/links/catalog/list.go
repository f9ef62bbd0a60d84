package catalog

import (
	"context"
	"math"

	"github.com/weirproject/weir/internal/links/link"
)

// List returns up to limit links that pass the filter, the last added first.
// cursor is 0 or an earlier call's next, which is 0 after the last page.
func (c *Catalog) List(ctx context.Context, filter Filter, cursor uint64, limit int) (links []*link.Link, next uint64, err error) {
	before := int64(math.MaxInt64)
	if cursor != 0 {
		before = int64(min(cursor, math.MaxInt64))
	}
	if m := newMatcher(filter); len(m.grams) > 0 {
		links, next, err = c.search(ctx, m, before, limit+1)
	} else {
		err = each(ctx, c.db, `WHERE id < ? ORDER BY id DESC LIMIT ?`, []any{before, limit + 1}, func(l *link.Link) { links = append(links, l) })
	}
	if len(links) > limit {
		return links[:limit], links[limit-1].ID, err
	}
	return links, next, err
}

// After returns the next links in the order of their IDs.
func (c *Catalog) After(ctx context.Context, id uint64, limit int) (links []*link.Link, err error) {
	err = each(ctx, c.db, `WHERE id > ? ORDER BY id LIMIT ?`, []any{int64(id), limit}, func(l *link.Link) { links = append(links, l) })
	return links, err
}
