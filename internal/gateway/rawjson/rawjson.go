// Package rawjson checks, searches and trims JSON as bytes. Nothing is decoded,
// so a number keeps its digits and a large document costs one pass.
//
// Every function but [Valid] and [ValidStrict] expects a document that passed
// one of them and has no space around it.
package rawjson

import (
	"bytes"
	"iter"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// Null is the JSON null. It must not be changed.
var Null = []byte("null")

// Looking for repeated names would double the cost of the check.
var allowDuplicates = []jsontext.Options{jsontext.AllowDuplicateNames(true)}

// Valid reports whether doc is one JSON value in UTF-8, at most 10,000 deep.
func Valid(doc []byte) bool { return jsontext.Value(doc).IsValid(allowDuplicates...) }

// ValidStrict also refuses an object that repeats a name, which two readers
// may understand differently.
func ValidStrict(doc []byte) bool { return jsontext.Value(doc).IsValid() }

// Trim removes the space around a document, and a byte order mark.
func Trim(doc []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(doc, []byte("\xef\xbb\xbf")), " \t\r\n")
}

// AppendString appends text as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString[T ~string | ~[]byte](dst []byte, text T) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // the error only reports such bytes
	return dst
}

// Unquote returns the text of a JSON string. It may share quoted's memory.
func Unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // checked already
	return text
}

// Lookup follows path into doc. At an array, a number selects an element, and
// a name is looked up in every element and gives a list.
func Lookup(doc []byte, path []string) (value []byte, found bool) {
	if len(path) == 0 {
		return doc, true
	}
	switch doc[0] {
	case '{':
		for name, member := range Members(doc) {
			if string(Unquote(name)) == path[0] {
				return Lookup(member, path[1:])
			}
		}
	case '[':
		index, err := strconv.Atoi(path[0])
		if err != nil {
			return lookupEach(doc, path)
		}
		for element := range Elements(doc) {
			if index == 0 {
				return Lookup(element, path[1:])
			}
			index--
		}
	}
	return nil, false
}

// lookupEach gathers path from each element into one flat list.
func lookupEach(array []byte, path []string) ([]byte, bool) {
	list := []byte{'['}
	for element := range Elements(array) {
		if element[0] != '{' {
			return nil, false
		}
		value, found := Lookup(element, path)
		if !found {
			return nil, false
		}
		if value[0] == '[' {
			value = Trim(value[1 : len(value)-1])
		}
		if len(value) > 0 {
			list = append(AppendComma(list), value...)
		}
	}
	return append(list, ']'), true
}

// AppendComma prepares an open object or array for its next entry.
func AppendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// Members yields each quoted name and value of an object.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for at := nextToken(object, 1); object[at] != '}'; {
			nameEnd := stringEnd(object, at)
			start := nextToken(object, nameEnd)
			end := valueEnd(object, start)
			if !yield(object[at:nameEnd], object[start:end]) {
				return
			}
			at = nextToken(object, end)
		}
	}
}

// Elements yields each element of an array.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for at := nextToken(array, 1); array[at] != ']'; {
			end := valueEnd(array, at)
			if !yield(array[at:end]) {
				return
			}
			at = nextToken(array, end)
		}
	}
}

// nextToken skips space and separators.
func nextToken(doc []byte, at int) int {
	for doc[at] <= ' ' || doc[at] == ',' || doc[at] == ':' {
		at++
	}
	return at
}

// stringEnd returns the index after the string that opens at doc[at].
func stringEnd(doc []byte, at int) int {
	for {
		at += 1 + bytes.IndexByte(doc[at+1:], '"')
		backslashes := 0
		for doc[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at + 1
		}
	}
}

// valueEnd returns the index after the value that starts at doc[at].
func valueEnd(doc []byte, at int) int {
	switch doc[at] {
	case '"':
		return stringEnd(doc, at)
	case '{', '[':
		return containerEnd(doc, at)
	}
	for at < len(doc) && doc[at] > ' ' && doc[at] != ',' && doc[at] != '}' && doc[at] != ']' {
		at++
	}
	return at
}

func containerEnd(doc []byte, at int) int {
	for depth := 0; ; at++ {
		switch doc[at] {
		case '"':
			at = stringEnd(doc, at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return at + 1
			}
		}
	}
}

// AppendFloat appends a number of the given size in bits. NaN and the
// infinities, which JSON lacks, become strings.
func AppendFloat(dst []byte, value float64, bits int) []byte {
	switch {
	case math.IsNaN(value):
		return append(dst, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(dst, `"-Infinity"`...)
	}
	return jsontext.AppendFloat(dst, value, bits)
}
