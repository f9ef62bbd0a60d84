package catalog

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

const (
	// A search looks at ever more segments at once, so a common term reads few.
	firstWindow, widestWindow = 2, 256
	linksPerRead              = 128
	// searchTime is how long a search looks before it answers with what it has.
	searchTime = 2 * time.Second
)

// search is one page of the links that match, in the making.
type search struct {
	db      *store.DB
	matcher *matcher
	enough  int
	endsAt  time.Time

	found  []*link.Link
	before int64 // every ID from here up has been dealt with
	// common is how many links of a segment had a gram, when it was last read.
	common map[gram]int
}

// search stops at enough links, at the first link, or where it ran out of time.
func (c *Catalog) search(ctx context.Context, m *matcher, before int64, enough int) (links []*link.Link, stoppedAt uint64, err error) {
	var lastID uint64
	if err := c.db.QueryRow(ctx, `SELECT last_id FROM link_head WHERE id = 1`).Scan(&lastID); err != nil {
		return nil, 0, err
	}
	s := &search{db: c.db, matcher: m, enough: enough, endsAt: time.Now().Add(searchTime), before: min(before, int64(lastID)+1), common: map[gram]int{}}
	for indexed := fullSegments(lastID) * segmentLinks; err == nil && s.before > indexed && s.goesOn(); {
		from := max(indexed, s.before-linksPerRead)
		err = each(ctx, s.db, `WHERE id >= ? AND id < ? ORDER BY id DESC`, []any{from, s.before}, s.keepIfMatching)
		s.before = from
	}
	for width := int64(firstWindow); err == nil && s.before > 0 && s.goesOn(); width = min(4*width, widestWindow) {
		end := (s.before-1)/segmentLinks + 1
		err = s.lookThrough(ctx, max(0, end-width), end)
	}
	if len(s.found) >= enough {
		return s.found, 0, err
	}
	return s.found, uint64(s.before), err
}

func (s *search) goesOn() bool { return len(s.found) < s.enough && time.Now().Before(s.endsAt) }

func (s *search) keepIfMatching(l *link.Link) {
	if s.matcher.matches(l) {
		s.found = append(s.found, l)
	}
}

// lookThrough reads the links that the index names in the segments from first up to end.
func (s *search) lookThrough(ctx context.Context, first, end int64) error {
	sets, err := s.candidates(ctx, first, end)
	if err != nil {
		return err
	}
	var ids []any
	for i := range slices.Backward(sets) {
		for offset := range sets[i].descending {
			id := (first+int64(i))*segmentLinks + int64(offset)
			if id >= s.before {
				continue
			}
			if ids = append(ids, id); len(ids) == linksPerRead {
				err, ids, s.before = s.read(ctx, ids), ids[:0], id
				if err != nil || !s.goesOn() {
					return err
				}
			}
		}
	}
	s.before = first * segmentLinks
	return s.read(ctx, ids)
}

func (s *search) read(ctx context.Context, ids []any) error {
	return eachIn(ctx, s.db, "id", ids, `ORDER BY id DESC`, s.keepIfMatching)
}

// candidates narrows the segments' links down by one gram after another, the
// rarest first, until reading the links costs less than reading another gram.
func (s *search) candidates(ctx context.Context, first, end int64) (sets []linkSet, err error) {
	grams := s.matcher.grams
	slices.SortStableFunc(grams, func(a, b gram) int { return s.common[a] - s.common[b] })
	for _, g := range grams {
		with, err := s.linksWith(ctx, g, first, end)
		if err != nil {
			return nil, err
		}
		having, left := 0, 0
		for i := range with {
			having += with[i].size()
			if sets != nil {
				for word := range with[i] {
					with[i][word] &= sets[i][word]
				}
			}
			left += with[i].size()
		}
		if sets, s.common[g] = with, having/len(with); left <= len(sets) {
			break
		}
	}
	return sets, nil
}

func (s *search) linksWith(ctx context.Context, g gram, first, end int64) ([]linkSet, error) {
	sets := make([]linkSet, end-first)
	var place int64
	var postings sql.RawBytes
	return sets, store.Each(ctx, s.db, `SELECT place, postings FROM link_index WHERE place >= ? AND place < ?`,
		[]any{placeOf(g.bucket(), first), placeOf(g.bucket(), end)}, func(row store.Row) error {
			if err := row.Scan(&place, &postings); err != nil {
				return err
			}
			sets[segmentAt(place)-first] = linksWith(postings, g)
			return nil
		})
}
