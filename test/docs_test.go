package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/config"
	"github.com/weirproject/weir/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pages returns the text of every Markdown file, by its path.
func pages(t *testing.T) map[string]string {
	found := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "examples/*/*.md"} {
		paths, err := filepath.Glob(filepath.Join(testbed.Root(), pattern))
		must(t, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			must(t, err)
			found[path] = string(text)
		}
	}
	return found
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	all := pages(t)
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for path, text := range all {
		for _, found := range link.FindAllStringSubmatch(code.ReplaceAllString(text, "code"), -1) {
			target, anchor := path, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(path), found[1])
			}
			anchors := map[string]bool{"": true}
			for _, title := range heading.FindAllStringSubmatch(all[target], -1) {
				anchors[strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")] = true
			}
			if _, err := os.Stat(target); err != nil || !anchors[anchor] {
				t.Errorf("%s links to %s#%s", path, found[1], anchor)
			}
		}
	}
}

func resolvedSchema(t *testing.T) *jsonschema.Resolved {
	text, err := config.Schema()
	must(t, err)
	var schema jsonschema.Schema
	must(t, json.Unmarshal(text, &schema))
	resolved, err := schema.Resolve(nil)
	must(t, err)
	return resolved
}

func validate(t *testing.T, schema *jsonschema.Resolved, text string) error {
	var document map[string]any
	must(t, yaml.Unmarshal([]byte(text), &document))
	return schema.Validate(document)
}

func TestTheSchemaRefusesWhatTheLoaderDoes(t *testing.T) {
	schema := resolvedSchema(t)
	for _, text := range []string{"links: {lisen: x}", "shutdown: {grace: 10}", "admin: {max_connections: many}", "trusted_proxies: 10.0.0.1"} {
		if validate(t, schema, text) == nil {
			t.Errorf("the schema takes %q", text)
		}
	}
}

func TestEveryConfigInTheDocsLoads(t *testing.T) {
	schema, examples := resolvedSchema(t), 0
	for path, text := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			examples++
			if err := validate(t, schema, block[1]); err != nil {
				t.Errorf("%s: the schema refuses\n%s%v", path, block[1], err)
			}
			_, problems := config.Load(config.Source{File: furnish(t, block[1]), Text: []byte(block[1])}, "")
			if err := problems.Err(); err != nil {
				t.Errorf("%s: Weir refuses\n%s%v", path, block[1], err)
			}
		}
	}
	if examples == 0 {
		t.Error("no example was found")
	}
}

// furnish sets the variables and makes the JSON files that an example names,
// and returns a place for it beside them.
func furnish(t *testing.T, example string) string {
	urls := map[string]string{"DB_URL": "postgres://app@db/app", "REDIS_URL": "redis://cache:6379"}
	for _, name := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(example, -1) {
		t.Setenv(name[1], strings.Repeat("s", 32))
		if url, ok := urls[name[1]]; ok {
			t.Setenv(name[1], url)
		}
	}
	folder := t.TempDir()
	for _, name := range regexp.MustCompile(`[\w-]+\.json\b`).FindAllString(example, -1) {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte("[]"), 0o600))
	}
	return filepath.Join(folder, "weir.yaml")
}
