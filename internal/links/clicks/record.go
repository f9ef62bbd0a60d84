package clicks

import (
	"encoding/binary"
	"iter"
	"math"
	"time"

	"github.com/weirproject/weir/internal/links/visitor"
)

// quarter counts quarter hours since 1970. Every time zone's hours and days
// begin on one, so statistics are exact in any zone.
type quarter uint32

const quarterSeconds = 15 * 60

func quarterOf(t time.Time) quarter { return quarter(t.Unix() / quarterSeconds) }

func (q quarter) start() time.Time { return time.Unix(int64(q)*quarterSeconds, 0) }

// Click is one redirected GET.
type Click struct {
	Link     uint64
	At       time.Time
	Agent    visitor.Agent
	Country  visitor.Country
	Referrer []byte // a host; empty for none
}

// A record is some clicks that are alike. It refers to nothing outside itself,
// so it moves from memory to the journal to a chunk as plain bytes.
//
//	bytes  2      5     3        3                         1       length
//	       count  link  quarter  agent<<10 | country       length  referrer
type record []byte

const (
	countBytes     = 2
	recordHead     = 14
	maxRecordCount = math.MaxUint16
)

func appendRecord(dst []byte, c *Click, count uint16) []byte {
	dst = binary.LittleEndian.AppendUint16(dst, count)
	dst = binary.LittleEndian.AppendUint64(dst, c.Link|uint64(quarterOf(c.At))<<40)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(c.Country)|uint32(c.Agent)<<10|uint32(len(c.Referrer))<<24)
	return append(dst, c.Referrer...)
}

func (r record) count() int64     { return int64(binary.LittleEndian.Uint16(r)) }
func (r record) link() uint64     { return binary.LittleEndian.Uint64(r[2:]) & (1<<40 - 1) }
func (r record) quarter() quarter { return quarter(binary.LittleEndian.Uint64(r[2:]) >> 40) }
func (r record) referrer() []byte { return r[recordHead:] }

func (r record) country() visitor.Country {
	return visitor.Country(binary.LittleEndian.Uint32(r[10:]) & (1<<10 - 1))
}

func (r record) agent() visitor.Agent {
	return visitor.Agent(binary.LittleEndian.Uint32(r[10:]) >> 10 & (1<<14 - 1))
}

// records yields each record of data.
func records(data []byte) iter.Seq[record] {
	return func(yield func(record) bool) {
		for len(data) >= recordHead {
			end := min(len(data), recordHead+int(data[recordHead-1]))
			if !yield(data[:end]) {
				return
			}
			data = data[end:]
		}
	}
}

// wholeRecords returns the length of data's first records, up to the one that reaches size.
func wholeRecords(data []byte, size int) (length int) {
	if len(data) > size {
		for r := range records(data) {
			if length += len(r); length >= size {
				return length
			}
		}
	}
	return len(data)
}

// Totals counts a link's clicks by people and by bots.
type Totals struct {
	Clicks    int64 `json:"clicks"`
	BotClicks int64 `json:"bot_clicks"`
}

func (t *Totals) addRecord(r record) {
	if r.agent() == visitor.Bot {
		t.BotClicks += r.count()
	} else {
		t.Clicks += r.count()
	}
}

func (t *Totals) add(other Totals) {
	t.Clicks += other.Clicks
	t.BotClicks += other.BotClicks
}

func countClicks(data []byte) (n int64) {
	for r := range records(data) {
		n += r.count()
	}
	return n
}
