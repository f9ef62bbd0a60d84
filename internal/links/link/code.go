package link

import (
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxCodeBytes limits a custom code.
const MaxCodeBytes = 255

const (
	base62           = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	randomCodeLength = 6
)

// RandomCode returns six Base62 characters, each equally likely.
func RandomCode() string {
	code := make([]byte, 0, randomCodeLength)
	for {
		var random [2 * randomCodeLength]byte
		rand.Read(random[:])
		for _, b := range random {
			if digit := int(b & 63); digit < len(base62) {
				code = append(code, base62[digit])
			}
			if len(code) == randomCodeLength {
				return string(code)
			}
		}
	}
}

// CheckCode refuses a code that a browser could not ask for, or that would
// read as another.
func CheckCode(code string) error {
	switch {
	case code == "":
		return errors.New("the code is empty")
	case len(code) > MaxCodeBytes:
		return fmt.Errorf("the code has %d bytes; the limit is %d", len(code), MaxCodeBytes)
	case !utf8.ValidString(code):
		return errors.New("the code is not UTF-8")
	}
	for _, r := range code {
		if forbiddenInCode(r) {
			return fmt.Errorf("the code %q holds %q, which a short link cannot carry", code, r)
		}
	}
	for segment := range strings.SplitSeq(code, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return fmt.Errorf(`the code %q cannot be visited: browsers rewrite ".", ".." and stray slashes`, code)
		}
	}
	return nil
}

func forbiddenInCode(r rune) bool {
	if r < utf8.RuneSelf {
		return r <= ' ' || r == 0x7f || r == '?' || r == '#' || r == '%' || r == '\\'
	}
	return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
}

// trailingMarks are what a sentence leaves stuck to a link.
const trailingMarks = `/.,;:!)]}>'"* 。，）」”’…`

// Readings yields the codes that a visitor may mean by path, the best first:
// all of it, then without its last punctuation mark, then without any at its end.
func Readings(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		offer := func(code string) bool { return CheckCode(code) != nil || yield(code) }
		if !offer(path) {
			return
		}
		bare := strings.TrimRight(path, trailingMarks)
		_, last := utf8.DecodeLastRuneInString(path)
		if shorter := path[:len(path)-last]; bare != path && offer(shorter) && bare != shorter {
			offer(bare)
		}
	}
}

// EscapeCode returns the code as the path of a URL, without the first slash.
func EscapeCode(code string) string {
	return strings.ReplaceAll(url.PathEscape(code), "%2F", "/")
}
