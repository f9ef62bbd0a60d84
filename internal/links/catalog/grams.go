package catalog

import (
	"unicode"
	"unicode/utf8"

	"github.com/weirproject/weir/internal/links/link"
)

const (
	gramBytes = 4
	gramBits  = 21
)

// A gram is what the index knows of a link: the hash of up to gramBytes of its
// text, or of a whole tag or domain. The hashes are part of the stored format.
type gram uint32

func hashed(value uint64) gram {
	hash := value * 0x9e3779b97f4a7c15
	return gram((hash ^ hash>>32) * 0xd6e8feb86659fd93 >> (64 - gramBits))
}

func textGram(text []byte) gram {
	var value uint64
	for _, b := range text {
		value = value<<8 | uint64(b)
	}
	return hashed(value)
}

func tagGram(tag string) gram       { return wholeGram('t', tag) }
func domainGram(domain string) gram { return wholeGram('d', domain) }

func wholeGram(kind byte, text string) gram {
	value := uint64(kind)
	for _, b := range []byte(text) {
		value = (value ^ uint64(b)) * 0x100000001b3 // FNV-1a
	}
	return hashed(value | 1<<63)
}

// appendGrams may repeat one.
func appendGrams(grams []gram, l *link.Link) []gram {
	var room [256]byte
	var window uint32 // the last gramBytes of text
	for _, b := range appendSearchText(room[:0], l) {
		window = window<<8 | uint32(b)
		// A word's first letters are for terms shorter than a gram.
		if byte(window>>8) == ' ' {
			grams = append(grams, hashed(uint64(window&0xffff)))
		}
		if byte(window>>16) == ' ' {
			grams = append(grams, hashed(uint64(window&0xffffff)))
		}
		grams = append(grams, hashed(uint64(window)))
	}
	for _, tag := range l.Tags {
		grams = append(grams, tagGram(tag))
	}
	return append(grams, domainGram(l.Domain))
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
