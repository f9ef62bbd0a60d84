package clicks

import (
	"bytes"
	"testing"

	"github.com/weirproject/weir/internal/links/visitor"
)

func someRecords() []byte {
	data := appendRecord(nil, &Click{Link: 1, At: noon, Country: visitor.ParseCountry([]byte("DE")), Referrer: []byte("a.example")}, 3)
	data = appendRecord(data, &Click{Link: 2, At: noon, Agent: visitor.Bot}, maxRecordCount)
	return appendRecord(data, &Click{Link: 3}, 0)
}

func FuzzRecords(f *testing.F) {
	f.Add(someRecords(), 20)
	f.Add(someRecords()[:recordHead+2], 1)
	f.Fuzz(func(t *testing.T, data []byte, size int) {
		var sum, read summary
		var totals, again pageTotals
		for r := range records(data) {
			sum.addRecord(r)
			totals.addRecord(r)
		}
		first := wholeRecords(data, size)
		if clicks := countClicks(data[:first]) + countClicks(data[first:]); sum.Clicks+sum.BotClicks != clicks {
			t.Errorf("%d clicks in two pieces, and %v in one", clicks, sum.Totals)
		}
		if again.decode(totals.encode()); again != totals {
			t.Error("the page's totals changed")
		}
		read.addEncoded(sum.encode())
		for dimension := range read.by {
			var clicks int64
			for _, c := range read.by[dimension].counts {
				clicks += c.Clicks
			}
			if clicks != sum.Clicks {
				t.Errorf("dimension %d has %d of %d clicks", dimension, clicks, sum.Clicks)
			}
		}
	})
}

func FuzzStoredBlobs(f *testing.F) {
	var sum summary
	for r := range records(someRecords()) {
		sum.addRecord(r)
	}
	f.Add(sum.encode())
	f.Add(appendText(appendText(nil, "a.example"), "b.example"))
	f.Add(bytes.Repeat([]byte{0xff}, 30))
	f.Fuzz(func(t *testing.T, data []byte) {
		var sum, read summary
		if totals := sum.addEncoded(data); read.addEncoded(sum.encode()) != totals {
			t.Errorf("%v became %v", totals, read.Totals)
		}
		var totals, again pageTotals
		totals.decode(data)
		if again.decode(totals.encode()); again != totals {
			t.Error("the page's totals changed")
		}
		r := roster{hosts: map[string]bool{}}
		if r.decode(data); len(r.hosts) > len(data) {
			t.Errorf("%d hosts in %d bytes", len(r.hosts), len(data))
		}
	})
}
