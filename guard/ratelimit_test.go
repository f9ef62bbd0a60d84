package guard_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/guard"
)

var twentyASecond = guard.Rate{Count: 20, Per: time.Second}

func newRateLimiter(t testing.TB, config guard.RateLimitConfig) *guard.RateLimiter {
	t.Helper()
	limiter, err := guard.NewRateLimiter(config)
	if err != nil {
		t.Fatal(err)
	}
	return limiter
}

func TestRatesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"20/s": "20/s", "20 / Sec": "20/s", "600/m": "600/min", "600/minute": "600/min", "9/h": "9/h", "5/10s": "5/10s", "1/day": "1/24h0m0s",
	} {
		var rate, again guard.Rate
		err := rate.UnmarshalText([]byte(text))
		if err != nil || rate.String() != want || again.UnmarshalText([]byte(want)) != nil || again != rate {
			t.Errorf("%q became %v, %v", text, rate, err)
		}
	}
	for _, text := range []string{"", "20", "20/", "/s", "0/s", "-1/s", "1.5/s", "20/0s", "20/-1s", "20/week", "1/s/s"} {
		if rate, err := guard.ParseRate(text); err == nil || !strings.Contains(err.Error(), "such as 20/s") {
			t.Errorf("%q became %v, %v", text, rate, err)
		}
	}
}

func TestEachKeyGetsItsBurstAndThenItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newRateLimiter(t, guard.RateLimitConfig{Rate: twentyASecond, Burst: 5})
		for range 5 {
			wantOutcome(t, limiter.Allow("ann"), guard.OK)
		}
		err := limiter.Allow("ann")
		wantOutcome(t, err, guard.RateLimited)
		wantOutcome(t, limiter.Allow("Ann"), guard.OK)
		if retryAfter(err) != 50*ms {
			t.Errorf("retry after %v", retryAfter(err))
		}
		var allowed atomic.Int64
		together(4, func(int) {
			for range 1000 {
				time.Sleep(10 * ms)
				if limiter.Allow("ann") == nil {
					allowed.Add(1)
				}
			}
		})
		if allowed.Load() != 200 || limiter.Stats().Refused != 3801 {
			t.Errorf("%d allowed in 10 s; %+v", allowed.Load(), limiter.Stats())
		}
	})
}

func TestAFloodOfKeysDoesNotFreeALimitedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newRateLimiter(t, guard.RateLimitConfig{Rate: twentyASecond, MaxKeys: 64})
		for limiter.Allow("greedy") == nil {
			continue
		}
		for i := range 100_000 {
			wantOutcome(t, limiter.Allow(strconv.Itoa(i)), guard.OK)
		}
		wantOutcome(t, limiter.Allow("greedy"), guard.RateLimited)
		if forgotten := limiter.Stats().Forgotten; forgotten != 100_001-64 {
			t.Errorf("%d forgotten", forgotten)
		}
	})
}

func TestAnObservingRateLimiterOnlyCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newRateLimiter(t, guard.RateLimitConfig{Rate: twentyASecond, ObserveOnly: true})
		for range 30 {
			wantOutcome(t, limiter.Allow("ann"), guard.OK)
		}
		if stats := limiter.Stats(); stats.Refused != 10 {
			t.Errorf("%+v", stats)
		}
	})
}

func FuzzARateReadsBackAsItIsWritten(f *testing.F) {
	for _, seed := range []string{"20/s", " 600 / MIN", "5/10s", "1/d", "0/s", "1/-1s", "9223372036854775807/1ns", "1/1.5µs"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rate, err := guard.ParseRate(text); err == nil {
			if again, err := guard.ParseRate(rate.String()); again != rate || rate.Interval() < 0 {
				t.Errorf("%v became %v, %v", rate, again, err)
			}
		}
	})
}
