package clicks

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/weirproject/weir/internal/store"
)

// A page settles at so many chunks or bytes, which bounds what a read sifts.
const settleChunks, settleBytes = 64, 512 << 10

func (p *page) dueToSettle() bool {
	limit := int64(settleChunks)
	if p.settled == 0 { // spread the pages' turns over the folds
		limit -= p.number % settleChunks
	}
	return p.chunks >= limit || p.chunkBytes >= settleBytes
}

// slot names a summary.
type slot struct {
	link    uint64
	quarter quarter
}

// settle replaces a page's chunks with additions to its links' summaries.
func settle(ctx context.Context, tx *store.Tx, number int64) error {
	p, err := readPage(ctx, tx, number)
	if err != nil || p.chunks == 0 {
		return err
	}
	summaries := map[slot]*summary{}
	err = eachChunk(ctx, tx, p, func(r record) {
		at := slot{r.link(), r.quarter()}
		s := summaries[at]
		if s == nil {
			s = new(summary)
			summaries[at] = s
		}
		s.addRecord(r)
	})
	if err != nil {
		return err
	}
	slots := slices.SortedFunc(maps.Keys(summaries), func(a, b slot) int {
		return cmp.Or(cmp.Compare(a.link, b.link), cmp.Compare(a.quarter, b.quarter))
	})
	if err := addStored(ctx, tx, slots, summaries); err != nil {
		return err
	}
	err = tx.InsertRows(ctx, `REPLACE INTO click_summaries (link, quarter, summary)`, "", len(slots), func(i int, args []any) []any {
		return append(args, int64(slots[i].link), int64(slots[i].quarter), summaries[slots[i]].encode())
	})
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `DELETE FROM click_chunks WHERE page = ?`, number); err != nil {
		return err
	}
	p.settled, p.chunks, p.chunkBytes = p.folded, 0, 0
	return writePages(ctx, tx, []*page{p})
}

// addStored adds to each of the summaries what its row holds already.
func addStored(ctx context.Context, tx *store.Tx, slots []slot, summaries map[slot]*summary) error {
	// A list of links, not a range, so that the database skips their history.
	args := make([]any, pageLinks+1)
	earliest := quarter(math.MaxUint32)
	for _, at := range slots {
		args[at.link%pageLinks], earliest = int64(at.link), min(earliest, at.quarter)
	}
	args[pageLinks] = int64(earliest)
	query := `SELECT link, quarter, summary FROM click_summaries WHERE link IN (` + store.Placeholders(pageLinks) + `) AND quarter >= ?`
	return store.Each(ctx, tx, query, args, func(row store.Row) error {
		var link, q int64
		var data []byte
		err := row.Scan(&link, &q, &data)
		if s := summaries[slot{uint64(link), quarter(q)}]; s != nil {
			s.addEncoded(data)
		}
		return err
	})
}
