// Package link says what a short link is, and which codes, targets, titles and
// tags it may have.
package link

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Limits on what describes a link.
const (
	MaxTitleBytes = 2048
	MaxTagBytes   = 128
	MaxTags       = 32
)

// TagSeparator joins tags in a column of a table or a file.
const TagSeparator = "|"

// Key names a link.
type Key struct {
	Domain string // a host, or "" for the default domain, whose host may change
	Code   string
}

// String returns the key as one string: the code alone on the default domain.
func (k Key) String() string {
	if k.Domain == "" {
		return k.Code
	}
	return k.Domain + " " + k.Code // no code holds a space
}

// ParseKey undoes [Key.String].
func ParseKey(s string) Key {
	if domain, code, ok := strings.Cut(s, " "); ok {
		return Key{Domain: domain, Code: code}
	}
	return Key{Code: s}
}

// Link is a short link as it is stored.
type Link struct {
	Key
	ID        uint64 // never reused, so a new link cannot inherit clicks
	Version   int64
	URL       string
	Title     string
	Tags      []string
	DropQuery bool // the visitor's query is not forwarded
	CreatedAt time.Time
	UpdatedAt time.Time
	ExpiresAt time.Time // zero for never
	MaxClicks int64     // zero for no limit

	// Clicks and BotClicks are totals that were counted elsewhere, before an
	// import or after an export.
	Clicks, BotClicks int64
	// Taken counts the clicks used of MaxClicks.
	Taken int64
}

// Spent reports whether the link has used all of its MaxClicks.
func (l *Link) Spent() bool { return l.MaxClicks > 0 && l.Taken >= l.MaxClicks }

// CleanTitle returns the title on one line, without space around it.
func CleanTitle(title string) (string, error) {
	return cleanText("the title", title, MaxTitleBytes)
}

// CleanTags returns the tags trimmed, without empty or repeated ones.
func CleanTags(tags []string) ([]string, error) {
	var clean []string
	for _, tag := range tags {
		tag, err := cleanText("a tag", tag, MaxTagBytes)
		switch {
		case err != nil:
			return nil, err
		case strings.Contains(tag, TagSeparator):
			return nil, fmt.Errorf("the tag %q holds %q, which separates tags in a CSV file", tag, TagSeparator)
		case tag == "" || slices.Contains(clean, tag):
			continue
		case len(clean) == MaxTags:
			return nil, fmt.Errorf("a link may have %d tags at most", MaxTags)
		}
		clean = append(clean, tag)
	}
	return clean, nil
}

func cleanText(what, text string, limit int) (string, error) {
	if !utf8.ValidString(text) {
		return "", errors.New(what + " is not UTF-8")
	}
	if strings.ContainsFunc(text, unicode.IsControl) {
		text = strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
	}
	text = strings.TrimSpace(text)
	if len(text) > limit {
		return "", fmt.Errorf("%s has %d bytes; the limit is %d", what, len(text), limit)
	}
	return text, nil
}
