package guardhttp

import (
	"net/http"
	"strings"
	"testing"
)

func FuzzTimesInHeaders(f *testing.F) {
	for _, seed := range []string{"80", "0", "007", "-1", "+1", "1e3", "1099511627775", "9223372036854775807", "Sat, 02 Jan 9999 00:00:00 GMT"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		header := http.Header{BudgetHeader: {value}, "Retry-After": {value}}
		if budget, ok := IncomingBudget(header); budget < 0 || ok && strings.TrimLeft(formatBudget(budget), "0") != strings.TrimLeft(value, "0") {
			t.Errorf("the budget is %v", budget)
		}
		if after := retryAfter(header); after < 0 {
			t.Errorf("Retry-After is %v", after)
		}
	})
}
