package guard

import (
	"cmp"
	"context"
	"time"
)

// Origin says where a [Result] came from.
type Origin uint8

// The origins, from best to worst.
const (
	FromDependency Origin = iota
	FromStale
	FromDefault
)

// String returns "dependency", "stale" or "default".
func (o Origin) String() string {
	if o > FromDefault {
		return "unknown"
	}
	return [...]string{"dependency", "stale", "default"}[o]
}

// Unanswered reports whether the outcome means that no answer could be had,
// rather than that the answer is no, the request is wrong or the caller left.
// Only then may a fallback stand in.
func (o Outcome) Unanswered() bool {
	switch o {
	case Overloaded, RateLimited, BudgetExhausted, DependencyBusy, DependencyUnavailable,
		SwitchedOff, Timeout, ConnectFailed, DependencyFailed:
		return true
	}
	return false
}

// Fallback answers a read that the dependency left unanswered: with the key's
// last good value, or else a default. Every field is optional.
type Fallback[K comparable, V any] struct {
	// Stale keeps the last good values. The key must hold all that the value
	// depends on, the user included.
	Stale *Stale[K, V]
	// MaxAge is the oldest stale value to answer with. Default 5 minutes.
	MaxAge time.Duration
	// Default makes the answer of last resort.
	Default func(K) V
	// Switch, when off, goes to the fallback without calling.
	Switch *Switch
}

// Result is a value and where it came from.
type Result[V any] struct {
	Value V
	From  Origin
	Age   time.Duration // of a stale value
	Cause error         // why it did not come from the dependency
}

// Call is [Call] with the fallback behind it.
func (f *Fallback[K, V]) Call(ctx context.Context, g *Guard, key K, fn func(context.Context) (V, error)) (Result[V], error) {
	var value V
	var err error
	if f.Switch != nil {
		err = f.Switch.Check()
	}
	if err == nil {
		value, err = Call(ctx, g, fn)
	}
	return f.Resolve(key, value, err)
}

// Resolve applies the fallback to the result of a call made some other way,
// such as through an adapter. A good value is kept. A "no" deletes the stale
// one, which may be what the caller has just lost the right to see.
func (f *Fallback[K, V]) Resolve(key K, value V, err error) (Result[V], error) {
	if err == nil {
		if f.Stale != nil {
			f.Stale.Put(key, value)
		}
		return Result[V]{Value: value}, nil
	}
	if outcome := OutcomeOf(err); !outcome.Unanswered() {
		if f.Stale != nil && outcome != Canceled {
			f.Stale.Delete(key)
		}
		return Result[V]{}, err
	}
	if f.Stale != nil {
		if stale, age, ok := f.Stale.Get(key, cmp.Or(f.MaxAge, 5*time.Minute)); ok {
			return Result[V]{Value: stale, From: FromStale, Age: age, Cause: err}, nil
		}
	}
	if f.Default != nil {
		return Result[V]{Value: f.Default(key), From: FromDefault, Cause: err}, nil
	}
	return Result[V]{}, err
}
