package catalog

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weirproject/weir/internal/links/link"
)

// Filter picks links. Its zero value picks all.
type Filter struct {
	// Search holds terms that must all occur in the code, URL, title or tags,
	// in any case. One shorter than four bytes must start a word.
	Search string
	Tags   []string // all of them
	Domain *link.Domain
}

// matcher is a Filter made ready for many links.
type matcher struct {
	Filter
	terms [][]byte
	grams []gram
	text  []byte
}

func newMatcher(f Filter) *matcher {
	m := &matcher{Filter: f}
	for word := range strings.FieldsSeq(f.Search) {
		term := strings.TrimSpace(string(appendFolded(nil, word)))
		if term == "" {
			continue
		}
		if len(term) < gramBytes {
			term = " " + term
		}
		m.terms = append(m.terms, []byte(term))
		for i := range max(1, len(term)-gramBytes+1) {
			m.grams = append(m.grams, textGram([]byte(term[i:min(i+gramBytes, len(term))])))
		}
	}
	for _, tag := range f.Tags {
		grams := exactGrams('t', tag)
		m.grams = append(m.grams, grams[:]...)
	}
	if f.Domain != nil {
		grams := exactGrams('d', f.Domain.Name)
		m.grams = append(m.grams, grams[:]...)
	}
	return m
}

// likePatterns let the database drop most of the links that do not match, and
// none that does. LIKE knows the case of ASCII letters only, so any other
// character stands as a wildcard. So do i and k, whose capitals include İ and
// the Kelvin sign.
func (m *matcher) likePatterns() (patterns []any) {
	const most = 3
	texts := slices.Clone(m.terms)
	for _, tag := range m.Tags {
		texts = append(texts, appendFolded(nil, tag))
	}
	slices.SortStableFunc(texts, func(a, b []byte) int { return len(b) - len(a) })
	for _, text := range texts[:min(len(texts), most)] {
		patterns = append(patterns, "%"+string(bytes.Map(func(r rune) rune {
			if r == ' ' || r == 'i' || r == 'k' || r >= utf8.RuneSelf {
				return '_'
			}
			return r
		}, bytes.TrimSpace(text)))+"%")
	}
	return patterns
}

func (m *matcher) matches(l *link.Link) bool {
	if m.Domain != nil && l.Domain != m.Domain.Name {
		return false
	}
	if slices.ContainsFunc(m.Tags, func(tag string) bool { return !slices.Contains(l.Tags, tag) }) {
		return false
	}
	m.text = appendSearchText(m.text[:0], l)
	return !slices.ContainsFunc(m.terms, func(term []byte) bool { return !bytes.Contains(m.text, term) })
}
