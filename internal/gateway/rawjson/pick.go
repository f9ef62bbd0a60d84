package rawjson

import (
	"fmt"
	"slices"
	"strings"
)

// Pick is a set of fields to keep, by name. A nil Pick keeps everything.
type Pick map[string]Pick

// NewPick reads fields such as "id" and "owner.name".
func NewPick(fields []string) (Pick, error) {
	root := Pick{}
	for _, field := range fields {
		path, err := SplitPath(field)
		if err != nil {
			return nil, err
		}
		root.add(path)
	}
	return root, nil
}

func (p Pick) add(path []string) {
	inner, known := p[path[0]]
	switch {
	case len(path) == 1:
		p[path[0]] = nil
	case !known:
		p[path[0]] = Pick{}
		p[path[0]].add(path[1:])
	case inner != nil: // else the whole field is kept already
		inner.add(path[1:])
	}
}

// SplitPath splits "owner.name" at its dots. A dot in a name is written `\.`.
func SplitPath(field string) ([]string, error) {
	const escapedDot = "\x00"
	path := strings.Split(strings.ReplaceAll(field, `\.`, escapedDot), ".")
	if slices.Contains(path, "") {
		return nil, fmt.Errorf("%q has an empty field name", field)
	}
	for i, name := range path {
		path[i] = strings.ReplaceAll(name, escapedDot, ".")
	}
	return path, nil
}

// Append appends doc with only the picked fields. An array is trimmed element
// by element. A scalar where fields were expected becomes null, since nobody
// chose to show it.
func (p Pick) Append(dst, doc []byte) []byte {
	if p == nil {
		return append(dst, doc...)
	}
	dst, _ = p.appendFrom(dst, doc, 0)
	return dst
}

// appendFrom trims the value at doc[at] and returns its end too, so that each
// byte is read once however deep the arrays nest.
func (p Pick) appendFrom(dst, doc []byte, at int) (out []byte, end int) {
	switch {
	case p == nil:
		end = valueEnd(doc, at)
		return append(dst, doc[at:end]...), end
	case doc[at] == '[':
		dst = append(dst, '[')
		for at = nextToken(doc, at+1); doc[at] != ']'; at = nextToken(doc, end) {
			dst, end = p.appendFrom(AppendComma(dst), doc, at)
		}
		return append(dst, ']'), at + 1
	case doc[at] == '{':
		dst = append(dst, '{')
		for at = nextToken(doc, at+1); doc[at] != '}'; at = nextToken(doc, end) {
			name := doc[at:stringEnd(doc, at)]
			start := nextToken(doc, at+len(name))
			if inner, kept := p[string(Unquote(name))]; kept {
				dst = append(append(AppendComma(dst), name...), ':')
				dst, end = inner.appendFrom(dst, doc, start)
			} else {
				end = valueEnd(doc, start)
			}
		}
		return append(dst, '}'), at + 1
	}
	return append(dst, Null...), valueEnd(doc, at)
}
