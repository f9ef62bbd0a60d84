package catalog

import (
	"slices"
	"strings"
	"unicode"

	"github.com/weirproject/weir/internal/links/link"
)

// Each block of links has a signature: a Bloom filter of the text in them. A
// search reads the signatures, and then only the blocks that may match. That
// costs a create far less than a full-text index, and is the same on both
// databases. The sizes and the hash are part of the stored format.
const (
	blockLinks     = 128
	signatureBytes = 4000 // one fits a page of SQLite
	gramBytes      = 4
)

type signature [signatureBytes]byte

// A gram is what a signature holds: up to gramBytes of text, or the hash of a
// whole tag or domain above bit 32.
type gram uint64

func (g gram) bits() (first, second uint64) {
	hash := uint64(g) * 0x9e3779b97f4a7c15
	hash = (hash ^ hash>>32) * 0xd6e8feb86659fd93
	return hash >> 32 * (8 * signatureBytes) >> 32, hash >> 8 & (1<<24 - 1) * (8 * signatureBytes) >> 24
}

func (s *signature) set(g gram) {
	first, second := g.bits()
	s[first/8] |= 1 << (first % 8)
	s[second/8] |= 1 << (second % 8)
}

func (s *signature) hasAll(grams []gram) bool {
	for _, g := range grams {
		if first, second := g.bits(); s[first/8]>>(first%8)&(s[second/8]>>(second%8))&1 == 0 {
			return false
		}
	}
	return true
}

func (s *signature) add(l *link.Link) {
	var room [256]byte
	text := appendSearchText(room[:0], l)
	for i := range text {
		if text[i] == ' ' { // a word's first letters, for terms shorter than a gram
			s.set(textGram(text[i:min(i+2, len(text))]))
			s.set(textGram(text[i:min(i+3, len(text))]))
		}
		s.set(textGram(text[i:min(i+gramBytes, len(text))]))
	}
	for _, tag := range l.Tags {
		for _, g := range exactGrams('t', tag) {
			s.set(g)
		}
	}
	for _, g := range exactGrams('d', l.Domain) {
		s.set(g)
	}
}

func textGram(text []byte) (g gram) {
	for _, b := range text {
		g = g<<8 | gram(b)
	}
	return g
}

// exactGrams stand for a whole value. With three, few blocks match by chance.
func exactGrams(kind byte, value string) [3]gram {
	hash := gram(kind)
	for _, b := range []byte(value) {
		hash = (hash ^ gram(b)) * 0x100000001b3 // FNV-1a
	}
	return [3]gram{hash<<2 | 1<<63, hash<<2 | 1<<63 | 1, hash<<2 | 1<<63 | 2}
}

func appendSearchText(dst []byte, l *link.Link) []byte {
	for _, field := range [...]string{l.Code, l.URL, l.Title} {
		dst = appendFolded(append(dst, ' '), field)
	}
	for _, tag := range l.Tags {
		dst = appendFolded(append(dst, ' '), tag)
	}
	return dst
}

// appendFolded writes text in lower case, with a space for each punctuation mark.
func appendFolded(dst []byte, text string) []byte {
	for _, r := range text {
		switch {
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9':
			dst = append(dst, byte(r))
		case 'A' <= r && r <= 'Z':
			dst = append(dst, byte(r)|0x20)
		case r < 0x80 || unicode.IsPunct(r) || unicode.IsSpace(r):
			dst = append(dst, ' ')
		default:
			dst = append(dst, string(unicode.ToLower(r))...)
		}
	}
	return dst
}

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
	terms []string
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
		m.terms = append(m.terms, term)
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

func (m *matcher) matches(l *link.Link) bool {
	if m.Domain != nil && l.Domain != m.Domain.Name {
		return false
	}
	if slices.ContainsFunc(m.Tags, func(tag string) bool { return !slices.Contains(l.Tags, tag) }) {
		return false
	}
	m.text = appendSearchText(m.text[:0], l)
	return !slices.ContainsFunc(m.terms, func(term string) bool { return !strings.Contains(string(m.text), term) })
}
