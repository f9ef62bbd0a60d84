package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the user and kernel time that the processes and their living
// children have used.
func (b *B) CPUTime(pids ...int) time.Duration {
	var total time.Duration
	for _, root := range pids {
		for _, pid := range processTree(root) {
			// The clock that clock_getcpuclockid(3) names: /proc counts in 10 ms ticks.
			var used unix.Timespec
			if err := unix.ClockGettime(int32(^pid<<3|2), &used); err != nil && pid == root {
				b.Fatalf("CPU time of process %d: %v", pid, err)
			}
			total += time.Duration(used.Nano())
		}
	}
	return total
}

// CPUDuring returns the CPU time that the processes use while f runs.
func (b *B) CPUDuring(f func(), pids ...int) time.Duration {
	before := b.CPUTime(pids...)
	f()
	return b.CPUTime(pids...) - before
}

// RSS returns the resident bytes of the processes and their children.
func (b *B) RSS(pids ...int) int64 { return b.memory("VmRSS:", pids) }

// PeakRSS is RSS with each process at its highest so far.
func (b *B) PeakRSS(pids ...int) int64 { return b.memory("VmHWM:", pids) }

func (b *B) memory(field string, pids []int) int64 {
	var total int64
	for _, root := range pids {
		for _, pid := range processTree(root) {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			_, rest, _ := strings.Cut(string(status), field)
			var kib int64
			if _, err := fmt.Sscan(rest, &kib); err != nil && pid == root {
				b.Fatalf("memory of process %d: %v", pid, err)
			}
			total += kib << 10
		}
	}
	return total
}

// processTree returns root, then its descendants.
func processTree(root int) []int {
	children := map[int][]int{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue
		}
		// "pid (name) state parent …", where the name may hold anything.
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 1 {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], pid)
		}
	}
	tree := []int{root}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
	}
	return tree
}
