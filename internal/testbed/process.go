package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
)

// Process is a running program and its children. It holds no goroutine, so it
// does not show in leak checks.
type Process struct {
	PID int

	t       TB
	name    string
	logFile string

	mu     sync.Mutex
	ended  bool
	status syscall.WaitStatus
}

// Start runs cmd in a process group of its own, which is killed when the test
// ends. The end of its output is shown if the test fails.
func Start(t TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, name: filepath.Base(cmd.Path), logFile: filepath.Join(ScratchDir(t), "log")}
	log, err := os.Create(p.logFile)
	must(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	must(t, cmd.Start())
	p.PID = cmd.Process.Pid
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			const shown = 6000
			logs := p.Logs()
			t.Logf("output of %s (pid %d):\n%s", p.name, p.PID, logs[max(0, len(logs)-shown):])
		}
	})
	must(t, os.WriteFile(theReaper(t).groupFile(p.PID), nil, 0o600))
	return p
}

// Logs returns what the process has written to stdout and stderr.
func (p *Process) Logs() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return false
	}
	if pid, _ := syscall.Wait4(p.PID, &p.status, syscall.WNOHANG, nil); pid != p.PID {
		return true
	}
	p.ended = true
	_ = syscall.Kill(-p.PID, syscall.SIGKILL) // children that it left behind
	os.Remove(theReaper(p.t).groupFile(p.PID))
	return false
}

// Await waits until ready holds, and fails the test if the process exits first.
func (p *Process) Await(ready func() bool) {
	p.t.Helper()
	Eventually(p.t, p.name+" to be ready", func() bool {
		p.t.Helper()
		if !p.Running() {
			p.t.Fatalf("%s exited with code %d:\n%s", p.name, p.Wait(), p.Logs())
		}
		return ready()
	})
}

// Signal sends a signal to the process, if it is still running.
func (p *Process) Signal(signal syscall.Signal) {
	if p.Running() {
		_ = syscall.Kill(p.PID, signal) // it may have just exited
	}
}

// Wait waits for the exit and returns its code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, p.name+" to exit", func() bool { return !p.Running() })
	return p.status.ExitStatus()
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	p.t.Helper()
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

func runToEnd(t TB, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}
