package catalog

import (
	"context"
	"database/sql"
	"errors"
	"unicode"
	"unicode/utf8"

	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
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
	var window uint32 // the last gramBytes of text
	for _, b := range text {
		window = window<<8 | uint32(b)
		// A word's first letters are for terms shorter than a gram.
		if byte(window>>8) == ' ' {
			s.set(gram(window & 0xffff))
		}
		if byte(window>>16) == ' ' {
			s.set(gram(window & 0xffffff))
		}
		s.set(gram(window))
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

var foldedASCII = func() (folded [utf8.RuneSelf]byte) {
	for r := range rune(len(folded)) {
		if folded[r] = ' '; unicode.IsLetter(r) || unicode.IsDigit(r) {
			folded[r] = byte(unicode.ToLower(r))
		}
	}
	return folded
}()

// appendFolded writes text in lower case, with a space for each punctuation mark.
func appendFolded(dst []byte, text string) []byte {
	for _, r := range text {
		switch {
		case r < utf8.RuneSelf:
			dst = append(dst, foldedASCII[r])
		case unicode.IsPunct(r) || unicode.IsSpace(r):
			dst = append(dst, ' ')
		default:
			dst = utf8.AppendRune(dst, unicode.ToLower(r))
		}
	}
	return dst
}

// index adds links, in the order of their IDs, to their blocks' signatures.
func index(ctx context.Context, tx *store.Tx, links []*link.Link) error {
	firstBlock := int64(links[0].ID / blockLinks)
	signatures := make([]signature, int64(links[len(links)-1].ID/blockLinks)-firstBlock+1)
	var stored []byte // only the first block can have earlier links
	err := tx.QueryRow(ctx, `SELECT bits FROM link_signatures WHERE block = ?`, firstBlock).Scan(&stored)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	copy(signatures[0][:], stored)
	for _, l := range links {
		signatures[int64(l.ID/blockLinks)-firstBlock].add(l)
	}
	return tx.InsertRows(ctx, `REPLACE INTO link_signatures (block, bits)`, "", len(signatures), func(i int, args []any) []any {
		return append(args, firstBlock+int64(i), signatures[i][:])
	})
}
