package guard

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Observer is told what a guard or gate does. Its functions run on a caller's
// goroutine with no lock held, so they may call the guard, and should be
// quick. Either may be nil.
type Observer struct {
	Attempt        func(Attempt)
	BreakerChanged func(from, to BreakerState)
}

// Attempt describes an attempt that has ended or was refused.
type Attempt struct {
	Class   string // always one of the gate's, so it is safe as a label
	Number  int    // 1, then 2 for the first retry
	Outcome Outcome
	Started bool          // false if it was refused
	Wait    time.Duration // for a slot
	Run     time.Duration // for which the slot was held
	Budget  time.Duration // the time it was given; zero if refused, and at a [Gate]
}

// observers is copied on each change, so that calls read it without a lock.
type observers struct {
	mu   sync.Mutex
	list atomic.Pointer[[]*Observer]
}

func (o *observers) load() []*Observer {
	if list := o.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (o *observers) add(observer Observer) (stop func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.list.Store(new(append(slices.Clone(o.load()), &observer)))
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.list.Store(new(slices.DeleteFunc(slices.Clone(o.load()), func(other *Observer) bool { return other == &observer })))
	}
}

func (o *observers) attempt(a *Attempt) {
	for _, observer := range o.load() {
		if observer.Attempt != nil {
			observer.Attempt(*a)
		}
	}
}

func (o *observers) breakerChanged(from, to BreakerState) {
	for _, observer := range o.load() {
		if observer.BreakerChanged != nil {
			observer.BreakerChanged(from, to)
		}
	}
}
