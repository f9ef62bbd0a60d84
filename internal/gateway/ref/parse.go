package ref

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/weirproject/weir/internal/gateway/rawjson"
)

var roots = map[string]Root{"path": Path, "query": Query, "header": Header, "body": Body, "auth": Auth, "parts": Parts}

// A brace that a word follows directly opens a reference. Others, as in JSON
// or GraphQL text, stand for themselves, and so does the first of "{{".
var referencePattern = regexp.MustCompile(`\{\{|\{([A-Za-z_]\w*)(\.[^{}?]*)?(\?[^{}]*)?\}`)

var unclosedPattern = regexp.MustCompile(`\{(path|query|header|body|auth|parts)\.[^{}]*($|\{)`)

// Parser reads the templates of one route and checks the names in them.
type Parser struct {
	Pattern string   // the route's path, such as /videos/{id}
	Parts   []string // the route's parts, by index

	// Refs collects every reference read, so the caller learns what depends on what.
	Refs []*Ref
}

// Mentions reports whether text holds something written like a reference.
func Mentions(text string) bool {
	return slices.ContainsFunc(referencePattern.FindAllStringSubmatch(text, -1), func(match []string) bool {
		_, known := roots[match[1]]
		return known && match[2] != ""
	})
}

// Ref reads text that must be exactly one reference.
func (p *Parser) Ref(text string) (*Ref, error) {
	template, err := p.Text(text)
	if err != nil {
		return nil, err
	}
	if template.only() == nil {
		return nil, fmt.Errorf("%q must be one reference, such as \"{auth.sub}\"", text)
	}
	return template.only(), nil
}

// Text reads a string with references in it.
func (p *Parser) Text(text string) (Text, error) {
	if unclosedPattern.MatchString(text) {
		return nil, fmt.Errorf("a reference in %q has no closing brace", text)
	}
	var template Text
	done := 0
	for _, at := range referencePattern.FindAllStringIndex(text, -1) {
		template = template.withLiteral(text[done:at[0]])
		done = at[1]
		written := text[at[0]:at[1]]
		if written == "{{" {
			template = template.withLiteral("{")
			continue
		}
		ref, err := p.parseRef(written[1 : len(written)-1])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", written, err)
		}
		p.Refs = append(p.Refs, ref)
		template = append(template, piece{ref: ref})
	}
	return template.withLiteral(text[done:]), nil
}

func (p *Parser) parseRef(written string) (*Ref, error) {
	text, fallback, optional := strings.Cut(written, "?")
	rootName, name, _ := strings.Cut(text, ".")
	root, known := roots[rootName]
	if !known {
		return nil, fmt.Errorf("a reference starts with path, query, header, body, auth or parts, as in {path.%s}; write {{ for a brace", rootName)
	}
	if name == "" && root != Body {
		return nil, fmt.Errorf("a name must follow, as in {%s.name}", rootName)
	}
	ref := &Ref{Root: root, text: text, name: name, optional: optional}
	if rawjson.Valid([]byte(fallback)) {
		ref.fallback.JSON = rawjson.Trim([]byte(fallback))
	} else if fallback != "" {
		ref.fallback.Texts = []string{fallback}
	}
	switch root {
	case Path:
		if before, _, isRest := strings.Cut(p.Pattern, "{"+name+"...}"); isRest {
			ref.restFrom = strings.Count(before, "/")
		} else if !strings.Contains(p.Pattern, "{"+name+"}") {
			return nil, fmt.Errorf("the route's path has no {%s}", name)
		}
	case Header:
		ref.name = http.CanonicalHeaderKey(name)
	case Body, Auth, Parts:
		return ref, p.bindFields(ref)
	}
	return ref, nil
}

func (p *Parser) bindFields(ref *Ref) error {
	path, err := rawjson.SplitPath(ref.text)
	if err != nil {
		return err
	}
	ref.fields = path[1:]
	if ref.Root != Parts {
		return nil
	}
	ref.Part, ref.fields = slices.Index(p.Parts, path[1]), path[2:]
	if ref.Part < 0 {
		return fmt.Errorf("the route has no part %q", path[1])
	}
	return nil
}

// Forwards records that a client's header is passed on, as a reference to it would.
func (p *Parser) Forwards(header string) {
	p.Refs = append(p.Refs, &Ref{Root: Header, text: "header." + header, name: http.CanonicalHeaderKey(header)})
}

// UsesHeader reports whether a header of the client's is referred to or passed on.
func (p *Parser) UsesHeader(name string) bool {
	return slices.ContainsFunc(p.Refs, func(r *Ref) bool { return r.Root == Header && r.name == name })
}

// Uses reports whether any reference looks under root.
func (p *Parser) Uses(root Root) bool {
	return slices.ContainsFunc(p.Refs, func(r *Ref) bool { return r.Root == root })
}
