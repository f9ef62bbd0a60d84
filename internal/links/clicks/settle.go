package clicks

import (
	"cmp"
	"context"
	"database/sql"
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

const replaceSummaries = `REPLACE INTO click_summaries (link, quarter, summary)`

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
	var totals pageTotals
	totals.decode(p.totals)
	summaries := map[slot]*summary{}
	err = eachChunk(ctx, tx, p, func(r record) {
		if totals[r.link()%pageLinks] == forgotten {
			return
		}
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
	if err := boundReferrers(ctx, tx, slots, summaries); err != nil {
		return err
	}
	if err := addStored(ctx, tx, slots, summaries); err != nil {
		return err
	}
	err = tx.InsertRows(ctx, replaceSummaries, "", len(slots), func(i int, args []any) []any {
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
	first, last := quarter(math.MaxUint32), quarter(0)
	for _, at := range slots {
		first, last = min(first, at.quarter), max(last, at.quarter)
	}
	return eachSummary(ctx, tx, slots, int64(first), int64(last), func(link uint64, q int64, data []byte) {
		if s := summaries[slot{link, quarter(q)}]; s != nil {
			s.addEncoded(data)
		}
	})
}

// eachSummary passes on the rows from the first quarter to the last of the
// slots' links, which share a page. data lasts only for the call.
func eachSummary(ctx context.Context, tx *store.Tx, slots []slot, first, last int64, use func(link uint64, q int64, data []byte)) error {
	if len(slots) == 0 {
		return nil
	}
	// A list of links, not a range, so that the database skips their history.
	args := make([]any, pageLinks, pageLinks+2)
	for _, at := range slots {
		args[at.link%pageLinks] = int64(at.link)
	}
	query := `SELECT link, quarter, summary FROM click_summaries WHERE link IN (` + store.Placeholders(pageLinks) + `) AND quarter >= ? AND quarter <= ?`
	var link, q int64
	var data sql.RawBytes
	return store.Each(ctx, tx, query, append(args, first, last), func(row store.Row) error {
		err := row.Scan(&link, &q, &data)
		if err == nil {
			use(uint64(link), q, data)
		}
		return err
	})
}
