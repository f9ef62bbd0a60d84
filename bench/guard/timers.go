package guard

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sharpenTimers wakes this process every 100 µs, until the file is closed. An
// idle Go process sleeps in whole milliseconds, which would add a twentieth to
// the model's service times and bunch its arrivals.
func sharpenTimers() (*os.File, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file, tick := os.NewFile(uintptr(fd), "timerfd"), unix.NsecToTimespec(int64(100*time.Microsecond))
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: tick, Value: tick}, nil); err != nil {
		_ = file.Close()
		return nil, err
	}
	go func() {
		for ticks := make([]byte, 8); err == nil; {
			_, err = file.Read(ticks)
		}
	}()
	return file, nil
}
