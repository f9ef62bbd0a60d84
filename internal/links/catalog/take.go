package catalog

import (
	"cmp"
	"context"
	"slices"

	"github.com/weirproject/weir/internal/store"
)

type take struct {
	link    uint64
	granted bool
}

// TakeClick uses one of a link's MaxClicks, and reports whether one was left.
func (c *Catalog) TakeClick(ctx context.Context, id uint64) (bool, error) {
	item := &take{link: id}
	err := c.takes.Do(ctx, item)
	return err == nil && item.granted, err
}

func applyTakes(ctx context.Context, tx *store.Tx, items []*take) error {
	// Nodes that lock rows in the same order cannot deadlock.
	items = slices.SortedStableFunc(slices.Values(items), func(a, b *take) int { return cmp.Compare(a.link, b.link) })
	var spent uint64
	for _, item := range items {
		if item.granted = false; item.link == spent {
			continue
		}
		changed, err := tx.Exec(ctx, `UPDATE links SET taken = taken + 1 WHERE id = ? AND (taken < max_clicks OR max_clicks = 0)`, int64(item.link))
		if err != nil {
			return err
		}
		if item.granted = changed == 1; !item.granted {
			spent = item.link
		}
	}
	return nil
}
