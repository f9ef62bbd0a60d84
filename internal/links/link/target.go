package link

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	whatwgerrors "github.com/nlnwa/whatwg-url/errors"
	whatwg "github.com/nlnwa/whatwg-url/url"
)

// MaxURLBytes limits a target, as it is sent in Location.
const MaxURLBytes = 8192

// UnsafeScheme reports whether a URL of this scheme runs code or reads files
// in the visitor's browser. No setting allows these.
func UnsafeScheme(scheme string) bool {
	return slices.Contains([]string{"javascript", "vbscript", "data", "blob", "file"}, scheme)
}

// CleanTarget returns raw as a browser would send it: the host in Punycode,
// and escapes left as they are. It allows http, https and otherSchemes.
func CleanTarget(raw string, otherSchemes []string) (string, error) {
	raw = strings.TrimSpace(raw)
	switch {
	case raw == "":
		return "", errors.New("the URL is empty")
	case len(raw) > MaxURLBytes:
		return "", fmt.Errorf("the URL has %d bytes; the limit is %d", len(raw), MaxURLBytes)
	case isPlainTarget(raw):
		return raw, nil
	case !utf8.ValidString(raw):
		return "", errors.New("the URL is not UTF-8")
	}
	parsed, err := whatwg.Parse(raw)
	if err != nil {
		if whatwgerrors.Type(err) == whatwgerrors.MissingSchemeNonRelativeURL {
			return "", fmt.Errorf("the URL %.80q has no scheme: start it with https://", raw)
		}
		return "", fmt.Errorf("the URL %.80q is not valid: %s", raw, whatwgerrors.Type(err))
	}
	if scheme := parsed.Scheme(); scheme != "http" && scheme != "https" && !slices.Contains(otherSchemes, scheme) {
		return "", fmt.Errorf("the URL's scheme %.40q is not allowed: start it with https:// or http://", scheme)
	}
	target := parsed.Href(false)
	if len(target) > MaxURLBytes {
		return "", fmt.Errorf("the URL has %d bytes once escaped; the limit is %d", len(target), MaxURLBytes)
	}
	return target, nil
}

// isPlainTarget recognises most URLs that the parser would return unchanged,
// which spares an import the larger part of its time.
func isPlainTarget(raw string) bool {
	rest, ok := strings.CutPrefix(raw, "https://")
	if !ok {
		if rest, ok = strings.CutPrefix(raw, "http://"); !ok {
			return false
		}
	}
	host, path, ok := strings.Cut(rest, "/")
	if !ok || strings.HasPrefix(path, ".") || strings.Contains(path, "/.") ||
		strings.Contains(path, "%2e") || strings.Contains(path, "%2E") {
		return false
	}
	var lastLabel string
	for lastLabel = range strings.SplitSeq(host, ".") {
		if lastLabel == "" || strings.HasPrefix(lastLabel, "xn--") || !plainHostBytes.holdsAll(lastLabel) {
			return false
		}
	}
	mayBeAddress := lastLabel[0] <= '9'
	return !mayBeAddress && plainPathBytes.holdsAll(path)
}

var (
	plainHostBytes = newByteSet("abcdefghijklmnopqrstuvwxyz0123456789-")
	plainPathBytes = newByteSet(base62 + "-._~!$&()*+,;=:@/?#%")
)

type byteSet [256]bool

func newByteSet(members string) (set byteSet) {
	for _, b := range []byte(members) {
		set[b] = true
	}
	return set
}

func (s *byteSet) holdsAll(text string) bool {
	for _, b := range []byte(text) {
		if !s[b] {
			return false
		}
	}
	return true
}
