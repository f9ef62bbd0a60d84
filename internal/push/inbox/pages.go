package inbox

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/weirproject/weir/internal/push/wire"
)

const (
	// A page is a fixed run of a channel's offsets, so that clients at different
	// positions share their reads, and the messages' encodings too. Its last message
	// has a mark, so its size is part of the format.
	pageMessages  = 64
	pagesPerQuery = 32
	cacheBytes    = 32 << 20
	// messageOverhead is about what a cached message holds beyond its content.
	messageOverhead = 400
)

// load asks for the rest of the page that first is on.
type load struct {
	channel string
	first   uint64
	top     stamp // the channel's last message
}

type pageKey struct {
	channel string
	start   uint64
}

func pageStart(offset uint64) uint64 { return (offset-1)/pageMessages*pageMessages + 1 }

func (l load) page() pageKey { return pageKey{l.channel, pageStart(l.first)} }

func (l load) last() uint64 { return min(l.top.offset, pageStart(l.first)+pageMessages-1) }

// from returns a page from offset on, or nil if it does not hold that offset.
func from(page []*wire.Publication, offset uint64) []*wire.Publication {
	if len(page) == 0 || offset < page[0].Offset || offset-page[0].Offset >= uint64(len(page)) {
		return nil
	}
	return page[offset-page[0].Offset:]
}

// readPages reads each page once, however many of the loads are on it.
func (in *Inbox) readPages(ctx context.Context, loads []load) ([][]*wire.Publication, error) {
	answers := make([][]*wire.Publication, len(loads))
	wanted := map[pageKey]load{}
	for i, l := range loads {
		if answers[i] = in.pages.from(l); answers[i] != nil {
			continue
		}
		key := l.page()
		if in.pages.has(key) {
			l.first = key.start // it has several readers, so the next may be further back
		}
		if other, listed := wanted[key]; listed {
			if l.first = min(l.first, other.first); other.top.offset > l.top.offset {
				l.top = other.top
			}
		}
		wanted[key] = l
	}
	pages, err := in.fetch(ctx, slices.Collect(maps.Values(wanted)))
	for key, page := range pages {
		in.pages.put(key, page)
	}
	for i, l := range loads {
		if answers[i] == nil {
			answers[i] = from(pages[l.page()], l.first)
		}
	}
	return answers, err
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
	return from(c.pages[l.page()], l.first)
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
