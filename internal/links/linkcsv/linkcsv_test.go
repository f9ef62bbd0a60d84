package linkcsv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/weirproject/weir/internal/links/link"
)

// describe reads a file into one line per row.
func describe(t *testing.T, file string) []string {
	t.Helper()
	reader, err := NewReader(strings.NewReader(file), Options{})
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for {
		row, err := reader.Read()
		switch l := row.Link; {
		case errors.Is(err, io.EOF):
			return lines
		case err != nil:
			lines = append(lines, err.Error())
		default:
			lines = append(lines, fmt.Sprintf("%v %s %q %v %s %d", row.Names, l.URL, l.Title, l.Tags, l.CreatedAt.UTC().Format(time.DateTime), l.Clicks))
		}
	}
}

func TestOtherToolsExportsAreRead(t *testing.T) {
	for file, want := range map[string]string{
		"createdAt,domain,shortCode,shortUrl,longUrl,title,tags,visits\n2024-03-01T10:00:00+01:00,DEFAULT,aB3,https://s.test/aB3,https://example.com/a,Sale,x|y,12": `[{s.test aB3}] https://example.com/a "Sale" [x y] 2024-03-01 09:00:00 12`,
		"keyword,url,title,timestamp,ip,clicks\nozh,https://example.com/a,\"A, \"\"B\"\"\",2024-03-01 10:00:00,203.0.113.9,7":                                       `[{ ozh}] https://example.com/a "A, \"B\"" [] 2024-03-01 10:00:00 7`,
		"source,target,hits\n/ozh/,https://example.com/a,3": `[{ ozh}] https://example.com/a "" [] 0001-01-01 00:00:00 3`,
		"Link,Custom Link,Date created,Title,Destination URL,Engagements,Status\nbit.ly/3x,https://go.test/%C3%A9,2024-03-01 10:00:00 +0000 UTC,T,https://example.com/a,\"1,204\",Active": `[{bit.ly 3x} {go.test é}] https://example.com/a "T" [] 2024-03-01 10:00:00 1204`,
		"Status,Clicks,Long URL,Custom Bitlink,Bitlink\nActive,5,https://example.com/a,,https://bit.ly/3x":                                                                                `[{bit.ly 3x}] https://example.com/a "" [] 0001-01-01 00:00:00 5`,
		"shortCode,shortUrl,longUrl\n7,https://s.test/007,https://example.com/a":                                                                                                          `[{s.test 007}] https://example.com/a "" [] 0001-01-01 00:00:00 0`,
	} {
		if got := describe(t, file); len(got) != 1 || got[0] != want {
			t.Errorf("%s\n got %s\nwant %s", file, got, want)
		}
	}
}

func TestASpreadsheetsCopyGivesTheSameLinks(t *testing.T) {
	const clean = "keyword,url,title,clicks\na,https://example.com/a,Café 5\" disk,1200\nb,https://example.com/b,,3\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	want := describe(t, clean)
	for name, file := range map[string]string{
		"BOM":             "\ufeff" + clean,
		"UTF-16 and tabs": utf16,
		"semicolons":      "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"header case":     strings.Replace(clean, "keyword,url,title", " KEYWORD , Long_Url,\"Title\"", 1),
		"empty rows":      strings.ReplaceAll(clean, "\n", ",,\n\n,,,\n"),
		"title":           "Links; \"all\" of them,,,\n\n" + clean,
		"grouped digits":  strings.Replace(clean, "1200", "1.200", 1),
		"second header":   strings.Replace(clean, "\nb,", "\nkeyword,url,title,clicks\nb,", 1),
	} {
		if got := describe(t, file); len(got) != 2 || !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, want)
		}
	}
}

func TestABadRowNamesItsLineAndStopsNothing(t *testing.T) {
	const target = ",https://example.com/,"
	got := describe(t, "code,url,title\n"+
		"a"+target+"\"never closed\n"+
		"b"+target+"\"two\nlines\"\n"+
		"c,javascript:alert(1)\n"+
		"d"+target+"one, two\n"+
		"e"+target+strings.Repeat("x", 200_000)+"\n"+
		"f"+target+"caf\xe9\n"+
		target+"\n"+
		"1.20E+07"+target+"\n"+
		"g"+target+"last")
	want := []string{"line 2: a quoted", `"two lines"`, "line 5: the URL's scheme", "line 6: the row has 4 cells", "line 7: the row is longer",
		"line 8: the row is not UTF-8", "line 9: the row has no code", "line 10: a spreadsheet", `"last"`}
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got %q", got)
	}
}

func TestAFileWithoutAHeaderIsRefused(t *testing.T) {
	for _, file := range []string{"", "a,https://example.com/", "url,title\n", strings.Repeat("x\n", 99) + "code,url\n"} {
		if _, err := NewReader(strings.NewReader(file), Options{}); !errors.Is(err, ErrNoHeader) {
			t.Errorf("%.30q: %v", file, err)
		}
	}
}

