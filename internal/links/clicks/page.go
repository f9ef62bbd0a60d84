package clicks

import (
	"context"
	"database/sql"

	"github.com/weirproject/weir/internal/store"
)

// pageLinks is how many links with neighbouring IDs share a page. It is part
// of the stored format.
const pageLinks = 512

func pageOf(link uint64) int64 { return int64(link / pageLinks) }

// page is a row of click_pages.
type page struct {
	number     int64
	folded     int64 // the last journal entry in its totals
	settled    int64 // the last one in its links' summaries
	chunks     int64
	chunkBytes int64
	totals     []byte // two varints for each link, without the zeros at the end
}

type pageTotals [pageLinks]Totals

func (t *pageTotals) decode(data []byte) {
	d := decoder(data)
	for i := range t {
		t[i] = Totals{Clicks: d.number(), BotClicks: d.number()}
	}
}

func (t *pageTotals) addRecord(r record) {
	switch totals := &t[r.link()%pageLinks]; {
	case r.forgets():
		*totals = forgotten
	case *totals != forgotten:
		totals.addRecord(r)
	}
}

func (t *pageTotals) encode() []byte {
	used := t[:]
	for len(used) > 1 && used[len(used)-1] == (Totals{}) {
		used = used[:len(used)-1]
	}
	data := make([]byte, 0, 3*len(used))
	for _, totals := range used {
		data = appendNumber(appendNumber(data, totals.Clicks), totals.BotClicks)
	}
	return data
}

// readPages returns the pages of these numbers. One that has no row is empty.
func readPages(ctx context.Context, q store.Querier, numbers []int64) (map[int64]*page, error) {
	pages := make(map[int64]*page, len(numbers))
	args := make([]any, len(numbers))
	for i, number := range numbers {
		pages[number], args[i] = &page{number: number}, number
	}
	query := `SELECT page, folded, settled, chunks, chunk_bytes, totals FROM click_pages WHERE page IN (` + store.Placeholders(len(args)) + `)`
	return pages, store.Each(ctx, q, query, args, func(row store.Row) error {
		var p page
		err := row.Scan(&p.number, &p.folded, &p.settled, &p.chunks, &p.chunkBytes, &p.totals)
		pages[p.number] = &p
		return err
	})
}

func readPage(ctx context.Context, q store.Querier, number int64) (*page, error) {
	pages, err := readPages(ctx, q, []int64{number})
	return pages[number], err
}

func writePages(ctx context.Context, tx *store.Tx, pages []*page) error {
	return tx.InsertRows(ctx, `REPLACE INTO click_pages (page, folded, settled, chunks, chunk_bytes, totals)`, "", len(pages),
		func(i int, args []any) []any {
			p := pages[i]
			return append(args, p.number, p.folded, p.settled, p.chunks, p.chunkBytes, p.totals)
		})
}

// eachBlob runs a query for a number and a blob. The blob lasts only for the call.
func eachBlob(ctx context.Context, q store.Querier, query string, args []any, use func(number int64, data []byte)) error {
	var number int64
	var data sql.RawBytes
	return store.Each(ctx, q, query, args, func(row store.Row) error {
		err := row.Scan(&number, &data)
		if err == nil {
			use(number, data)
		}
		return err
	})
}

// writeChunks stores each page's records of the fold that ends at through. All
// of a fold can fall on one page, which is more than MySQL takes in a packet,
// so they go in pieces.
func writeChunks(ctx context.Context, tx *store.Tx, through int64, pages []*page, chunks map[int64][]byte) error {
	const mostPieces = 2 * maxFoldBytes / maxBatchBytes
	type piece struct {
		page, entry int64
		records     []byte
	}
	var pieces []piece
	for _, p := range pages {
		for entry, rest := through*mostPieces, chunks[p.number]; len(rest) > 0; entry++ {
			size := wholeRecords(rest, maxBatchBytes)
			pieces, rest = append(pieces, piece{p.number, entry, rest[:size]}), rest[size:]
		}
	}
	return tx.InsertRows(ctx, `INSERT INTO click_chunks (page, entry, records)`, "", len(pieces), func(i int, args []any) []any {
		return append(args, pieces[i].page, pieces[i].entry, pieces[i].records)
	})
}

// eachChunk passes on the records that are in a page's totals and not yet in summaries.
func eachChunk(ctx context.Context, q store.Querier, p *page, use func(record)) error {
	return eachBlob(ctx, q, `SELECT entry, records FROM click_chunks WHERE page = ?`, []any{p.number}, func(_ int64, data []byte) {
		for r := range records(data) {
			use(r)
		}
	})
}
