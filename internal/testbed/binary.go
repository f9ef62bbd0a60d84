package testbed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// Root returns the top folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Binary builds cmd/weir, once per process, and returns its path.
func Binary(t TB) string {
	t.Helper()
	path, err := buildWeir()
	must(t, err)
	return path
}

var buildWeir = sync.OnceValues(func() (string, error) {
	// go test reuses a result until a folder that the test has read changes.
	for _, sources := range []string{"cmd", "internal", "guard", "go.mod"} {
		err := filepath.WalkDir(filepath.Join(Root(), sources), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return "", err
		}
	}
	// At a fixed path, go build skips the link when nothing has changed.
	path := filepath.Join(Root(), "dist", "testbed", "weir")
	if Race {
		path = filepath.Join(Root(), "dist", "testbed", "race", "weir")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	// go build judges a binary by its first bytes, so it would keep one whose build was killed.
	if exec.Command(path, "version").Run() != nil {
		os.Remove(path)
	}
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", Race), "-o", path, "./cmd/weir")
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", build, err, output)
	}
	return path, nil
})

// Command returns a weir command to run in an empty folder.
func Command(t TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Dir = ScratchDir(t)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs cmd to its end. A race report fails the test; an exit code does not.
func Run(t TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if exit := new(exec.ExitError); !errors.As(err, &exit) {
		must(t, err)
	}
	failOnRace(t, stderr.String())
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func failOnRace(t TB, logs string) {
	t.Helper()
	if start := strings.Index(logs, "WARNING: DATA RACE"); start >= 0 {
		report, _, _ := strings.Cut(logs[start:], "==================")
		t.Errorf("in weir: %s", report)
	}
}