func TestACutUploadNeverYieldsHalfARow(t *testing.T) {
	rows := "code,url\n" + strings.Repeat("a,https://example.com/whole\n", 5000) + "b,https://example.com/ha"
	reader, err := NewReader(io.MultiReader(strings.NewReader(rows), iotest.ErrReader(io.ErrUnexpectedEOF)), Options{})
	for err == nil {
		var row Row
		if row, err = reader.Read(); err == nil && row.Names[0].Code != "a" {
			t.Fatalf("read %v", row)
		}
	}
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("ended with %v", err)
	}
}

func TestDateSpellings(t *testing.T) {
	d := dates{zone: time.FixedZone("", 3600)}
	for _, cell := range []string{
		"2024-03-25T14:30:00Z", "2024-03-25 15:30:00", "2024-03-25T20:00+0530", "2024-03-25 11:00 -03:30", "25/03/2024 15:30", "3/25/24 3:30 PM",
		"25.03.2024 15:30", "Mar 25, 2024, 2:30\u202fpm UTC", "25-Mar-24 15:30", "2024/3/25 15:30", "Mon, 25 Mar 2024 14:30:00 GMT", "1711377000", "45376.6458333",
	} {
		if got, err := d.parse(cell); !got.Equal(time.Date(2024, 3, 25, 14, 30, 0, 0, time.UTC)) {
			t.Errorf("%s: %v, %v", cell, got, err)
		}
	}
	for _, cell := range []string{"soon", "31/02/2024", "2024-03-25 25:00", "2024-03-25 10:00 EST", "1.71E+09"} {
		if got, err := d.parse(cell); err == nil {
			t.Errorf("%s was read as %v", cell, got)
		}
	}
}

func TestAnAmbiguousDateNeedsAnOrder(t *testing.T) {
	if _, err := (dates{zone: time.UTC}).parse("01/02/2024"); !errors.Is(err, errAmbiguousDate) {
		t.Errorf("got %v", err)
	}
	for order, want := range map[DateOrder]time.Month{DayFirst: time.February, MonthFirst: time.January} {
		if got, err := (dates{order, time.UTC}).parse("01/02/2024"); err != nil || got.Month() != want {
			t.Errorf("%s: %v, %v", order, got, err)
		}
	}
}

func TestWhatIsWrittenIsReadBackAndNeverAFormula(t *testing.T) {
	text := rapid.StringMatching(`['=+@",;a-cé-]{1,6}`)
	domains := link.Domains{{Host: "s.test", BaseURL: "https://s.test"}}
	rapid.Check(t, func(t *rapid.T) {
		want := link.Link{
			Key: link.Key{Code: text.Draw(t, "code")}, URL: "https://example.com/a,b", Title: text.Draw(t, "title"),
			Tags: []string{text.Draw(t, "tag"), "z"}, DropQuery: rapid.Bool().Draw(t, "drop"), MaxClicks: 9, Clicks: 4, BotClicks: 2,
			CreatedAt: time.UnixMilli(1711377000123).UTC(), ExpiresAt: time.Unix(2e9, 0).UTC(),
		}
		var file bytes.Buffer
		writer := NewWriter(&file, domains)
		if err := errors.Join(writer.Write(&want), writer.Flush()); err != nil {
			t.Fatal(err)
		}
		_, line, _ := bytes.Cut(file.Bytes(), []byte("\n"))
		cells, _, _ := splitRow(nil, line, ',', true)
		for _, cell := range cells {
			if strings.IndexAny(cell, "=+-@") == 0 {
				t.Fatalf("a spreadsheet would run %q", cell)
			}
		}
		reader, _ := NewReader(&file, Options{})
		row, err := reader.Read()
		if err != nil {
			t.Fatal(err)
		}
		if row.Link.Code = row.Names[0].Code; !reflect.DeepEqual(row.Link, want) {
			t.Fatalf("got %+v, want %+v", row.Link, want)
		}
	})
}

func TestOddCellsAreReadOrNamed(t *testing.T) {
	var crowded strings.Builder
	for i := range maxNames + 1 {
		fmt.Fprintf(&crowded, "s.test/%d ", i)
	}
	for cells, want := range map[string]string{
		"a,,,n/a,":                       `clicks must be a whole number, not "n/a"`,
		"a,,,1.2040E+03":                 "00:00:00 1204",
		"a,,,1.23E+06":                   "has rounded clicks",
		"a,,,1.25E+01":                   "whole number",
		"a,,,-,n/a":                      "[{ a}]",
		"1.2E+07,https://s.test/1.2E+07": "[{s.test 1.2E+07}]",
		",1.2E+07":                       "a spreadsheet",
		",," + crowded.String():          "more than 100 short links",
	} {
		got := describe(t, "url,code,short_url,custom link,clicks,max_clicks\nhttps://example.com/,"+cells)
		if len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%.40s: got %q, want %s", cells, got, want)
		}
	}
}
