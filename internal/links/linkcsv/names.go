package linkcsv

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/weirproject/weir/internal/links/link"
)

// maxNames limits the short links of one row.
const maxNames = 100

// Name is where the old tool served a link.
type Name struct {
	Host string // "" for its default domain
	Code string
}

func parseNames(values *[numColumns]string) ([]Name, error) {
	first := parseShortURL(values[columnShortURL])
	var inShortURL string // a spreadsheet leaves a URL alone
	if first.Host != "" {
		inShortURL = first.Code
	}
	if code := values[columnCode]; code != "" && !madeNumber(code, first.Code) {
		first.Code = code
	}
	if domain := values[columnDomain]; domain != "" && !strings.EqualFold(domain, "default") {
		first.Host = strings.ToLower(domain)
	}
	var names []Name
	if first.Code != "" {
		names = append(names, first)
	}
	for custom := range strings.FieldsFuncSeq(values[columnCustomURL], separatesLinks) {
		if name := parseShortURL(custom); !isBlank(custom) && !slices.Contains(names, name) {
			names = append(names, name)
		}
		if len(names) > maxNames {
			return nil, fmt.Errorf("the row has more than %d short links", maxNames)
		}
	}
	if len(names) == 0 {
		return nil, errors.New("the row has no code")
	}
	for _, name := range names {
		if name.Code != inShortURL && isRounded(name.Code) {
			return nil, fmt.Errorf("a spreadsheet has turned the code into the number %s: open the file with that column as text", name.Code)
		}
		if err := link.CheckCode(name.Code); err != nil {
			return nil, err
		}
	}
	return names, nil
}

var roundedPattern = regexp.MustCompile(`^\d[.,]\d+E[+-]\d+$`)

func isRounded(code string) bool {
	return strings.ContainsAny(code, "+-") && roundedPattern.MatchString(code)
}

// madeNumber reports whether a spreadsheet has rewritten a code, as it does
// 007 and 12e345, which the short URL beside it still holds.
func madeNumber(code, inShortURL string) bool {
	return inShortURL != "" && code != inShortURL &&
		(strings.TrimLeft(inShortURL, "0") == code || isRounded(code))
}

func separatesLinks(r rune) bool { return r <= ' ' || r == ',' || r == ';' || r == '|' }

// parseShortURL reads https://bit.ly/abc, bit.ly/abc, /abc/ or abc.
func parseShortURL(cell string) Name {
	_, rest, hasScheme := strings.Cut(cell, "://")
	if !hasScheme {
		rest = cell
	}
	host, path, hasPath := strings.Cut(rest, "/")
	if !hasScheme && (!hasPath || !strings.Contains(host, ".")) {
		host, path = "", rest
	}
	code := strings.Trim(path, "/")
	if unescaped, err := url.PathUnescape(code); err == nil {
		code = unescaped
	}
	return Name{Host: strings.ToLower(host), Code: code}
}
