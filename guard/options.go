package guard

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// ErrInTransaction is the cause when a call is refused by [InTransaction].
var ErrInTransaction = errors.New("a remote call inside a SQL transaction would hold its locks; make it before or after")

// Options are what a context says about the calls made with it.
//
// The context that a guard hands to a call keeps only Class and the mark of
// [InTransaction]. The rest spoke of that call, not of others made inside it.
type Options struct {
	Class         string        // see [WithClass]
	Idempotent    bool          // see [Idempotent]
	Timeout       time.Duration // see [WithTimeout]
	Streaming     bool          // see [Streaming]
	AnswerReserve time.Duration // if not zero, replaces [Config.AnswerReserve]
	Timing        *Timing       // see [WithTiming]

	inTransaction bool
	database      *Guard
}

type optionsKey struct{}

type optionsContext struct {
	context.Context
	options Options
}

func (c *optionsContext) Value(key any) any {
	if _, ok := key.(optionsKey); ok {
		return &c.options
	}
	return c.Context.Value(key)
}

// OptionsOf returns the options that ctx carries.
func OptionsOf(ctx context.Context) Options {
	switch found := ctx.Value(optionsKey{}).(type) {
	case *Options:
		return *found
	case *callContext:
		outer := OptionsOf(found.parent)
		return Options{Class: outer.Class, inTransaction: outer.inTransaction, database: outer.database}
	}
	return Options{}
}

// WithOptions sets several options for the price of one. To keep those that
// ctx already has, start from [OptionsOf].
func WithOptions(ctx context.Context, options Options) context.Context {
	return &optionsContext{ctx, options}
}

// WithClass puts calls in a traffic class. A gate treats a class that it does
// not know as [Batch].
func WithClass(ctx context.Context, class string) context.Context {
	options := OptionsOf(ctx)
	options.Class = class
	return WithOptions(ctx, options)
}

// Idempotent marks calls as safe to make twice, so that they may be retried.
func Idempotent(ctx context.Context) context.Context {
	options := OptionsOf(ctx)
	options.Idempotent = true
	return WithOptions(ctx, options)
}

// WithTimeout replaces [Config.Timeout] for calls of another kind than usual,
// such as a long job or a stream. The caller's deadline still holds. Their
// latency is not taken for the dependency's usual one.
func WithTimeout(ctx context.Context, timeout time.Duration) context.Context {
	options := OptionsOf(ctx)
	options.Timeout = timeout
	return WithOptions(ctx, options)
}

// Streaming bounds calls by their progress. The timeout then applies to each
// stretch of waiting for the dependency: [Permit.Pause] stops its clock, and
// [Permit.Resume] starts it afresh. The caller's deadline still holds.
func Streaming(ctx context.Context) context.Context {
	options := OptionsOf(ctx)
	options.Streaming = true
	return WithOptions(ctx, options)
}

// WithTiming has calls add their queue wait and run time to timing.
func WithTiming(ctx context.Context, timing *Timing) context.Context {
	options := OptionsOf(ctx)
	options.Timing = timing
	return WithOptions(ctx, options)
}

// InTransaction marks ctx as inside a SQL transaction. Every guard but
// database, which may be nil, then refuses calls as Invalid, with the cause
// [ErrInTransaction].
func InTransaction(ctx context.Context, database *Guard) context.Context {
	options := OptionsOf(ctx)
	options.inTransaction, options.database = true, database
	return WithOptions(ctx, options)
}

// Timing sums the attempts made with one context. Its zero value is ready, and
// it is safe for concurrent use.
type Timing struct {
	wait, run, attempts atomic.Int64
}

// Wait returns the time spent queueing for slots.
func (t *Timing) Wait() time.Duration { return time.Duration(t.wait.Load()) }

// Run returns the time for which slots were held.
func (t *Timing) Run() time.Duration { return time.Duration(t.run.Load()) }

// Attempts returns the number of attempts that ran and have ended.
func (t *Timing) Attempts() int { return int(t.attempts.Load()) }

func (t *Timing) add(a *Attempt) {
	t.wait.Add(int64(a.Wait))
	if a.Started {
		t.run.Add(int64(a.Run))
		t.attempts.Add(1)
	}
}
