package clicks

import (
	"context"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/weirproject/weir/internal/store"
)

// ReadTotals returns the stored totals of each link.
func ReadTotals(ctx context.Context, db *store.DB, links []uint64) (map[uint64]Totals, error) {
	if len(links) == 0 {
		return nil, nil
	}
	totals, byPage := make(map[uint64]Totals, len(links)), map[int64][]uint64{}
	for _, link := range links {
		totals[link] = Totals{}
		byPage[pageOf(link)] = append(byPage[pageOf(link)], link)
	}
	lowest, highest := slices.Min(links), slices.Max(links)
	journal, err := readJournal(ctx, db, func(link uint64) bool {
		if link < lowest || link > highest {
			return false
		}
		_, ok := totals[link]
		return ok
	})
	if err != nil {
		return nil, err
	}
	pages, err := readPages(ctx, db, slices.Collect(maps.Keys(byPage)))
	if err != nil {
		return nil, err
	}
	var folded pageTotals
	for number, links := range byPage {
		folded.decode(pages[number].totals)
		for _, link := range links {
			if t := folded[link%pageLinks]; t != forgotten {
				totals[link] = t
			}
		}
	}
	for _, e := range journal {
		for r := range records(e.records) {
			if e.number > pages[pageOf(r.link())].folded {
				t := totals[r.link()]
				t.addRecord(r)
				totals[r.link()] = t
			}
		}
	}
	return totals, nil
}

// Stats describes a link's clicks in a range of time. The four lists count
// people's clicks, the commonest value first, and each adds up to Clicks.
type Stats struct {
	Totals
	Series    []Point `json:"series"`
	Referrers []Count `json:"referrers"`
	Devices   []Count `json:"devices"`
	Browsers  []Count `json:"browsers"`
	Countries []Count `json:"countries"`
}

// Point is the clicks of one hour or day.
type Point struct {
	Start time.Time `json:"start"`
	Totals
}

// ReadStats returns a link's statistics, with a point between each two of the
// rising bounds.
func ReadStats(ctx context.Context, db *store.DB, link uint64, bounds []time.Time) (stats *Stats, err error) {
	err = db.View(ctx, func(ctx context.Context, tx *store.Tx) error {
		stats, err = readStats(ctx, tx, link, bounds)
		return err
	})
	return stats, err
}

func readStats(ctx context.Context, tx *store.Tx, link uint64, bounds []time.Time) (*Stats, error) {
	journal, err := readJournal(ctx, tx, func(other uint64) bool { return other == link })
	if err != nil {
		return nil, err
	}
	p, err := readPage(ctx, tx, pageOf(link))
	if err != nil {
		return nil, err
	}
	series := make([]Point, len(bounds)-1)
	for i := range series {
		series[i].Start = bounds[i]
	}
	first, end := quarterOf(bounds[0]), quarterOf(bounds[len(series)])
	pointAt := func(q quarter) *Point {
		return &series[sort.Search(len(series), func(i int) bool { return quarterOf(bounds[i+1]) > q })]
	}
	var sum summary
	addRecord := func(r record) {
		if q := r.quarter(); r.link() == link && first <= q && q < end {
			sum.addRecord(r)
			pointAt(q).addRecord(r)
		}
	}
	for _, e := range journal {
		if e.number > p.folded {
			for r := range records(e.records) {
				addRecord(r)
			}
		}
	}
	if err := eachChunk(ctx, tx, p, addRecord); err != nil {
		return nil, err
	}
	err = eachBlob(ctx, tx, `SELECT quarter, summary FROM click_summaries WHERE link = ? AND quarter >= ? AND quarter < ?`,
		[]any{int64(link), int64(first), int64(end)}, func(q int64, data []byte) { pointAt(quarter(q)).add(sum.addEncoded(data)) })
	list := func(dimension int) []Count { return append([]Count{}, sum.by[dimension].keep(keptValues)...) }
	return &Stats{
		Totals: sum.Totals, Series: series,
		Referrers: list(byReferrer), Devices: list(byDevice), Browsers: list(byBrowser), Countries: list(byCountry),
	}, err
}
