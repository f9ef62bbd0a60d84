package inbox

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

const (
	// A page is a fixed run of a channel's offsets, so that clients at different
	// positions share their reads, and the messages' encodings too.
	pageMessages  = 64
	pagesPerQuery = 32
	cacheBytes    = 32 << 20
	// messageOverhead is about what a cached message holds beyond its content.
	messageOverhead = 400
)

// load asks for the rest of the page that first is on, in a channel that has reached top.
type load struct {
	channel    string
	first, top uint64
}

type pageKey struct {
	channel string
	number  uint64
}

func (l load) page() pageKey { return pageKey{l.channel, (l.first - 1) / pageMessages} }

// run returns the messages from offset on, as far as they have no gap.
func run(page []*wire.Publication, offset uint64) []*wire.Publication {
	start, found := slices.BinarySearchFunc(page, offset, func(p *wire.Publication, offset uint64) int { return cmp.Compare(p.Offset, offset) })
	if !found {
		return nil
	}
	end := start + 1
	for end < len(page) && page[end].Offset == page[end-1].Offset+1 {
		end++
	}
	return page[start:end]
}

// readPages reads each page once, however many of the loads are on it.
func (in *Inbox) readPages(ctx context.Context, loads []load) ([][]*wire.Publication, error) {
	answers := make([][]*wire.Publication, len(loads))
	var wanted []stretch
	index := map[pageKey]int{}
	for i, l := range loads {
		if answers[i] = in.pages.from(l); answers[i] != nil {
			continue
		}
		key := l.page()
		s := stretch{l.channel, l.first, min(l.top, (key.number+1)*pageMessages)}
		if in.pages.has(key) {
			s.first = key.number*pageMessages + 1 // it has several readers, so the next may be further back
		}
		if j, listed := index[key]; listed {
			wanted[j].first, wanted[j].last = min(wanted[j].first, s.first), max(wanted[j].last, s.last)
		} else {
			index[key], wanted = len(wanted), append(wanted, s)
		}
	}
	pages := make(map[pageKey][]*wire.Publication, len(wanted))
	for condition, args := range stretches(wanted) {
		err := in.read(ctx, `SELECT channel, seq, created, body FROM push_inbox WHERE `+condition, args, func(row store.Row) error {
			p, err := scanMessage(row)
			if err == nil {
				key := load{channel: p.Channel, first: p.Offset}.page()
				pages[key] = append(pages[key], p)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	for key, page := range pages {
		slices.SortFunc(page, func(a, b *wire.Publication) int { return cmp.Compare(a.Offset, b.Offset) })
		in.pages.put(key, page)
	}
	for i, l := range loads {
		if answers[i] == nil {
			answers[i] = run(pages[l.page()], l.first)
		}
	}
	return answers, nil
}

// pageCache holds what was read in the last few seconds. A message never
// changes, so nothing in it can be stale; whether it is still retained is
// decided from the head. When full it starts over.
type pageCache struct {
	mu    sync.Mutex
	pages map[pageKey][]*wire.Publication
	bytes int
}

func (c *pageCache) from(l load) []*wire.Publication {
	c.mu.Lock()
	defer c.mu.Unlock()
	return run(c.pages[l.page()], l.first)
}

func (c *pageCache) has(key pageKey) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pages[key] != nil
}

func (c *pageCache) put(key pageKey, page []*wire.Publication) {
	size := 0
	for _, p := range page {
		size += 2*p.Size() + messageOverhead // the content, and one encoding of it
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pages == nil || c.bytes+size > cacheBytes {
		c.pages, c.bytes = map[pageKey][]*wire.Publication{}, 0
	}
	c.pages[key] = page
	c.bytes += size
}

func (c *pageCache) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

func (c *pageCache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pages, c.bytes = nil, 0
}
