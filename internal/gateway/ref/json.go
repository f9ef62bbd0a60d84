package ref

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/gateway/rawjson"
)

// maxDepth ends a YAML alias that contains itself.
const maxDepth = 64

// JSON is a template for a JSON value. A string that is one reference takes
// that value's type; a member whose optional reference is missing is left out.
type JSON struct {
	literal  []byte
	text     Text
	open     byte     // '{' or '[' for a container
	names    [][]byte // quoted, with the colon; nil in an array
	children []*JSON
}

// JSON reads a template written as YAML.
func (p *Parser) JSON(node *yaml.Node) (*JSON, error) { return readJSON(node, p.Text, 0) }

// Static returns YAML as JSON, with braces in its strings left alone.
func Static(node *yaml.Node) ([]byte, error) {
	template, err := readJSON(node, func(text string) (Text, error) { return Text{{literal: text}}, nil }, 0)
	if err != nil {
		return nil, err
	}
	return template.Append(nil, nil)
}

func dealias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// checkQuoted catches a bare {auth.sub}, which YAML reads as a map with one key.
func checkQuoted(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode || len(node.Content) != 2 || node.Content[1].Value != "" {
		return nil
	}
	if written := "{" + node.Content[0].Value + "}"; Mentions(written) || written == "{body}" {
		return fmt.Errorf("YAML reads a bare %s as a map: quote it, as in %q", written, written)
	}
	return nil
}

func readJSON(node *yaml.Node, readText func(string) (Text, error), depth int) (*JSON, error) {
	node = dealias(node)
	if depth > maxDepth {
		return nil, fmt.Errorf("is nested more than %d deep", maxDepth)
	}
	if node.Kind == yaml.ScalarNode {
		return readScalar(node, readText)
	}
	if err := checkQuoted(node); err != nil {
		return nil, err
	}
	template := &JSON{open: '['}
	if node.Kind == yaml.MappingNode {
		template.open = '{'
	}
	for i, child := range node.Content {
		if template.open == '{' && i%2 == 0 {
			if child.Kind != yaml.ScalarNode || child.ShortTag() == "!!merge" || Mentions(child.Value) {
				return nil, errors.New("a member's name must be plain text")
			}
			template.names = append(template.names, append(rawjson.AppendString(nil, child.Value), ':'))
			continue
		}
		value, err := readJSON(child, readText, depth+1)
		if err != nil {
			return nil, err
		}
		template.children = append(template.children, value)
	}
	return template, nil
}

func readScalar(node *yaml.Node, readText func(string) (Text, error)) (*JSON, error) {
	switch node.ShortTag() {
	case "!!null":
		return &JSON{literal: rawjson.Null}, nil
	case "!!int", "!!float", "!!bool":
		if rawjson.Valid([]byte(node.Value)) {
			return &JSON{literal: []byte(node.Value)}, nil // keeps every digit
		}
		var value any // a spelling of YAML's own, such as 0x1f or True
		if err := node.Decode(&value); err != nil {
			return nil, err
		}
		literal, err := json.Marshal(value)
		return &JSON{literal: literal}, err
	}
	text, err := readText(node.Value)
	if literal, ok := text.Literal(); ok {
		return &JSON{literal: rawjson.AppendString(nil, literal)}, err
	}
	return &JSON{text: text}, err
}

// Append appends the value with its references filled in.
func (j *JSON) Append(dst []byte, s *Scope) ([]byte, error) {
	switch {
	case j.literal != nil:
		return append(dst, j.literal...), nil
	case j.open != 0:
		return j.appendContainer(dst, s)
	case j.text.only() == nil:
		text, err := j.text.Fill(s)
		return rawjson.AppendString(dst, text), err
	}
	value, err := j.text.only().one(s)
	switch {
	case value.Texts != nil:
		return rawjson.AppendString(dst, value.Texts[0]), err
	case value.Absent():
		return append(dst, rawjson.Null...), err
	}
	return append(dst, value.JSON...), err
}

func (j *JSON) appendContainer(dst []byte, s *Scope) ([]byte, error) {
	dst = append(dst, j.open)
	for i, child := range j.children {
		if ref := child.text.only(); ref != nil && ref.optional && j.open == '{' && ref.Find(s).Absent() {
			continue
		}
		if dst = rawjson.AppendComma(dst); j.open == '{' {
			dst = append(dst, j.names[i]...)
		}
		var err error
		if dst, err = child.Append(dst, s); err != nil {
			return nil, err
		}
	}
	if j.open == '{' {
		return append(dst, '}'), nil
	}
	return append(dst, ']'), nil
}
