package catalog

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

// The index has a segment for each run of segmentLinks IDs, and for each of its
// buckets a row, which says which of those links have each gram of the bucket.
// All of this is the stored format.
const (
	segmentBits  = 32 - gramBits
	segmentLinks = 1 << segmentBits
	bucketBits   = 6
	bitmapBytes  = segmentLinks / 8
)

func (g gram) bucket() int64 { return int64(g >> (gramBits - bucketBits)) }

// placeOf keeps a bucket's rows together, so a gram is one range of the table.
func placeOf(bucket, segment int64) int64 { return bucket<<32 | segment }

func segmentAt(place int64) int64 { return place & (1<<32 - 1) }

// A posting says that a link has a gram. It sorts by gram, and then by link.
type posting uint32

func postingOf(g gram, id uint64) posting { return posting(g)<<segmentBits | posting(id%segmentLinks) }

func (p posting) gram() gram   { return gram(p >> segmentBits) }
func (p posting) offset() uint { return uint(p % segmentLinks) }

// sortByGram is stable, and several times quicker than comparing. spare is as long.
func sortByGram(postings, spare []posting) {
	const digitBits = (gramBits + 1) / 2
	from, to := postings, spare
	for _, shift := range [...]int{segmentBits, segmentBits + digitBits} {
		var next [1 << digitBits]int
		for _, p := range from {
			next[p>>shift%(1<<digitBits)]++
		}
		start := 0
		for digit, count := range next {
			next[digit], start = start, start+count
		}
		for _, p := range from {
			digit := p >> shift % (1 << digitBits)
			to[next[digit]] = p
			next[digit]++
		}
		from, to = to, from
	}
}

// runs yields each run of postings that same holds for.
func runs(postings []posting, same func(a, b posting) bool) iter.Seq[[]posting] {
	return func(yield func([]posting) bool) {
		for len(postings) > 0 {
			n := 1
			for n < len(postings) && same(postings[0], postings[n]) {
				n++
			}
			if !yield(postings[:n]) {
				return
			}
			postings = postings[n:]
		}
	}
}

// encodeRow takes sorted postings. For each gram it writes the step from the last
// one, a length, and the links: the steps between them or, if no longer, a bitmap.
func encodeRow(postings []posting) (row []byte) {
	var lastGram gram
	var room [bitmapBytes]byte
	for run := range runs(postings, func(a, b posting) bool { return a.gram() == b.gram() }) {
		list := room[:0]
		for i, last := 0, uint(0); i < len(run) && len(list) < bitmapBytes; i++ {
			list, last = binary.AppendUvarint(list, uint64(run[i].offset()-last)), run[i].offset()
		}
		if len(list) >= bitmapBytes {
			list, room = room[:], [bitmapBytes]byte{}
			for _, p := range run {
				list[p.offset()/8] |= 1 << (p.offset() % 8)
			}
		}
		row = binary.AppendUvarint(row, uint64(run[0].gram()-lastGram))
		row, lastGram = append(binary.AppendUvarint(row, uint64(len(list))), list...), run[0].gram()
	}
	return row
}

// lists yields each gram of a row, with its links still encoded.
func lists(row []byte) iter.Seq2[gram, []byte] {
	return func(yield func(gram, []byte) bool) {
		for g := gram(0); ; {
			step, n := binary.Uvarint(row)
			length, m := binary.Uvarint(row[max(n, 0):])
			if n <= 0 || m <= 0 || length > uint64(len(row)-n-m) {
				return
			}
			row, g = row[n+m:], g+gram(step)
			if !yield(g, row[:length]) {
				return
			}
			row = row[length:]
		}
	}
}

// linkSet is some of a segment's links.
type linkSet [segmentLinks / 64]uint64

func decodeList(list []byte) (set linkSet) {
	if len(list) == bitmapBytes {
		for i := range set {
			set[i] = binary.LittleEndian.Uint64(list[8*i:])
		}
		return set
	}
	for offset := uint64(0); ; {
		step, n := binary.Uvarint(list)
		if n <= 0 {
			return set
		}
		list, offset = list[n:], (offset+step)%segmentLinks
		set[offset/64] |= 1 << (offset % 64)
	}
}

// linksWith returns the links of a row that have g.
func linksWith(row []byte, g gram) linkSet {
	for found, list := range lists(row) {
		if found == g {
			return decodeList(list)
		} else if found > g {
			break
		}
	}
	return linkSet{}
}

func (s *linkSet) size() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// descending yields the links' offsets in the segment.
func (s *linkSet) descending(yield func(offset uint64) bool) {
	for i := len(s) - 1; i >= 0; i-- {
		for word := s[i]; word != 0; {
			top := bits.Len64(word) - 1
			if word &^= 1 << top; !yield(uint64(64*i + top)) {
				return
			}
		}
	}
}
