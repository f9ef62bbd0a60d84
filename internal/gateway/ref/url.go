package ref

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/weirproject/weir/internal/source"
)

// URL is a template for a path and query. A value stays inside the segment or
// parameter that it was put in.
type URL struct {
	path   Text
	params []param
}

type param struct {
	name  string // escaped, with its "=" if it has one
	value Text   // its literals are escaped
}

// URL reads a template such as /videos/{path.id}?lang={query.lang}.
func (p *Parser) URL(text string) (*URL, error) {
	template, err := p.Text(text)
	if err != nil {
		return nil, err
	}
	path, query, _ := template.cut("?")
	var shape strings.Builder
	for i, piece := range path {
		if piece.ref != nil {
			shape.WriteString("x")
			continue
		}
		path[i].literal = escapeLiteral(piece.literal)
		shape.WriteString(path[i].literal)
	}
	if !strings.HasPrefix(text, "/") || strings.Contains(text, "#") {
		return nil, fmt.Errorf("%q must start with / and have no #; the host belongs to the source", text)
	}
	if err := source.CheckTarget(shape.String()); err != nil {
		return nil, err
	}
	u := &URL{path: path}
	for len(query) > 0 {
		var pair Text
		pair, query, _ = query.cut("&")
		if err := u.addParam(pair); err != nil {
			return nil, fmt.Errorf("%q: %w", text, err)
		}
	}
	return u, nil
}

func (u *URL) addParam(pair Text) error {
	nameTemplate, value, hasValue := pair.cut("=")
	name, literal := nameTemplate.Literal()
	if !literal {
		return errors.New("a query parameter's name cannot be a reference")
	}
	if name = escapeLiteral(name); hasValue {
		name += "="
	}
	for i, piece := range value {
		if piece.ref == nil {
			value[i].literal = escapeLiteral(piece.literal)
		}
	}
	u.params = append(u.params, param{name, value})
	return nil
}

// cut splits the template at the first sep in a literal.
func (t Text) cut(sep string) (before, after Text, found bool) {
	for i, piece := range t {
		if head, tail, found := strings.Cut(piece.literal, sep); found {
			return slices.Clone(t[:i]).withLiteral(head), append(Text{}.withLiteral(tail), t[i+1:]...), true
		}
	}
	return t, nil, false
}

// escapeLiteral escapes what cannot stand in a URL at all, and leaves the
// author's own escapes and punctuation alone.
func escapeLiteral(literal string) string {
	var escaped strings.Builder
	for _, c := range []byte(literal) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// Fill returns the escaped path and query.
func (u *URL) Fill(s *Scope) (string, error) {
	if path, literal := u.path.Literal(); literal && u.params == nil {
		return path, nil
	}
	target := make([]byte, 0, 128)
	for _, piece := range u.path {
		text := piece.literal
		if piece.ref != nil {
			var err error
			if text, err = piece.ref.segment(s); err != nil {
				return "", err
			}
			if len(target)+len(text) > maxHeadBytes {
				return "", piece.ref.tooLong()
			}
		}
		target = append(target, text...)
	}
	separator := byte('?')
	for _, param := range u.params {
		values, err := param.escapedValues(s)
		if err != nil {
			return "", err
		}
		for _, value := range values {
			target = append(append(append(target, separator), param.name...), value...)
			separator = '&'
			if len(target) > maxHeadBytes && param.value.lastRef() != nil {
				return "", param.value.lastRef().tooLong()
			}
		}
	}
	return string(target), nil
}

func (p param) escapedValues(s *Scope) ([]string, error) {
	if ref := p.value.only(); ref != nil {
		values, err := ref.list(s)
		escaped := make([]string, len(values))
		for i, value := range values {
			escaped[i] = url.QueryEscape(value)
		}
		return escaped, err
	}
	var joined strings.Builder
	for _, piece := range p.value {
		if joined.WriteString(piece.literal); piece.ref != nil {
			text, err := piece.ref.scalar(s)
			if err != nil {
				return nil, err
			}
			joined.WriteString(url.QueryEscape(text))
		}
	}
	return []string{joined.String()}, nil
}

// segment returns the value escaped for a path. A {name...} wildcard keeps its
// slashes, and the client's own escapes.
func (r *Ref) segment(s *Scope) (string, error) {
	text, err := r.scalar(s)
	switch {
	case err != nil:
		return "", err
	case source.HasDotSegment(text):
		return "", r.refuse("cannot hold . or .. as a path segment")
	case r.restFrom > 0:
		return strings.SplitN(s.Request.URL.EscapedPath(), "/", r.restFrom+1)[r.restFrom], nil
	case text == "":
		return "", r.refuse("is empty")
	}
	return url.PathEscape(text), nil
}

// HasQuery reports whether the template says what the query is.
func (u *URL) HasQuery() bool { return u.params != nil }
