package clicks

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"sync"
)

// maxBatchBytes keeps a row of the journal well inside MySQL's packet limit.
const maxBatchBytes = 256 << 10

// buffer gathers the clicks of some connections between two flushes.
type buffer struct {
	seed maphash.Seed

	mu      sync.Mutex
	records []byte
	// recent points at records by their hash, so that a popular link's clicks
	// raise a count instead of taking room. An entry is an offset plus one.
	recent [1 << 11]uint32
}

// add counts c. It returns a batch when the buffer is full.
func (b *buffer) add(c *Click) (full []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	end := len(b.records)
	b.records = appendRecord(b.records, c, 1)
	identity := b.records[end+countBytes:]
	slot := &b.recent[maphash.Bytes(b.seed, identity)%uint64(len(b.recent))]
	if *slot != 0 {
		earlier := record(b.records[*slot-1:])
		if earlier.count() < maxRecordCount && bytes.HasPrefix(earlier[countBytes:], identity) {
			binary.LittleEndian.PutUint16(earlier, uint16(earlier.count()+1))
			b.records = b.records[:end]
			return nil
		}
	}
	*slot = uint32(end) + 1
	if len(b.records) < maxBatchBytes {
		return nil
	}
	return b.takeLocked()
}

// take empties the buffer.
func (b *buffer) take() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.takeLocked()
}

func (b *buffer) takeLocked() []byte {
	if len(b.records) == 0 {
		return nil
	}
	batch := bytes.Clone(b.records)
	b.records = b.records[:0]
	clear(b.recent[:])
	return batch
}
