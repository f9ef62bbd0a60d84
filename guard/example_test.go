package guard_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weirproject/weir/guard"
)

func Example() {
	users, err := guard.New(guard.Config{Name: "users", MaxInFlight: 64, Timeout: 80 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()

	name, err := guard.Call(ctx, users, func(context.Context) (string, error) { return "Ada", nil })
	fmt.Println(name, err)

	err = users.Do(ctx, func(ctx context.Context) error {
		<-ctx.Done() // a dependency that never answers
		return ctx.Err()
	})
	fmt.Println(guard.OutcomeOf(err))
	// Output:
	// Ada <nil>
	// timeout
}

func ExampleDecline() {
	users, err := guard.New(guard.Config{Name: "users"})
	if err != nil {
		log.Fatal(err)
	}
	errNotFound := errors.New("no such user")
	err = users.Do(context.Background(), func(context.Context) error { return guard.Decline(errNotFound) })
	fmt.Println(err)
	fmt.Println(errors.Is(err, errNotFound))
	// Output:
	// users: declined: no such user
	// true
}

func ExampleIdempotent() {
	prices, err := guard.New(guard.Config{Name: "prices"})
	if err != nil {
		log.Fatal(err)
	}
	attempts := 0
	err = prices.Do(guard.Idempotent(context.Background()), func(context.Context) error {
		if attempts++; attempts == 1 {
			return errors.New("connection reset")
		}
		return nil
	})
	fmt.Println(attempts, err)
	// Output: 2 <nil>
}

func ExampleWithClass() {
	db, err := guard.New(guard.Config{Name: "db", MaxInFlight: 20, Classes: map[string]guard.Class{guard.Online: {Reserve: 8}}})
	if err != nil {
		log.Fatal(err)
	}
	ctx := guard.WithClass(context.Background(), guard.Batch)
	err = db.Do(ctx, func(context.Context) error {
		fmt.Println("batch may hold", db.ClassLimit(guard.Batch), "slots")
		return nil
	})
	fmt.Println(err)
	// Output:
	// batch may hold 18 slots
	// <nil>
}

func ExampleGuard_Hold() {
	files, err := guard.New(guard.Config{Name: "files"})
	if err != nil {
		log.Fatal(err)
	}
	permit, err := files.Hold(context.Background(), func(p *guard.Permit) error {
		return p.Context().Err() // open the download with this context
	})
	if err != nil {
		log.Fatal(err)
	}
	permit.Pause() // while our own client takes a piece of it
	permit.Resume()
	fmt.Println("in flight:", files.Stats().InFlight)
	err = permit.Release(nil)
	fmt.Println("in flight:", files.Stats().InFlight, err)
	// Output:
	// in flight: 1
	// in flight: 0 <nil>
}

func ExampleGate() {
	door, err := guard.NewGate(guard.GateConfig{MaxInFlight: 1})
	if err != nil {
		log.Fatal(err)
	}
	slot, err := door.Enter(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	defer slot.Release()
	_, err = door.Enter(context.Background())
	fmt.Println(guard.OutcomeOf(err))
	// Output: overloaded
}

func ExampleRateLimiter() {
	logins, err := guard.NewRateLimiter(guard.RateLimitConfig{Rate: guard.Rate{Count: 2, Per: time.Hour}})
	if err != nil {
		log.Fatal(err)
	}
	for _, user := range []string{"42", "42", "42", "43"} {
		fmt.Println(user, guard.OutcomeOf(logins.Allow(user)))
	}
	// Output:
	// 42 ok
	// 42 ok
	// 42 rate_limited
	// 43 ok
}

func ExampleFallback() {
	recs, err := guard.New(guard.Config{Name: "recs"})
	if err != nil {
		log.Fatal(err)
	}
	fallback := guard.Fallback[int, string]{
		Stale:   guard.NewStale[int, string](10_000, nil),
		Default: func(int) string { return "what is popular" },
	}
	show := func(user int) {
		result, err := fallback.Call(context.Background(), recs, user, func(context.Context) (string, error) {
			return fmt.Sprint("picks for ", user), nil
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s (%v, %v)\n", result.Value, result.From, guard.OutcomeOf(result.Cause))
	}
	show(42)
	recs.Switch().Set(false)
	show(42)
	show(43)
	// Output:
	// picks for 42 (dependency, ok)
	// picks for 42 (stale, switched_off)
	// what is popular (default, switched_off)
}

func ExampleGuard_Observe() {
	search, err := guard.New(guard.Config{Name: "search"})
	if err != nil {
		log.Fatal(err)
	}
	stop := search.Observe(guard.Observer{BreakerChanged: func(from, to guard.BreakerState) { fmt.Println(from, "to", to) }})
	defer stop()
	search.ForceBreaker(guard.ForcedOpen)
	fmt.Println(search.Do(context.Background(), func(context.Context) error { return nil }))
	// Output:
	// closed to open
	// search: dependency_unavailable: the breaker is open
}
