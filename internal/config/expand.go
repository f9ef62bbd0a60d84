package config

import (
	"net/url"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

var (
	// reference matches ${NAME}, and $${NAME}, which stands for those very characters.
	reference = regexp.MustCompile(`\$?\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)
	// These match the text on both sides of a URL's password.
	beforePassword = regexp.MustCompile(`^([a-z][a-z0-9+.-]*|\$\{\w+\})://[^/@:]*:[^/@]*$`)
	afterPassword  = regexp.MustCompile(`^[^/@]*@`)
)

// expand replaces the references in a scalar. It runs after parsing, so that
// no value from the environment can change the document's structure.
func (w *walker) expand(n *yaml.Node, path []string) (changed, ok bool) {
	matches := reference.FindAllStringSubmatchIndex(n.Value, -1)
	if w.expanded[n] || matches == nil {
		return false, true
	}
	w.expanded[n] = true
	var out strings.Builder
	text, done := n.Value, 0
	ok = true
	for _, m := range matches {
		start, end, name := m[0], m[1], text[m[2]:m[3]]
		value, set := w.lookup(name)
		switch {
		case text[start+1] == '$':
			value = text[start+1 : end]
		case !set:
			w.fail(n, path, "the environment variable %s is not set", name)
			ok = false
		case beforePassword.MatchString(text[:start]) && afterPassword.MatchString(text[end:]):
			value = url.UserPassword("", value).String()[len(":"):]
		}
		out.WriteString(text[done:start] + value)
		done = end
	}
	n.Value = out.String() + text[done:]
	return true, ok
}
