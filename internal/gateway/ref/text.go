package ref

import (
	"slices"

	"golang.org/x/net/http/httpguts"
)

// Text is a template for a string that its reader never parses: an argument of
// a query or a command, a header's value.
type Text []piece

// A piece is a reference, or else a literal.
type piece struct {
	literal string
	ref     *Ref
}

func (t Text) withLiteral(literal string) Text {
	if literal == "" {
		return t
	}
	if last := len(t) - 1; last >= 0 && t[last].ref == nil {
		t[last].literal += literal
		return t
	}
	return append(t, piece{literal: literal})
}

// only returns the reference that is the whole template, or nil.
func (t Text) only() *Ref {
	if len(t) != 1 {
		return nil
	}
	return t[0].ref
}

// lastRef returns nil for a template that has no reference.
func (t Text) lastRef() *Ref {
	for _, piece := range slices.Backward(t) {
		if piece.ref != nil {
			return piece.ref
		}
	}
	return nil
}

// Literal returns the text of a template that has no reference.
func (t Text) Literal() (text string, ok bool) {
	if len(t) == 0 {
		return "", true
	}
	return t[0].literal, len(t) == 1 && t[0].ref == nil
}

// Fill returns the text with its references replaced.
func (t Text) Fill(s *Scope) (string, error) {
	var filled string
	for _, piece := range t {
		text := piece.literal
		if piece.ref != nil {
			var err error
			if text, err = piece.ref.scalar(s); err != nil {
				return "", err
			}
		}
		filled += text //nolint:modernize // most templates have one piece, which this does not copy
	}
	return filled, nil
}

// FillHeader is Fill for a header's value, which must stay on one line.
func (t Text) FillHeader(s *Scope) (string, error) {
	text, err := t.Fill(s)
	if len(text) > maxHeadBytes && t.lastRef() != nil {
		return "", t.lastRef().tooLong()
	}
	if err != nil || httpguts.ValidHeaderFieldValue(text) {
		return text, err
	}
	for _, piece := range t {
		if piece.ref != nil {
			if text, _ := piece.ref.scalar(s); !httpguts.ValidHeaderFieldValue(text) {
				return "", piece.ref.refuse("has a control character")
			}
		}
	}
	return text, nil // literals were checked at load
}

// FillList is Fill where several values fit: a template that is one reference
// gives one for each element of a list, and none if optional and missing.
func (t Text) FillList(s *Scope) ([]string, error) {
	if ref := t.only(); ref != nil {
		return ref.list(s)
	}
	text, err := t.Fill(s)
	return []string{text}, err
}
