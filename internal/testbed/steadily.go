package testbed

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

// Attempt is one try at a drill whose verdict holds only if nothing stood still
// for long, as when a lease must not lapse. It is safe for concurrent use.
type Attempt struct {
	mu         sync.Mutex
	complaints []string
	longest    time.Duration
}

// Errorf fails the attempt.
func (a *Attempt) Errorf(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.complaints = append(a.complaints, fmt.Sprintf(format, args...))
}

// Waited notes how long another process took over something that is normally quick.
func (a *Attempt) Waited(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.longest = max(a.longest, d)
}

// Steadily runs drill, and runs it again if it failed while this process, or one
// that it waited for, stalled for longer than limit. The fourth failure stands.
func Steadily(t *testing.T, limit time.Duration, drill func(*testing.T, *Attempt)) {
	t.Helper()
	for left := 3; ; left-- {
		a := new(Attempt)
		t.Run("attempt", func(t *testing.T) {
			a.watchClock(t)
			drill(t, a)
		})
		if len(a.complaints) == 0 {
			return
		}
		verdict := fmt.Sprintf("%s\n(the longest stall was %v)", strings.Join(a.complaints, "\n"), a.longest)
		if a.longest <= limit || left == 0 {
			t.Error(verdict)
			return
		}
		t.Log("trying again after: " + verdict)
	}
}

func (a *Attempt) watchClock(t *testing.T) {
	ended := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		for over := false; !over; {
			began := time.Now()
			select {
			case <-ended:
				over = true
			case <-time.After(20 * time.Millisecond):
			}
			a.Waited(time.Since(began))
		}
	})
	t.Cleanup(func() { close(ended); watching.Wait() })
}
