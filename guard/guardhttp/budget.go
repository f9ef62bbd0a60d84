package guardhttp

import (
	"net/http"
	"strconv"
	"time"
)

// BudgetHeader carries the time that the caller will wait for an answer, in
// whole milliseconds. It is relative, so clocks need not agree.
const BudgetHeader = "Weir-Budget-Ms"

// IncomingBudget returns the budget that a request's header names, if it is a
// whole number of milliseconds. Honour it from trusted callers only, and only
// to shorten a budget of your own.
func IncomingBudget(header http.Header) (budget time.Duration, ok bool) {
	values := header[BudgetHeader]
	if len(values) == 0 {
		return 0, false
	}
	milliseconds, err := strconv.ParseUint(values[0], 10, 40) // 34 years, well inside a Duration
	if err != nil {
		return 0, false
	}
	return time.Duration(milliseconds) * time.Millisecond, true
}

// formatBudget rounds up: a dependency that gives up before its caller does
// turns a fair chance into a failure.
func formatBudget(budget time.Duration) string {
	return strconv.FormatInt(int64((max(budget, 0)+time.Millisecond-1)/time.Millisecond), 10)
}

// retryAfter reads a Retry-After header, in seconds or as a date.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
