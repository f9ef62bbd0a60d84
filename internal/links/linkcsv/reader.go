package linkcsv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weirproject/weir/internal/links/link"
)

// maxHeaderLine is the last line on which the header is looked for.
const maxHeaderLine = 50

// ErrNoHeader says that a file is not a table of links.
var ErrNoHeader = fmt.Errorf("no header in the first %d lines: a CSV file must name a column for the target "+
	"(url, longUrl, target or Destination URL) and one for the code (code, shortCode, keyword, source or Link)", maxHeaderLine)

// RowError is a fault in one row. Reading can go on after it.
type RowError struct {
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

func (e *RowError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Options settle what a file leaves open.
type Options struct {
	DateOrder DateOrder
	Zone      *time.Location // of times that name none; nil for UTC
	Schemes   []string       // allowed in targets, besides http and https
}

// Row is one row of a file.
type Row struct {
	Line    int
	Link    link.Link // checked and clean, but for its Key
	Names   []Name    // at least one; Bitly gives a link several
	Deleted bool      // the old tool no longer served it
}

// Reader reads the rows of one file.
type Reader struct {
	records   *records
	separator byte
	header    header
	width     int
	dates     dates
	schemes   []string
	ignored   []string
}

// NewReader reads up to the header, which also tells the separator.
func NewReader(file io.Reader, options Options) (*Reader, error) {
	r := &Reader{
		records: newRecords(transform.NewReader(file, unicode.BOMOverride(transform.Nop))),
		dates:   dates{order: options.DateOrder, zone: cmp.Or(options.Zone, time.UTC)},
		schemes: options.Schemes,
	}
	for r.records.line <= maxHeaderLine {
		text, last, err := r.records.window()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, separator := range []byte(",;\t|") {
			cells, _, err := splitRow(nil, text, separator, last)
			if h, ok := parseHeader(cells); ok && err == nil {
				r.separator, r.header, r.width = separator, h, len(cells)
				r.ignored = h.ignored(cells)
				_, err := r.records.next(separator)
				return r, err
			}
		}
		if err := r.records.skipLine(); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return nil, ErrNoHeader
}

// IgnoredColumns returns the header's names that mean nothing to Weir.
func (r *Reader) IgnoredColumns() []string { return r.ignored }

// Read returns the next row, a [*RowError] for a bad one, or io.EOF.
func (r *Reader) Read() (Row, error) {
	for {
		line := r.records.line
		cells, err := r.records.next(r.separator)
		if err != nil {
			return Row{}, err
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if len(cells) == 0 {
			continue
		}
		row, err := r.parseRow(cells)
		if err == nil {
			row.Line = line
			return row, nil
		}
		if h, _ := parseHeader(cells); h != r.header { // files joined end to end repeat it
			return Row{}, &RowError{Line: line, Reason: err.Error()}
		}
	}
}

func (r *Reader) parseRow(cells []string) (Row, error) {
	if len(cells) > r.width {
		return Row{}, fmt.Errorf("the row has %d cells and the header %d: a cell that holds %q needs quotes", len(cells), r.width, r.separator)
	}
	var values [numColumns]string
	for c, position := range r.header {
		if position < 0 || position >= len(cells) {
			continue
		}
		values[c] = cells[position]
		if !utf8.ValidString(values[c]) {
			return Row{}, errors.New(`the row is not UTF-8: save the file as "CSV UTF-8"`)
		}
		if looksLikeFormula(values[c]) {
			values[c] = strings.TrimPrefix(values[c], "'")
		}
	}
	row := Row{Deleted: strings.EqualFold(values[columnStatus], "deleted")}
	l := &row.Link
	var forward bool
	var errs [10]error
	l.URL, errs[0] = link.CleanTarget(values[columnURL], r.schemes)
	row.Names, errs[1] = parseNames(&values)
	l.Title, errs[2] = link.CleanTitle(values[columnTitle])
	l.Tags, errs[3] = link.CleanTags(strings.Split(values[columnTags], link.TagSeparator))
	l.CreatedAt, errs[4] = r.dates.parse(values[columnCreatedAt])
	l.ExpiresAt, errs[5] = r.dates.parse(values[columnExpiresAt])
	if !isBlank(values[columnMaxClicks]) {
		l.MaxClicks, errs[6] = parseCount("max_clicks", values[columnMaxClicks])
	}
	l.Clicks, errs[7] = parseCount("clicks", values[columnClicks])
	l.BotClicks, errs[8] = parseCount("bot_clicks", values[columnBotClicks])
	forward, errs[9] = parseYesNo("forward_query", values[columnForwardQuery], true)
	l.DropQuery = !forward
	return row, cmp.Or(errs[:]...)
}
