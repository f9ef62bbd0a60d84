package catalog

import (
	"context"
	"database/sql"
	"strings"
	"time"

	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

const (
	signaturesPerQuery = 256
	// probes is how many of a search's bits the database tests itself, which
	// spares sending most signatures.
	probes = 8
	// searchTime is how long a search looks before it answers with what it has.
	searchTime = 2 * time.Second
)

// search stops at enough links, at the first link, or where it ran out of time.
func (c *Catalog) search(ctx context.Context, m *matcher, before int64, enough int) (links []*link.Link, stoppedAt uint64, err error) {
	var lastID int64
	if err := c.db.QueryRow(ctx, `SELECT last_id FROM link_head WHERE id = 1`).Scan(&lastID); err != nil {
		return nil, 0, err
	}
	keep := func(l *link.Link) {
		if m.matches(l) {
			links = append(links, l)
		}
	}
	before = min(before, lastID+1)
	const text = `CONCAT_WS(' ', code, url, title, tags)`
	patterns := m.likePatterns()
	like := ` AND ` + c.db.Dialect.Pick(text, `CONVERT(`+text+` USING utf8mb4)`) + ` LIKE ?`
	inBlock := `WHERE id >= ? AND id < ?` + strings.Repeat(like, len(patterns)) + ` ORDER BY id DESC`
	for start := time.Now(); before > 0; {
		if time.Since(start) > searchTime {
			return links, uint64(before), nil
		}
		highest := (before - 1) / blockLinks
		lowest := max(0, highest-signaturesPerQuery+1)
		blocks, err := c.candidates(ctx, m.grams, lowest, highest)
		if err != nil {
			return nil, 0, err
		}
		for _, block := range blocks {
			args := append([]any{block * blockLinks, min((block+1)*blockLinks, before)}, patterns...)
			if err := each(ctx, c.db, inBlock, args, keep); err != nil || len(links) >= enough {
				return links, 0, err
			}
		}
		before = lowest * blockLinks
	}
	return links, 0, nil
}

// Neither database can test a bit of a blob, but both can look for its byte in a list.
var candidatesQuery = `SELECT block, bits FROM link_signatures WHERE block >= ? AND block <= ?` +
	strings.Repeat(` AND INSTR(?, SUBSTR(bits, ?, 1)) > 0`, probes) + ` ORDER BY block DESC`

// bytesWithBit lists, for each bit, the bytes in which it is set.
var bytesWithBit = func() (lists [8][]byte) {
	for bit := range lists {
		for b := range 256 {
			if b>>bit&1 == 1 {
				lists[bit] = append(lists[bit], byte(b))
			}
		}
	}
	return lists
}()

// candidates returns the blocks from highest down to lowest whose signatures have all the grams.
func (c *Catalog) candidates(ctx context.Context, grams []gram, lowest, highest int64) (blocks []int64, err error) {
	args := []any{lowest, highest}
	for i := range probes {
		bit, second := grams[i*len(grams)/probes].bits()
		if i%2 == 1 {
			bit = second
		}
		args = append(args, bytesWithBit[bit%8], int64(bit/8+1))
	}
	var block int64
	var bits sql.RawBytes
	err = store.Each(ctx, c.db, candidatesQuery, args, func(row store.Row) error {
		if err := row.Scan(&block, &bits); err != nil {
			return err
		}
		if len(bits) != signatureBytes || (*signature)(bits).hasAll(grams) {
			blocks = append(blocks, block)
		}
		return nil
	})
	return blocks, err
}
