package linkcsv

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/weirproject/weir/internal/links/link"
)

// Writer writes links as CSV that [Reader] reads back unchanged.
type Writer struct {
	csv     *csv.Writer
	domains link.Domains
}

// NewWriter starts a file with its header.
func NewWriter(w io.Writer, domains link.Domains) *Writer {
	writer := &Writer{csv: csv.NewWriter(w), domains: domains}
	_ = writer.csv.Write([]string{ // an error shows again in Write or Flush
		"code", "domain", "short_url", "url", "title", "tags", "created_at", "expires_at",
		"max_clicks", "forward_query", "clicks", "bot_clicks",
	})
	return writer
}

// Write adds a row for each link.
func (w *Writer) Write(links ...*link.Link) error {
	for _, l := range links {
		if err := w.write(l); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) write(l *link.Link) error {
	var expiresAt, maxClicks string
	if !l.ExpiresAt.IsZero() {
		expiresAt = l.ExpiresAt.UTC().Format(time.RFC3339Nano)
	}
	if l.MaxClicks > 0 {
		maxClicks = strconv.FormatInt(l.MaxClicks, 10)
	}
	return w.csv.Write([]string{
		asText(l.Code), l.Domain, w.domains.Of(l.Key).ShortURL(l.Code), l.URL,
		asText(l.Title), asText(strings.Join(l.Tags, link.TagSeparator)),
		l.CreatedAt.UTC().Format(time.RFC3339Nano), expiresAt, maxClicks, strconv.FormatBool(!l.DropQuery),
		strconv.FormatInt(l.Clicks, 10), strconv.FormatInt(l.BotClicks, 10),
	})
}

// Flush writes what is buffered.
func (w *Writer) Flush() error {
	w.csv.Flush()
	return w.csv.Error()
}

func asText(cell string) string {
	if looksLikeFormula(cell) {
		return "'" + cell
	}
	return cell
}
