package testbed

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// A test that times out or is killed runs no clean-up. So a shell waits for
// this process's end of a pipe to close, then kills every process group that
// is still registered and removes the scratch folder.
const reaperScript = `read _
cd "$0" || exit
for f in *.group; do kill -9 "-${f%.group}"; done
cd / && rm -rf "$0"`

type reaper struct {
	dir      string
	lifeline io.Closer // kept so that the collector does not close it
}

var startReaper = sync.OnceValues(func() (reaper, error) {
	dir, err := os.MkdirTemp("", "weir-testbed-")
	if err != nil {
		return reaper{}, err
	}
	// Servers that give up root must be able to reach their folders.
	if err := os.Chmod(dir, 0o755); err != nil {
		return reaper{}, err
	}
	cmd := exec.Command("sh", "-c", reaperScript, dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return reaper{}, err
	}
	return reaper{dir, lifeline}, cmd.Start()
})

func theReaper(t TB) reaper {
	t.Helper()
	r, err := startReaper()
	must(t, err)
	return r
}

func (r reaper) groupFile(pid int) string { return filepath.Join(r.dir, strconv.Itoa(pid)+".group") }

// ScratchDir is like t.TempDir, but has a short path, is open to servers that
// run as another user, and is removed even if the test is killed.
func ScratchDir(t TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(theReaper(t).dir, "")
	must(t, err)
	must(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// processLong leaves what is started with it to the reaper.
type processLong struct {
	TB
	kept []func() // never run; they keep ports claimed
}

func (p *processLong) Cleanup(cleanup func()) { p.kept = append(p.kept, cleanup) }
