package catalog

import (
	"bytes"
	"slices"
	"strings"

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
		m.grams = append(m.grams, tagGram(tag))
	}
	if f.Domain != nil {
		m.grams = append(m.grams, domainGram(f.Domain.Name))
	}
	slices.Sort(m.grams)
	m.grams = slices.Compact(m.grams)
	return m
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
