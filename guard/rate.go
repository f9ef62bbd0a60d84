package guard

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Rate is a number of calls in a period, written as 20/s, 600/min or 5/10s.
type Rate struct {
	Count int
	Per   time.Duration
}

// ParseRate reads a rate. The period is s, m, h or d, one of their longer
// names, or a duration such as 10s.
func ParseRate(text string) (Rate, error) {
	countText, periodText, _ := strings.Cut(strings.ToLower(text), "/")
	count, countErr := strconv.Atoi(strings.TrimSpace(countText))
	per, periodErr := parsePeriod(strings.TrimSpace(periodText))
	if countErr != nil || periodErr != nil || count <= 0 || per <= 0 {
		return Rate{}, fmt.Errorf("%q is not a rate, such as 20/s, 600/min or 5/10s", text)
	}
	return Rate{Count: count, Per: per}, nil
}

func parsePeriod(text string) (time.Duration, error) {
	switch text {
	case "s", "sec", "second":
		return time.Second, nil
	case "m", "min", "minute":
		return time.Minute, nil
	case "h", "hr", "hour":
		return time.Hour, nil
	case "d", "day":
		return 24 * time.Hour, nil
	}
	return time.ParseDuration(text)
}

// String returns the rate as [ParseRate] reads it.
func (r Rate) String() string {
	period := r.Per.String()
	switch r.Per {
	case time.Second:
		period = "s"
	case time.Minute:
		period = "min"
	case time.Hour:
		period = "h"
	}
	return strconv.Itoa(r.Count) + "/" + period
}

// Interval returns the mean time between calls. Count must not be zero.
func (r Rate) Interval() time.Duration { return r.Per / time.Duration(r.Count) }

// IsZero reports whether no rate is set.
func (r Rate) IsZero() bool { return r == Rate{} }

// MarshalText writes the rate as [Rate.String] does.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads the rate as [ParseRate] does.
func (r *Rate) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRate(string(text))
	return err
}
