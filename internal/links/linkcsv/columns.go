// Package linkcsv reads the CSV exports of Weir, Bitly, YOURLS and Shlink, also
// after a spreadsheet has saved them, and writes Weir's own.
package linkcsv

import (
	"slices"
	"strings"
	"unicode"
)

type column int

const (
	columnCode column = iota
	columnDomain
	columnShortURL
	columnCustomURL
	columnURL
	columnTitle
	columnTags
	columnCreatedAt
	columnExpiresAt
	columnMaxClicks
	columnForwardQuery
	columnClicks
	columnBotClicks
	columnStatus
	numColumns
)

// columnNames lists what each tool calls a column, as [foldName] leaves it.
// Where a file has two names for one column, the earlier one here is read.
var columnNames = [numColumns][]string{
	columnCode:         {"code", "shortcode", "keyword", "slug"},
	columnDomain:       {"domain"},
	columnShortURL:     {"shorturl", "shortlink", "bitlink", "link", "source"},
	columnCustomURL:    {"customlink", "customlinks", "custombitlink", "custombitlinks"},
	columnURL:          {"longurl", "destinationurl", "originalurl", "targeturl", "url", "target", "destination"},
	columnTitle:        {"title"},
	columnTags:         {"tags"},
	columnCreatedAt:    {"createdat", "datecreated", "createddate", "creationdate", "created", "timestamp"},
	columnExpiresAt:    {"expiresat", "validuntil"},
	columnMaxClicks:    {"maxclicks", "maxvisits"},
	columnForwardQuery: {"forwardquery"},
	columnClicks:       {"clicks", "visits", "hits", "engagements", "totalclicks", "totalengagements"},
	columnBotClicks:    {"botclicks"},
	columnStatus:       {"status"},
}

// header gives each column's position in a row, or -1.
type header [numColumns]int

// parseHeader reports whether the cells name a target and a code.
func parseHeader(cells []string) (header, bool) {
	positions := make(map[string]int, len(cells))
	for i, cell := range slices.Backward(cells) {
		positions[foldName(cell)] = i
	}
	var h header
	for c, names := range columnNames {
		h[c] = -1
		for _, name := range names {
			if position, ok := positions[name]; ok {
				h[c] = position
				break
			}
		}
	}
	return h, h[columnURL] >= 0 && max(h[columnCode], h[columnShortURL], h[columnCustomURL]) >= 0
}

// ignored returns the cells of the header's row that name no column.
func (h header) ignored(cells []string) []string {
	names := []string{}
	for i, cell := range cells {
		if cell != "" && !slices.Contains(h[:], i) {
			names = append(names, cell)
		}
	}
	return names
}

// foldName makes "Long URL", "long_url" and "longUrl" the same.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// looksLikeFormula reports whether a spreadsheet would run the cell, or would
// once its leading apostrophes were gone. Such a cell is written with one more.
func looksLikeFormula(cell string) bool {
	cell = strings.TrimLeft(cell, "'")
	return cell != "" && strings.IndexByte("=+-@", cell[0]) >= 0
}
