package conformance_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestLightAdaptersImportOnlyTheStandardLibrary(t *testing.T) {
	const guard = "github.com/weirproject/weir/guard"
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}",
		guard+"/guardhttp", guard+"/guardsql", guard+"/drain")
	out, err := list.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %q, %v", out, err)
	}
	for path := range strings.FieldsSeq(string(out)) {
		if !strings.HasPrefix(path, guard) {
			t.Errorf("they import %s", path)
		}
	}
}
