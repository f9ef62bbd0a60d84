package linkcsv

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/weirproject/weir/internal/links/link"
)

func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		"createdAt,domain,shortCode,shortUrl,longUrl,title,tags,visits\n2024-03-01T10:00:00+01:00,DEFAULT,7,https://s.test/007,https://example.com/a,'=1,x|y,12\n",
		"\ufeffMy links\r\n\r\nkeyword;url;title;timestamp;clicks\r\nozh;https://bücher.example/;\"two\r\nlines\";25.03.2024 15:30;1.200\r\n\"open;\r\n",
		"Link\tCustom Link\tDestination URL\tStatus\rbit.ly/3x\tgo.test/%C3%A9, go.test/b\thttps://example.com/\tDeleted",
		"\xff\xfec\x00o\x00d\x00e\x00,\x00u\x00r\x00l\x00\n\x00a\x00,\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		reader, err := NewReader(bytes.NewReader(file), Options{})
		if errors.Is(err, ErrNoHeader) {
			return
		}
		for line := 1; err == nil; {
			var row Row
			row, err = reader.Read()
			if fault, ok := errors.AsType[*RowError](err); ok {
				row.Line, err = fault.Line, nil
			} else if err != nil {
				break
			} else if !storable(row) {
				t.Fatalf("read %+v", row)
			}
			if row.Line <= line {
				t.Fatalf("line %d after line %d", row.Line, line)
			}
			line = row.Line
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
	})
}

func storable(row Row) bool {
	for _, name := range row.Names {
		if link.CheckCode(name.Code) != nil {
			return false
		}
	}
	l := row.Link
	return len(row.Names) > 0 && l.URL != "" && len(l.URL) <= link.MaxURLBytes && len(l.Title) <= link.MaxTitleBytes &&
		len(l.Tags) <= link.MaxTags && min(l.Clicks, l.BotClicks, l.MaxClicks) >= 0
}

func FuzzDates(f *testing.F) {
	for _, seed := range []string{
		"2024-03-25T20:00:00.5+0530", "3/25/24 3:30 PM", "Mar 25, 2024, 2:30\u202fpm UTC", "25-Mar-24 15:30", "1711377000", "45376,645", "01/02/2024",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cell string) {
		got, err := dates{zone: time.UTC}.parse(cell)
		if err != nil {
			return
		}
		// What needs no order is read the same with one, or not at all. Only dots imply an order.
		for _, order := range []DateOrder{DayFirst, MonthFirst} {
			ordered, err := dates{order, time.UTC}.parse(cell)
			if err == nil && !ordered.Equal(got) && (order == DayFirst || !bytes.ContainsRune([]byte(cell), '.')) {
				t.Errorf("%q is %v, and %v as %s", cell, got, ordered, order)
			}
		}
	})
}
