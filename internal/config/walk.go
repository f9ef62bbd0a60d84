package config

import (
	"encoding"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/setting"
)

// walker goes through a document beside the type that it will be decoded into.
// It expands the environment, resolves paths, and finds every unknown key and
// misshapen value, where the decoder would stop at one and name a Go type.
type walker struct {
	folder   string
	lookup   func(string) (string, bool)
	problems []Problem
	expanded map[*yaml.Node]bool // an anchored node is reached once for each alias
	steps    int
}

// maxSteps stops aliases that multiply or that refer to themselves.
const maxSteps = 1 << 20

var (
	nodeType     = reflect.TypeFor[yaml.Node]()
	pathType     = reflect.TypeFor[setting.Path]()
	durationType = reflect.TypeFor[time.Duration]()
	textType     = reflect.TypeFor[encoding.TextUnmarshaler]()
	customType   = reflect.TypeFor[yaml.Unmarshaler]()
)

// isFreeForm reports whether t reads its own YAML.
func isFreeForm(t reflect.Type) bool {
	return t == nodeType || reflect.PointerTo(t).Implements(customType)
}

func isText(t reflect.Type) bool {
	return t.Kind() == reflect.String || reflect.PointerTo(t).Implements(textType)
}

func (w *walker) fail(n *yaml.Node, path []string, format string, args ...any) {
	w.problems = append(w.problems, Problem{Line: n.Line, Path: slices.Clone(path), Message: fmt.Sprintf(format, args...)})
}

func (w *walker) walk(n *yaml.Node, t reflect.Type, path []string) {
	const maxDepth = 200
	if w.steps++; w.steps > maxSteps || len(path) > maxDepth {
		if w.steps < math.MaxInt32 {
			w.fail(n, nil, "the file is too large or too deeply nested once its aliases are followed")
			w.steps = math.MaxInt32
		}
		return
	}
	n = followAlias(n)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case n.ShortTag() == "!!null":
	case isFreeForm(t):
		w.freeForm(n, path)
	case n.Kind == yaml.ScalarNode:
		w.scalar(n, t, path)
	case isText(t):
		w.misshapen(n, t, path)
	case n.Kind == yaml.SequenceNode && t.Kind() == reflect.Slice:
		for i, item := range n.Content {
			w.walk(item, t.Elem(), append(path, strconv.Itoa(i)))
		}
	case n.Kind == yaml.MappingNode && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		w.mapping(n, t, path)
	default:
		w.misshapen(n, t, path)
	}
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// freeForm only expands: the value's own type checks it.
func (w *walker) freeForm(n *yaml.Node, path []string) {
	if n.Kind == yaml.ScalarNode {
		w.expand(n, path)
	}
	for i, child := range n.Content {
		if n.Kind == yaml.SequenceNode {
			w.walk(child, nodeType, append(path, strconv.Itoa(i)))
		} else if i%2 == 1 {
			w.walk(child, nodeType, append(path, n.Content[i-1].Value))
		}
	}
}

func (w *walker) mapping(n *yaml.Node, t reflect.Type, path []string) {
	var fields map[string]reflect.Type
	if t.Kind() == reflect.Struct {
		fields = fieldsOf(t)
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		at := append(slices.Clip(path), key.Value)
		if line, twice := lines[key.Value]; twice {
			w.fail(key, at, "is already set on line %d", line)
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() == "!!merge" && followAlias(value).Kind == yaml.SequenceNode:
			w.walk(value, reflect.SliceOf(t), at)
		case key.ShortTag() == "!!merge":
			w.walk(value, t, at)
		case fields == nil:
			w.walk(value, t.Elem(), at)
		case fields[key.Value] != nil:
			w.walk(value, fields[key.Value], at)
		default:
			w.fail(key, at, "unknown key; this place takes %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
	}
}

// fieldsOf returns a struct's keys, with those of the structs inlined in it.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if options == "inline" {
			maps.Copy(fields, fieldsOf(field.Type))
		} else if name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	return fields
}

func (w *walker) scalar(n *yaml.Node, t reflect.Type, path []string) {
	fromEnvironment, ok := w.expand(n, path)
	if !ok {
		return
	}
	if text, ok := reflect.TypeAssert[encoding.TextUnmarshaler](reflect.New(t)); ok {
		if err := text.UnmarshalText([]byte(n.Value)); err != nil {
			w.fail(n, path, "%v", err)
		}
		n.Tag = "!!str"
		return
	}
	if t == pathType && n.Value != "" && !filepath.IsAbs(n.Value) {
		n.Value = filepath.Join(w.folder, n.Value)
	}
	if t.Kind() == reflect.String {
		n.Tag = "!!str"
		return
	}
	if fromEnvironment {
		n.Tag, n.Style = "", 0 // "${N}" has to be quoted inside braces, and is still a number
	}
	if t == durationType {
		n.Tag = "!!str" // a bare 5 is refused rather than read as nanoseconds
	}
	value := reflect.New(t)
	if n.Decode(value.Interface()) != nil || value.Elem().CanInt() && n.ShortTag() == "!!float" || n.ShortTag() == "!!null" {
		w.misshapen(n, t, path)
	}
}

func (w *walker) misshapen(n *yaml.Node, t reflect.Type, path []string) {
	hint := ""
	if n.Kind == yaml.MappingNode && n.Style == yaml.FlowStyle && len(n.Content) == 2 && n.Content[1].ShortTag() == "!!null" {
		hint = fmt.Sprintf(`; YAML reads {%s} as a map, so quote it: "{%[1]s}"`, n.Content[0].Value)
	}
	w.fail(n, path, "must be %s%s", describe(t), hint)
}

func describe(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t == durationType:
		return "a duration with its unit, such as 250ms or 5s"
	case isText(t):
		return "text"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case zero.CanInt() || zero.CanUint():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Slice:
		return "a list"
	default:
		return "a map of keys and values"
	}
}
