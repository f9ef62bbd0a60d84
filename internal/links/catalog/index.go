package catalog

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"

	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

// A segment is indexed by the transaction that fills it, and until then a search
// reads its links. So most creates pay nothing, and the index is never behind.
// It may name a link that has since been edited or deleted: a search checks each.

// fullSegments returns how many segments the IDs up to lastID fill.
func fullSegments(lastID uint64) int64 { return int64((lastID + 1) / segmentLinks) }

// indexFullSegments indexes the segments that added, the newest links, have filled.
func indexFullSegments(ctx context.Context, tx *store.Tx, added []*link.Link) error {
	first := added[0].ID
	for segment, end := fullSegments(first-1), fullSegments(added[len(added)-1].ID); segment < end; segment++ {
		b := builders.Get().(*builder)
		b.postings = b.postings[:0]
		if err := each(ctx, tx, `WHERE id >= ? AND id < ? ORDER BY id`, []any{segment * segmentLinks, int64(first)}, b.add); err != nil {
			return err
		}
		for ; len(added) > 0 && int64(added[0].ID/segmentLinks) == segment; added = added[1:] {
			b.add(added[0])
		}
		if err := writeRows(ctx, tx, segment, b.sorted()); err != nil {
			return err
		}
		builders.Put(b)
	}
	return nil
}

// builder gathers a segment's postings. Growing its slices anew for each would
// be a sixth of an import.
type builder struct {
	grams           []gram
	postings, spare []posting
}

var builders = sync.Pool{New: func() any { return new(builder) }}

// add takes links in the order of their IDs.
func (b *builder) add(l *link.Link) {
	b.grams = appendGrams(b.grams[:0], l)
	for _, g := range b.grams {
		b.postings = append(b.postings, postingOf(g, l.ID))
	}
}

func (b *builder) sorted() []posting {
	b.spare = slices.Grow(b.spare[:0], len(b.postings))[:len(b.postings)]
	sortByGram(b.postings, b.spare)
	return slices.Compact(b.postings)
}

// writeRows takes the sorted postings of whole buckets.
func writeRows(ctx context.Context, tx *store.Tx, segment int64, postings []posting) error {
	rows := slices.Collect(runs(postings, sameBucket))
	return tx.InsertRows(ctx, `REPLACE INTO link_index (place, postings)`, "", len(rows), func(i int, args []any) []any {
		return append(args, placeOf(rows[i][0].gram().bucket(), segment), encodeRow(rows[i]))
	})
}

func sameBucket(a, b posting) bool { return a.gram().bucket() == b.gram().bucket() }

// indexEdit adds the grams that l has gained, if its segment is indexed.
func indexEdit(ctx context.Context, tx *store.Tx, lastID uint64, l *link.Link, had []gram) error {
	segment := int64(l.ID / segmentLinks)
	if segment >= fullSegments(lastID) {
		return nil
	}
	slices.Sort(had)
	var gained []posting
	for _, g := range appendGrams(nil, l) {
		if _, known := slices.BinarySearch(had, g); !known {
			gained = append(gained, postingOf(g, l.ID))
		}
	}
	slices.Sort(gained)
	for bucket := range runs(gained, sameBucket) {
		var row []byte
		err := tx.QueryRow(ctx, `SELECT postings FROM link_index WHERE place = ?`, placeOf(bucket[0].gram().bucket(), segment)).Scan(&row)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		postings := slices.Clone(bucket)
		for g, list := range lists(row) {
			set := decodeList(list)
			for offset := range set.descending {
				postings = append(postings, postingOf(g, offset))
			}
		}
		slices.Sort(postings)
		if err := writeRows(ctx, tx, segment, slices.Compact(postings)); err != nil {
			return err
		}
	}
	return nil
}
