// Package test holds the drills against the built binary, and the checks on the tree as a whole.
package test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

const module = "github.com/weirproject/weir/"

var services = []string{"links", "push", "gateway", "outbox"}

// place returns a package's layer, counted from the top, and its service if it has one.
func place(pkg string) (layer int, service string) {
	top, rest, _ := strings.Cut(pkg, "/")
	name, _, _ := strings.Cut(rest, "/")
	switch {
	case top == "guard":
		return 5, ""
	case top != "internal":
		return 0, ""
	case name == "app" || name == "console":
		return 1, ""
	case name == "config":
		return 2, ""
	case slices.Contains(services, name):
		return 3, name
	default:
		return 4, ""
	}
}

func TestImportsPointDownAndServicesStayApart(t *testing.T) {
	checked := 0
	for _, top := range []string{"cmd", "internal", "guard"} {
		err := filepath.WalkDir(filepath.Join(testbed.Root(), top), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			pkg, _ := filepath.Rel(testbed.Root(), filepath.Dir(path))
			layer, service := place(pkg)
			for _, spec := range file.Imports {
				imported, own := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
				if !own {
					continue
				}
				checked++
				if to, other := place(imported); to < layer || to == layer && other != service {
					t.Errorf("%s imports %s", path, imported)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if checked == 0 {
		t.Error("no import was found")
	}
}
