// Package ref fills references such as {path.id} into a call. Each kind of
// template escapes values for where they land: a URL, a JSON body, plain text.
//
// Templates are parsed and checked at load. Filling one fails with a
// [guardhttp.Problem] that names the reference, or with [ErrNothing].
package ref

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/gateway/rawjson"
)

// Root is where a reference looks.
type Root uint8

// The roots, as in {path.x}, {query.x} and so on.
const (
	Path Root = iota
	Query
	Header
	Body
	Auth
	Parts
)

// ErrNothing says that a call has nothing to ask about: it refers to a part
// that was skipped, or filters by an empty list. Sending it without the filter
// could fetch everything.
var ErrNothing = errors.New("nothing to ask for")

// maxHeadBytes bounds what references put into a URL, or into one header. Servers
// hang up on much more, which would let one client open a source's breaker.
const maxHeadBytes = 64 << 10

// Scope holds what one request's references can see.
type Scope struct {
	Request *http.Request
	Query   url.Values
	Body    []byte   // checked JSON; nil without one
	Claims  []byte   // checked JSON; nil without a token
	User    string   // the token's subject
	Parts   [][]byte // checked JSON by part index; nil for a skipped part
}

// Ref is one reference.
type Ref struct {
	Root Root
	Part int // the index of the part, under Parts

	text     string   // as written, without braces or default
	name     string   // under Path, Query and Header
	fields   []string // under Body, Auth and Parts
	restFrom int      // for a {name...} wildcard, the slashes before it
	optional bool
	fallback Value // stands in when an optional reference is missing
}

func (r *Ref) String() string { return "{" + r.text + "}" }

// Value is what a reference found: text from the URL or a header, or JSON.
// The zero Value is absent.
type Value struct {
	Texts []string // more than one for a repeated query parameter
	JSON  []byte
}

// Absent reports whether nothing was found.
func (v Value) Absent() bool { return v.Texts == nil && v.JSON == nil }

// Null reports whether the value is absent or JSON's null.
func (v Value) Null() bool { return v.Texts == nil && (v.JSON == nil || v.JSON[0] == 'n') }

// Find returns the reference's value, or its default.
func (r *Ref) Find(s *Scope) Value {
	if value := r.find(s); !value.Null() || r.fallback.Absent() {
		return value
	}
	return r.fallback
}

func (r *Ref) find(s *Scope) Value {
	var doc []byte
	switch r.Root {
	case Path:
		return Value{Texts: []string{s.Request.PathValue(r.name)}}
	case Query:
		return Value{Texts: s.Query[r.name]}
	case Header:
		if r.name == "Host" {
			return Value{Texts: []string{s.Request.Host}}
		}
		lines := s.Request.Header[r.name]
		if len(lines) > 1 {
			lines = []string{strings.Join(lines, ", ")}
		}
		return Value{Texts: lines}
	case Body:
		doc = s.Body
	case Auth:
		doc = s.Claims
	case Parts:
		doc = s.Parts[r.Part]
	}
	if doc == nil {
		return Value{}
	}
	value, _ := rawjson.Lookup(doc, r.fields)
	return Value{JSON: value}
}

// Holds reports whether the reference counts as true in a condition.
func (r *Ref) Holds(s *Scope) bool {
	value := r.Find(s)
	if value.Null() {
		return false
	}
	if value.Texts != nil {
		return value.Texts[0] != "" && value.Texts[0] != "0" && value.Texts[0] != "false"
	}
	if value.JSON[0] == '[' {
		return len(rawjson.Trim(value.JSON[1:])) > 1
	}
	return string(value.JSON) != "false" && string(value.JSON) != "0" && string(value.JSON) != `""`
}

// require returns the value, which is absent only for an optional reference.
func (r *Ref) require(s *Scope) (Value, error) {
	value := r.Find(s)
	switch {
	case !value.Absent() || r.optional:
		return value, nil
	case r.Root == Parts && s.Parts[r.Part] == nil:
		return value, ErrNothing
	case r.Root == Auth && s.Claims == nil:
		return value, guardhttp.NewProblem(guard.Unauthenticated, "a bearer token is needed")
	}
	return value, r.refuse("is missing")
}

// one is require for a place that takes a single value in UTF-8.
func (r *Ref) one(s *Scope) (Value, error) {
	value, err := r.require(s)
	switch {
	case len(value.Texts) > 1:
		return value, r.refuse("is given more than once")
	case len(value.Texts) == 1 && !utf8.ValidString(value.Texts[0]):
		return value, r.refuse("is not UTF-8")
	}
	return value, err
}

// scalar returns the value as text. An optional reference that is missing gives "".
func (r *Ref) scalar(s *Scope) (string, error) {
	value, err := r.one(s)
	switch {
	case err != nil:
		return "", err
	case value.Texts != nil:
		return value.Texts[0], nil
	case value.Null() && r.optional:
		return "", nil
	}
	return r.scalarOf(value.JSON)
}

func (r *Ref) scalarOf(value []byte) (string, error) {
	switch value[0] {
	case '"':
		return string(rawjson.Unquote(value)), nil
	case 'n':
		return "", r.refuse("is null")
	case '{', '[':
		return "", r.refuse("must be a string, a number or a boolean")
	}
	return string(value), nil
}

// list returns each value for a place that takes several. Nulls are left out.
func (r *Ref) list(s *Scope) ([]string, error) {
	value, err := r.require(s)
	if err != nil || value.JSON == nil || (value.Null() && r.optional) {
		return value.Texts, err
	}
	if value.JSON[0] != '[' {
		text, err := r.scalarOf(value.JSON)
		return []string{text}, err
	}
	var texts []string
	for element := range rawjson.Elements(value.JSON) {
		if element[0] == 'n' {
			continue
		}
		text, err := r.scalarOf(element)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	if texts == nil && !r.optional {
		return nil, ErrNothing
	}
	return texts, nil
}

func (r *Ref) tooLong() error { return r.refuse("makes a URL or a header longer than 64 KiB") }

// refuse blames whoever supplied the value.
func (r *Ref) refuse(reason string) error {
	outcome := guard.Invalid
	switch r.Root {
	case Auth:
		outcome = guard.Forbidden
	case Parts:
		outcome = guard.Declined
	}
	return guardhttp.NewProblem(outcome, r.text+" "+reason)
}
