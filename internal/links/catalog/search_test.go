package catalog

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

func allPages(t *testing.T, c *Catalog, filter Filter) (codes []string) {
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		page, next, err := c.List(t.Context(), filter, cursor, 3)
		if cursor = next; err != nil {
			t.Fatal(err)
		}
		for _, l := range page {
			codes = append(codes, l.Code)
		}
	}
	return codes
}

// editAndDeleteSome returns the links as they then are.
func editAndDeleteSome(t *testing.T, c *Catalog, links []*link.Link, random *rand.Rand, word func(int) string) []*link.Link {
	for i := range 40 {
		at := random.IntN(len(links))
		var err error
		if i%4 == 0 {
			err = c.Delete(t.Context(), links[at].Key, func(context.Context, *store.Tx, *link.Link) error { return nil })
			links = slices.Delete(links, at, at+1)
		} else {
			title := word(2) + " edited" + word(5)
			links[at], err = c.Update(t.Context(), links[at].Key, func(l *link.Link) error { l.Title = title; return nil })
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return links
}

func TestSearchFindsWhatAScanFinds(t *testing.T) {
	eachStore(t, func(t *testing.T, c *Catalog) {
		random := rand.New(rand.NewPCG(1, 2))
		word := func(length int) string {
			letters := make([]rune, length)
			for i := range letters {
				letters[i] = []rune("abcdEFghiİk\u212a—😀oÉ春0123456789")[random.IntN(27)]
			}
			return string(letters)
		}
		var links []*link.Link
		for i := range 3*segmentLinks + 300 {
			links = append(links, &link.Link{Key: link.Key{Code: fmt.Sprint("c", i)}, URL: "https://x.test/" + word(8), Title: word(2) + " " + word(5), Tags: []string{word(2)}})
		}
		for batch := range slices.Chunk(links, 700) {
			if _, err := c.Add(t.Context(), batch); err != nil {
				t.Fatal(err)
			}
		}
		links = editAndDeleteSome(t, c, links, random, word)
		slices.Reverse(links)
		edited := slices.DeleteFunc(slices.Clone(links), func(l *link.Link) bool { return l.Version == 1 })
		for turn := range 60 {
			known := links[random.IntN(len(links))]
			if turn%3 == 0 {
				known = edited[random.IntN(len(edited))]
			}
			filter := []Filter{
				{Search: string([]rune(known.URL)[17:22])}, {Search: strings.ToUpper(known.Title)}, {Search: string([]rune(known.Title)[:2])}, {Tags: known.Tags},
				{Search: "test " + string([]rune(known.Title)[:2]) + " " + string([]rune(known.URL)[15:16])},
			}[turn%5]
			var want []string
			m := newMatcher(filter)
			for _, l := range links {
				if m.matches(l) {
					want = append(want, l.Code)
				}
			}
			got := allPages(t, c, filter)
			if !slices.Equal(got, want) || !slices.Contains(got, known.Code) {
				t.Fatalf("%+v: got %v, want %v with %s", filter, got, want, known.Code)
			}
		}
	})
}

func TestCommonTermsThatSeldomMeetNameFewLinks(t *testing.T) {
	eachStore(t, func(t *testing.T, c *Catalog) {
		var links []*link.Link
		for i := range 2 * segmentLinks {
			title := []string{"Spring sale", "Job opening"}[i%2]
			if i == 1000 {
				title = "Job sale"
			}
			links = append(links, &link.Link{Key: link.Key{Code: fmt.Sprint("c", i)}, URL: "https://x.test/", Title: title})
		}
		if _, err := c.Add(t.Context(), links); err != nil {
			t.Fatal(err)
		}
		s := &search{db: c.db, matcher: newMatcher(Filter{Search: "sale job"}), common: map[gram]int{}}
		sets, err := s.candidates(t.Context(), 0, 2)
		if err != nil || sets[0].size() != 1 || sets[1].size() != 0 {
			t.Errorf("got %v, %v", sets, err)
		}
		// Paging through half of all links crosses every boundary.
		var codes int
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var page []*link.Link
			if page, cursor, err = c.List(t.Context(), Filter{Search: "opening"}, cursor, 333); err != nil {
				t.Fatal(err)
			}
			codes += len(page)
		}
		if codes != segmentLinks {
			t.Errorf("%d links have the word", codes)
		}
	})
}

// A store's index stays as it was written, so a change here needs a migration.
func TestTheIndexKeepsItsFormat(t *testing.T) {
	var b builder
	for id := range uint64(segmentLinks) {
		b.add(&link.Link{ID: id, Key: link.Key{Code: fmt.Sprint("é", id), Domain: "d.test"}, URL: fmt.Sprint("https://x.test/", id*id), Tags: []string{fmt.Sprint(id % 9)}})
	}
	postings := b.sorted()
	if !slices.IsSorted(postings) {
		t.Fatal("the postings are not in order")
	}
	sum := crc32.NewIEEE()
	for row := range runs(postings, sameBucket) {
		fmt.Fprintf(sum, "%d %d", placeOf(row[0].gram().bucket(), 7), encodeRow(row))
	}
	if got := sum.Sum32(); got != 1574111896 {
		t.Errorf("its checksum is %d", got)
	}
}

func FuzzARowGivesBackItsPostings(f *testing.F) {
	f.Add([]byte("\x01\x02\x00\x05\xff\xff\xff"), uint16(300))
	f.Fuzz(func(t *testing.T, data []byte, crowd uint16) {
		linksWith(data, 1) // as a damaged row
		want := map[gram]linkSet{}
		var postings []posting
		add := func(g gram, offset uint64) {
			set := want[g]
			set[offset/64] |= 1 << (offset % 64)
			want[g], postings = set, append(postings, postingOf(g, offset))
		}
		for pair := range slices.Chunk(data, 2) {
			add(gram(pair[0])<<13, 8*uint64(pair[len(pair)-1]))
		}
		for i := range uint64(crowd) % segmentLinks {
			add(5, i*7%segmentLinks)
		}
		slices.Sort(postings)
		row := encodeRow(slices.Compact(postings))
		for g, set := range want {
			if linksWith(row, g) != set {
				t.Errorf("gram %d came back changed", g)
			}
		}
	})
}
