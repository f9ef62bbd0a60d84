package deploy_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	result := testbed.Run(t, cmd)
	if result.Code != 0 {
		t.Fatalf("%s: %+v", cmd, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// serves runs binary in an empty folder, and follows a link through it.
func serves(t *testing.T, binary string) {
	weir, folder := testbed.PrepareWeir(t, testbed.WeirOptions{Patient: true}), t.TempDir()
	server := exec.Command(binary, "serve", "--config", weir.ConfigFile)
	server.Dir = folder
	process := testbed.Start(t, server)
	process.Await(weir.Ready)
	short := run(t, folder, nil, binary, "links", "add", "http://"+weir.Admin+"/console/main.js")
	if page := get(t, strings.Fields(short)[0]); !strings.Contains(page, "Sign in") || process.Terminate() != 0 {
		t.Errorf("the link to the embedded console gave %.100q", page)
	}
}

func needFull(t *testing.T) {
	if !testbed.Full() {
		t.Skip("compiles Weir anew; set WEIR_FULL=1")
	}
}

func TestThePackageIsStaticAndServesOutsideTheCheckout(t *testing.T) {
	needFull(t)
	dpkg, out := testbed.Need(t, "dpkg-deb"), t.TempDir()
	run(t, testbed.Root(), []string{"OUT=" + out}, "deploy/release.sh", "1.2.3", "linux/"+runtime.GOARCH)
	run(t, out, nil, dpkg, "--extract", "weir_1.2.3_"+runtime.GOARCH+".deb", "root")
	for _, path := range []string{"lib/systemd/system/weir.service", "etc/weir/weir.yaml", "usr/share/bash-completion/completions/weir"} {
		if info, err := os.Stat(filepath.Join(out, "root", path)); err != nil || info.Size() == 0 {
			t.Errorf("the package lacks %s", path)
		}
	}
	binary := filepath.Join(out, "root/usr/bin/weir")
	file, err := elf.Open(binary)
	must(t, err)
	defer file.Close()
	if version := run(t, out, nil, binary, "version"); version != "weir 1.2.3" || file.Section(".interp") != nil {
		t.Errorf("%q; linked dynamically: %t", version, file.Section(".interp") != nil)
	}
	serves(t, binary)
}

func TestAnInstallFromAGitURLServesOnceTheCloneIsGone(t *testing.T) {
	needFull(t)
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, nil, testbed.Need(t, "git"), "clone", "--quiet", "file://"+testbed.Root(), ".")
	run(t, clone, []string{"GOBIN=" + bin}, "go", "install", "./cmd/weir")
	must(t, os.RemoveAll(clone))
	serves(t, filepath.Join(bin, "weir"))
}

func TestAnotherModuleImportsGuardWithNoThirdPartyPackage(t *testing.T) {
	t.Parallel()
	app, offline := t.TempDir(), []string{"GOPROXY=off", "GOWORK=off"}
	must(t, os.WriteFile(filepath.Join(app, "main.go"), []byte(`package main

import (
	"context"
	"fmt"

	_ "github.com/weirproject/weir/guard/drain"
	_ "github.com/weirproject/weir/guard/guardhttp"

	"github.com/weirproject/weir/guard"
)

func main() {
	g, _ := guard.New(guard.Config{})
	fmt.Println(guard.OutcomeOf(g.Do(context.Background(), func(context.Context) error { return nil })))
}
`), 0o600))
	run(t, app, offline, "go", "mod", "init", "example.com/app")
	run(t, app, offline, "go", "mod", "edit", "-require=github.com/weirproject/weir@v0.0.0", "-replace=github.com/weirproject/weir="+testbed.Root())
	if got := run(t, app, offline, "go", "run", "."); got != "ok" {
		t.Errorf("the program printed %q", got)
	}
	for module := range strings.FieldsSeq(run(t, app, offline, "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}")) {
		if module != "example.com/app" && module != "github.com/weirproject/weir" {
			t.Errorf("it compiles a package of %s", module)
		}
	}
}
