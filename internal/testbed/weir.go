package testbed

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// WeirOptions says how to run `weir serve`. The zero value serves everything
// from an empty data folder.
type WeirOptions struct {
	Config   string            // YAML; listeners default to free ports and shutdown.delay to 0s
	Database string            // the config's `database` unless empty, as EachStore passes it
	Services []string          // all of them when empty
	Files    map[string]string // written beside weir.yaml
	DataDir  string            // a new folder when empty
	Env      []string          // NAME=value
	Launcher []string          // a command that execs the server, such as taskset -c 0
	// Patient raises the timeouts of the store and the listeners to Patience,
	// where Config sets none. It is for drills that are not about them.
	Patient bool
}

// Weir is the built binary, serving.
type Weir struct {
	*Process

	// Each listener's host and port.
	Admin, Diagnostics, Links, Push, Gateway string

	AdminKey   string
	ConfigFile string
	DataDir    string

	t       TB
	options WeirOptions
	client  *http.Client
}

// StartWeir runs `weir serve` and returns once /readyz answers 200.
func StartWeir(t TB, options WeirOptions) *Weir {
	t.Helper()
	w := PrepareWeir(t, options)
	w.Restart()
	return w
}

// PrepareWeir writes the config and picks the ports, but starts nothing.
func PrepareWeir(t TB, options WeirOptions) *Weir {
	t.Helper()
	dir := ScratchDir(t)
	w := &Weir{
		ConfigFile: filepath.Join(dir, "weir.yaml"),
		DataDir:    cmp.Or(options.DataDir, filepath.Join(dir, "data")),
		t:          t,
		options:    options,
		client:     &http.Client{Timeout: Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 256}},
	}
	t.Cleanup(w.client.CloseIdleConnections)
	for name, content := range options.Files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	w.WriteConfig(options.Config)
	return w
}

// Restart kills the server if it runs, starts it on the same ports and data,
// and waits until it is ready.
func (w *Weir) Restart() {
	w.t.Helper()
	w.Launch()
	w.AwaitReady()
}

// Launch is Restart without the wait, for nodes that start together or should
// fail to start.
func (w *Weir) Launch() {
	w.t.Helper()
	if w.Process != nil {
		w.Kill()
	}
	w.client.CloseIdleConnections()
	cmd := w.Command(append([]string{"serve"}, w.options.Services...)...)
	if launcher := w.options.Launcher; len(launcher) > 0 {
		cmd.Path, cmd.Args = Need(w.t, launcher[0]), slices.Concat(launcher, cmd.Args)
	}
	process := Start(w.t, cmd)
	w.t.Cleanup(func() { failOnRace(w.t, process.Logs()) })
	w.Process = process
}

// AwaitReady waits for /readyz, then reads the admin key if it was generated.
func (w *Weir) AwaitReady() {
	w.t.Helper()
	w.Await(w.Ready)
	if w.AdminKey == "" {
		key, err := os.ReadFile(filepath.Join(w.DataDir, "admin.key"))
		must(w.t, err)
		w.AdminKey = strings.TrimSpace(string(key))
	}
}

// Ready reports whether /readyz answers 200.
func (w *Weir) Ready() bool {
	answer, err := w.send(http.MethodGet, "http://"+w.Diagnostics+"/readyz", "", nil)
	return err == nil && answer.Status == http.StatusOK
}

// Command returns a weir command with this server's config, data folder and
// environment.
func (w *Weir) Command(args ...string) *exec.Cmd {
	w.t.Helper()
	cmd := Command(w.t, append([]string{"--config", w.ConfigFile, "--data", w.DataDir}, args...)...)
	cmd.Env = append(cmd.Env, w.options.Env...)
	return cmd
}

// Run runs a weir command against this server, whatever its exit code.
func (w *Weir) Run(args ...string) Result {
	w.t.Helper()
	return Run(w.t, w.Command(args...))
}

// CLI runs a weir command that must succeed, and returns its trimmed stdout.
func (w *Weir) CLI(args ...string) string {
	w.t.Helper()
	result := w.Run(args...)
	if result.Code != 0 {
		w.t.Fatalf("weir %s: exit code %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}
