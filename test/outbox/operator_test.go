package outbox_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weirproject/weir/internal/testbed"
)

// listParked follows the pages to their end.
func listParked(weir *testbed.Weir) (listed []string) {
	for cursor, more := "", true; more; more = cursor != "" {
		var page struct {
			Deliveries []delivery
			Next       string
		}
		weir.JSON("GET", "/api/deliveries?state=parked&limit=25&cursor="+cursor, "", &page)
		for _, d := range page.Deliveries {
			listed = append(listed, d.ID)
		}
		cursor = page.Next
	}
	return listed
}

func TestParkedDeliveriesAreListedRetriedAndDiscarded(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		var fixed atomic.Bool
		target := startTarget(t, func(w http.ResponseWriter, _ *http.Request, _ arrival) {
			if !fixed.Load() {
				http.Error(w, "no such \x1b[2Jorder", http.StatusUnprocessableEntity)
			}
		})
		weir := startOutbox(t, database, `sources: {a: {http: "%[1]s"}, b: {http: "%[1]s"}}`, target.url)
		var ids []string
		for n := range 60 {
			ids = append(ids, enqueue(t, weir, `{"source": %q, "lane": %q, "path": "/", "body": {"n": %d}}`, "ab"[n%2:][:1], []string{"light", "heavy"}[n/2%2], n))
		}
		awaitTotals(t, weir, 0, 60)

		listed := listParked(weir)
		if slices.Reverse(listed); !slices.Equal(listed, ids) {
			t.Errorf("listed %v, want %v", listed, ids)
		}
		list := weir.CLI("deliveries", "list", "--source", "a", "--lane", "heavy")
		if strings.Count(list, "422 no such  [2Jorder") != 15 || !strings.Contains(list, ids[2]) {
			t.Errorf("list:\n%s", list)
		}
		if shown := weir.CLI("deliveries", "show", ids[7]); !strings.Contains(shown, `{"n":7}`) {
			t.Errorf("show:\n%s", shown)
		}

		fixed.Store(true)
		for _, step := range []struct {
			command, want string
			parked        int
		}{
			{"discard " + ids[0] + " " + ids[2], "2 discarded", 58},
			{"retry " + ids[4], "1 retried", 57},
			{"discard --source b --lane heavy", "15 discarded", 42},
			{"retry --source a", "27 retried", 15},
		} {
			if got := weir.CLI(strings.Fields("deliveries " + step.command)...); got != step.want {
				t.Errorf("%s: %s", step.command, got)
			}
			awaitTotals(t, weir, 0, step.parked)
		}
		if sent := len(target.seen()); sent != 60+28 {
			t.Errorf("%d arrivals", sent)
		}
		if table := strings.Join(strings.Fields(weir.CLI("deliveries", "backlog")), " "); !strings.Contains(table, "b light 0 15") {
			t.Errorf("backlog: %s", table)
		}
		for command, want := range map[string]string{
			"retry " + ids[0]:   "already discarded",
			"discard " + ids[4]: "already delivered",
			"retry nonsense":    "no delivery has the id",
			"discard":           "--source",
		} {
			if result := weir.Run(strings.Fields("deliveries " + command)...); result.Code == 0 || !strings.Contains(result.Stderr, want) {
				t.Errorf("%s: %+v", command, result)
			}
		}
	})
}

func TestMaxAttemptsParksAndARetryStartsAfresh(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		target := startTarget(t, func(w http.ResponseWriter, _ *http.Request, _ arrival) { w.WriteHeader(http.StatusBadGateway) })
		weir := startOutbox(t, database, `
sources: {app: {http: "%s", breaker: {disabled: true}}}
outbox: {max_attempts: 3, backoff: {first: 10ms}}`, target.url)
		id := enqueue(t, weir, `{"source": "app", "path": "/"}`)
		for _, want := range []int{3, 6} {
			if d := awaitState(t, weir, id, "parked"); d.Attempts != 3 || len(target.seen()) != want {
				t.Errorf("%d arrivals, want %d: %+v", len(target.seen()), want, d)
			}
			weir.JSON("POST", "/api/deliveries/"+id+"/retry", "", nil)
		}
	})
}

func TestASwitchOrAMissingSourceHoldsDeliveriesBack(t *testing.T) {
	eachStore(t, func(t *testing.T, database string) {
		target := startTarget(t, nil)
		config := fmt.Sprintf(`{sources: {app: {http: "%s"}}, outbox: {max_attempts: 1}}`, target.url)
		weir := startOutbox(t, database, "%s", config)
		weir.CLI("switch", "off", "app")
		kept := enqueue(t, weir, `{"source": "app", "path": "/kept"}`)
		enqueueMany(t, weir, 600, `{"source": "app", "path": "/dropped", "lane": "heavy"}`) // more than one transaction of a bulk change
		testbed.Eventually(t, "refusals", func() bool { return weir.Metric("weir_outbox_withheld_total", `outcome="switched_off"`) > 0 })

		weir.WriteConfig("outbox: {max_attempts: 1}")
		weir.JSON("POST", "/api/reload", "", nil)
		if got := weir.CLI("deliveries", "discard", "--source", "app", "--lane", "heavy", "--state", "waiting"); got != "600 discarded" {
			t.Error(got)
		}
		if table := weir.CLI("deliveries", "backlog"); !strings.Contains(table, "app (not in the config)") {
			t.Errorf("backlog:\n%s", table)
		}
		weir.WriteConfig(config)
		weir.JSON("POST", "/api/reload", "", nil)
		weir.CLI("switch", "on", "app")
		if d := awaitState(t, weir, kept, "delivered"); d.Attempts != 1 || len(target.seen()) != 1 {
			t.Errorf("%d arrivals: %+v", len(target.seen()), d)
		}
		awaitTotals(t, weir, 0, 0)
	})
}
