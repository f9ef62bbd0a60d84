// Package guard makes a call to a dependency safe, and keeps a service useful
// when its traffic does not fit. It uses only the standard library.
//
// A [Guard] stands in front of one dependency. Every call goes through the
// same steps in the same order: budget, breaker, gate, budget again, the call.
// A retry goes round from the top.
//
//	users, err := guard.New(guard.Config{Name: "users", MaxInFlight: 64, Timeout: 80 * time.Millisecond})
//	user, err := guard.Call(ctx, users, fetchUser)
//
// Every error carries an [Outcome]. [Guard.Acquire] serves work that outlives
// a function call, such as a response body. A [Gate] and a [RateLimiter] stand
// at a server's own door, and a [Fallback] answers when a dependency cannot.
//
// The package starts no goroutine, and nothing in it needs closing.
package guard
