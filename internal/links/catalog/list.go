package catalog

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

const (
	signaturesPerQuery = 256
	// searchTime is how long a search looks before it answers with what it has.
	searchTime = 2 * time.Second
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

// search stops at enough links, at the first link, or where it ran out of time.
func (c *Catalog) search(ctx context.Context, m *matcher, before int64, enough int) (links []*link.Link, stoppedAt uint64, err error) {
	keep := func(l *link.Link) {
		if m.matches(l) {
			links = append(links, l)
		}
	}
	for start := time.Now(); before > 0; {
		if time.Since(start) > searchTime {
			return links, uint64(before), nil
		}
		blocks, lowest, err := c.candidates(ctx, m, (before-1)/blockLinks)
		if err != nil {
			return nil, 0, err
		}
		for _, block := range blocks {
			ids := []any{block * blockLinks, min((block+1)*blockLinks, before)}
			if err := each(ctx, c.db, `WHERE id >= ? AND id < ? ORDER BY id DESC`, ids, keep); err != nil || len(links) >= enough {
				return links, 0, err
			}
		}
		before = lowest * blockLinks
	}
	return links, 0, nil
}

// candidates reads some signatures from highest down, and returns the blocks
// that may hold a match and the lowest one that it read.
func (c *Catalog) candidates(ctx context.Context, m *matcher, highest int64) (blocks []int64, lowest int64, err error) {
	var bits sql.RawBytes
	err = store.Each(ctx, c.db, `SELECT block, bits FROM link_signatures WHERE block <= ? ORDER BY block DESC LIMIT ?`,
		[]any{highest, signaturesPerQuery}, func(row store.Row) error {
			if err := row.Scan(&lowest, &bits); err != nil {
				return err
			}
			if len(bits) != signatureBytes || (*signature)(bits).hasAll(m.grams) {
				blocks = append(blocks, lowest)
			}
			return nil
		})
	return blocks, lowest, err
}

// After returns the next links in the order of their IDs.
func (c *Catalog) After(ctx context.Context, id uint64, limit int) (links []*link.Link, err error) {
	err = each(ctx, c.db, `WHERE id > ? ORDER BY id LIMIT ?`, []any{int64(id), limit}, func(l *link.Link) { links = append(links, l) })
	return links, err
}

// index adds links, in the order of their IDs, to their blocks' signatures.
func index(ctx context.Context, tx *store.Tx, links []*link.Link) error {
	firstBlock := int64(links[0].ID / blockLinks)
	signatures := make([]signature, int64(links[len(links)-1].ID/blockLinks)-firstBlock+1)
	var stored []byte // only the first block can have earlier links
	err := tx.QueryRow(ctx, `SELECT bits FROM link_signatures WHERE block = ?`, firstBlock).Scan(&stored)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	copy(signatures[0][:], stored)
	for _, l := range links {
		signatures[int64(l.ID/blockLinks)-firstBlock].add(l)
	}
	return tx.InsertRows(ctx, `REPLACE INTO link_signatures (block, bits)`, "", len(signatures), func(i int, args []any) []any {
		return append(args, firstBlock+int64(i), signatures[i][:])
	})
}
