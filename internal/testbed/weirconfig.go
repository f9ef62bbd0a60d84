package testbed

import (
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// WriteConfig replaces weir.yaml in one step, keeping this server's ports. To
// write a malformed file, write to ConfigFile.
func (w *Weir) WriteConfig(config string) {
	w.t.Helper()
	var document yaml.Node
	must(w.t, yaml.Unmarshal([]byte(config), &document))
	top := &yaml.Node{Kind: yaml.MappingNode}
	if len(document.Content) > 0 {
		top = document.Content[0]
	}
	for _, listener := range []struct {
		section string
		addr    *string
	}{{"admin", &w.Admin}, {"diagnostics", &w.Diagnostics}, {"links", &w.Links}, {"push", &w.Push}, {"gateway", &w.Gateway}} {
		if *listener.addr == "" {
			*listener.addr = FreeAddr(w.t)
		}
		change(listener.addr, w.expand(setDefault(section(top, listener.section), "listen", *listener.addr)))
		if w.options.Patient {
			for _, timeout := range []string{"header", "read", "write"} {
				setDefault(section(section(top, listener.section), "timeouts"), timeout, Patience.String())
			}
		}
	}
	if w.options.Patient {
		setDefault(section(top, "store"), "timeout", Patience.String())
	}
	setDefault(section(top, "shutdown"), "delay", "0s")
	if w.options.Database != "" {
		setDefault(top, "database", w.options.Database)
	}
	if key := member(section(top, "admin"), "key"); key != nil {
		change(&w.AdminKey, w.expand(key.Value))
	}
	text, err := yaml.Marshal(top)
	must(w.t, err)
	must(w.t, os.WriteFile(w.ConfigFile+".new", text, 0o600))
	must(w.t, os.Rename(w.ConfigFile+".new", w.ConfigFile))
}

// change leaves a field alone that has the value already, since a drill's
// clients read it while the config is rewritten.
func change(field *string, value string) {
	if *field != value {
		*field = value
	}
}

// expand resolves ${NAME} as the server will.
func (w *Weir) expand(value string) string {
	return os.Expand(value, func(name string) string {
		for _, entry := range slices.Backward(w.options.Env) {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return value
			}
		}
		return os.Getenv(name)
	})
}

func member(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

func section(mapping *yaml.Node, key string) *yaml.Node {
	if member(mapping, key) == nil {
		mapping.Content = append(mapping.Content, scalar(key), &yaml.Node{})
	}
	node := member(mapping, key)
	if node.Kind != yaml.MappingNode {
		*node = yaml.Node{Kind: yaml.MappingNode}
	}
	return node
}

// setDefault returns the value under key, after setting it if there was none.
func setDefault(mapping *yaml.Node, key, value string) string {
	if member(mapping, key) == nil {
		mapping.Content = append(mapping.Content, scalar(key), scalar(value))
	}
	return member(mapping, key).Value
}

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}
