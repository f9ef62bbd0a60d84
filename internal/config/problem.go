package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Problem is something wrong with a config, and where it is.
type Problem struct {
	File    string
	Line    int // zero where the file says nothing on the matter
	Path    []string
	Message string
	Warning bool
}

func (p Problem) String() string {
	var parts []string
	if p.Line > 0 {
		parts = append(parts, p.File+":"+strconv.Itoa(p.Line))
	} else if p.File != "" {
		parts = append(parts, p.File)
	}
	if len(p.Path) > 0 {
		parts = append(parts, strings.Join(p.Path, "."))
	}
	return strings.Join(append(parts, p.Message), ": ")
}

// Problems is everything wrong with a config, in the order of the file.
type Problems []Problem

// Err returns the first error on one line, or nil if there are only warnings.
func (p Problems) Err() error {
	errs := slices.DeleteFunc(slices.Clone(p), func(p Problem) bool { return p.Warning })
	switch len(errs) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("%s", errs[0])
	default:
		return fmt.Errorf("%s (and %d more: run `weir check`)", errs[0], len(errs)-1)
	}
}

// lineOf follows path as far as the document has it.
func lineOf(n *yaml.Node, path []string) (line int) {
	for _, key := range path {
		var next *yaml.Node
		n = followAlias(n)
		for i, child := range n.Content {
			if n.Kind == yaml.SequenceNode && strconv.Itoa(i) == key {
				next, line = child, child.Line
			} else if n.Kind == yaml.MappingNode && i%2 == 0 && child.Value == key {
				next, line = n.Content[i+1], child.Line
			}
		}
		if n = next; n == nil {
			break
		}
	}
	return line
}
