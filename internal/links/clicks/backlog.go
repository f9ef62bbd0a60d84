package clicks

import (
	"slices"
	"sync"

	"github.com/weirproject/weir/internal/links/visitor"
)

// bytesPerTotal is about what one link costs in a backlog's map of totals.
const bytesPerTotal = 64

// backlog holds the clicks that are not stored yet, in bounded memory. Half of
// it is for whole records. Past that it keeps only a total for each link, and
// once those fill the other half, further links' clicks are lost and counted.
type backlog struct {
	limit int

	mu      sync.Mutex
	batches [][]byte
	bytes   int
	totals  map[uint64]lateTotals
	status  backlogStatus
}

// lateTotals stand in the statistics at the time of their last click.
type lateTotals struct {
	Totals
	at quarter
}

// backlogStatus counts clicks. Only waiting ever falls.
type backlogStatus struct{ waiting, withoutDetail, lost int64 }

func (b *backlog) push(batch []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes+len(batch) > b.limit/2 {
		b.keepTotalsLocked(batch)
		return
	}
	b.bytes += len(batch)
	b.status.waiting += countClicks(batch)
	if last := len(b.batches) - 1; last >= 0 && len(b.batches[last])+len(batch) <= maxBatchBytes {
		b.batches[last] = append(b.batches[last], batch...)
	} else if len(batch) > 0 {
		b.batches = append(b.batches, batch)
	}
}

func (b *backlog) keepTotalsLocked(batch []byte) {
	if b.totals == nil {
		b.totals = make(map[uint64]lateTotals)
	}
	for r := range records(batch) {
		totals, known := b.totals[r.link()]
		if !known && len(b.totals) >= b.limit/2/bytesPerTotal {
			b.status.lost += r.count()
			continue
		}
		totals.addRecord(r)
		totals.at = r.quarter()
		b.totals[r.link()] = totals
		b.status.waiting += r.count()
		b.status.withoutDetail += r.count()
	}
}

// pop removes the next batch to store, or returns nil. Its clicks count as
// waiting until stored is called.
func (b *backlog) pop() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.batches) > 0 {
		batch := b.batches[0]
		b.batches = slices.Delete(b.batches, 0, 1)
		b.bytes -= len(batch)
		return batch
	}
	var batch []byte
	for link, totals := range b.totals {
		if len(batch) >= maxBatchBytes {
			return batch
		}
		click := Click{Link: link, At: totals.at.start(), Referrer: []byte(visitor.Unknown)}
		batch = appendRecords(batch, &click, totals.Clicks)
		click.Agent = visitor.Bot
		batch = appendRecords(batch, &click, totals.BotClicks)
		delete(b.totals, link)
	}
	b.totals = nil
	return batch
}

func appendRecords(dst []byte, c *Click, count int64) []byte {
	for ; count > 0; count -= maxRecordCount {
		dst = appendRecord(dst, c, uint16(min(count, maxRecordCount)))
	}
	return dst
}

func (b *backlog) stored(clicks int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status.waiting -= clicks
}

func (b *backlog) report() backlogStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}
