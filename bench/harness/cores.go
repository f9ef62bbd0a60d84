package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"github.com/weirproject/weir/internal/testbed"
	"golang.org/x/sys/unix"
)

// Cores is a set of CPUs.
type Cores []int

// The server under test gets one core. This process, and whatever it starts
// without saying otherwise, gets the rest.
var (
	AllCores   = allowedCores()
	ServerCore = AllCores[:1]
	LoadCores  = AllCores[min(1, len(AllCores)-1):]
)

func allowedCores() Cores {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		panic(err)
	}
	var cores Cores
	for core := 0; len(cores) < set.Count(); core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}

// Launcher returns the words that run a command on these cores.
func (c Cores) Launcher() []string {
	list := make([]string, len(c))
	for i, core := range c {
		list[i] = strconv.Itoa(core)
	}
	return []string{"taskset", "-c", strings.Join(list, ",")}
}

// Command is exec.Command on the given cores.
func (b *B) Command(cores Cores, program string, args ...string) *exec.Cmd {
	launcher := cores.Launcher()
	return exec.Command(testbed.Need(b, launcher[0]), append(append(launcher[1:], program), args...)...)
}

// Pin moves a running process and its children, such as a database, to cores.
func (b *B) Pin(pid int, cores Cores) {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	for _, process := range processTree(pid) {
		// The second pass catches threads that began during the first.
		for range 2 {
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", process))
			for _, thread := range threads {
				id, _ := strconv.Atoi(thread.Name())
				if err := unix.SchedSetaffinity(id, &set); err != nil && !errors.Is(err, unix.ESRCH) {
					b.Fatalf("pinning process %d: %v", process, err)
				}
			}
		}
		if pid == os.Getpid() {
			runtime.GOMAXPROCS(len(cores))
			return // the servers that we started stay where they are
		}
	}
}

// On runs f with this process on other cores than LoadCores: AllCores for
// set-up or an in-process benchmark, say.
func (b *B) On(cores Cores, f func()) {
	b.Pin(os.Getpid(), cores)
	defer b.Pin(os.Getpid(), LoadCores)
	f()
}
