package guard

import (
	"flag"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/loadmodel"
)

var seeds = flag.Uint64("seeds", 0, "run the overload table over this many seeds")

const (
	measured  = 20 * time.Second
	tightTime = 80 * time.Millisecond

	fitted    = "guard, 20 slots"
	oversized = "guard, 100 slots and 80 ms"
	semaphore = "Semaphore, 20 slots"
)

var rows = []struct {
	name   string
	policy func() loadmodel.Policy
}{
	{fitted, loadmodel.Guarded(guard.Config{MaxInFlight: loadmodel.Workers})},
	{semaphore, loadmodel.Semaphore(loadmodel.Workers, time.Second)},
	{"failsafe-go bulkhead, 20 slots", failsafeBulkhead},
	{"failsafe-go adaptive, up to 20", failsafeAdaptive},
	{"failsafe-go prioritized, up to 20", failsafePrioritized},
	{"guard, no settings (64 slots)", loadmodel.Guarded(guard.Config{})},
	{oversized, loadmodel.Guarded(guard.Config{MaxInFlight: 100, Timeout: tightTime})},
	{"Semaphore, 100 slots and 80 ms", loadmodel.Semaphore(100, tightTime)},
}

// TestOverloadTable is a benchmark, written as a test to get virtual time.
// Each cell is a subtest, so -run can pick some.
func TestOverloadTable(t *testing.T) {
	if *seeds == 0 {
		t.Skip("needs -seeds")
	}
	table := [][]string{{"Worst seed: goodput % / p99 ms / online success %"}}
	for _, scenario := range loadmodel.Scenarios {
		table[0] = append(table[0], scenario.Name)
	}
	results := map[string]map[loadmodel.Scenario]loadmodel.Result{}
	for _, row := range rows {
		cells := []string{row.name}
		results[row.name] = map[loadmodel.Scenario]loadmodel.Result{}
		for _, scenario := range loadmodel.Scenarios {
			cell := ""
			t.Run(row.name+"/"+scenario.Name, func(t *testing.T) {
				worst := worstOfSeeds(t, scenario, row.policy)
				results[row.name][scenario] = worst
				cell = fmt.Sprintf("%.1f/%.1f/%.1f", worst.Goodput, harness.Millis(worst.P99), worst.OnlineSuccess)
			})
			cells = append(cells, cell)
		}
		if len(results[row.name]) > 0 {
			table = append(table, cells)
		}
	}
	harness.Table(table)

	if ours := results[fitted]; len(ours) == len(loadmodel.Scenarios) {
		for _, scenario := range loadmodel.Scenarios {
			harness.AtLeast(scenario.Name+" goodput %", ours[scenario].Goodput, 95)
			harness.AtLeast(scenario.Name+" online success %", ours[scenario].OnlineSuccess, 99)
		}
		harness.AtMost("10× p99 ms", harness.Millis(ours[loadmodel.TenTimes].P99), 30)
		if plain, ok := results[semaphore][loadmodel.Full]; ok {
			harness.AtMost("1× points of goodput behind the semaphore", plain.Goodput-ours[loadmodel.Full].Goodput, 2)
			harness.AtMost("1× points of online success behind the semaphore", plain.OnlineSuccess-ours[loadmodel.Full].OnlineSuccess, 2)
		}
	}
	if drop, ok := results[oversized][loadmodel.Drop]; ok {
		harness.AtLeast("oversized Drop goodput %", drop.Goodput, 90)
	}
}

func worstOfSeeds(t *testing.T, scenario loadmodel.Scenario, policy func() loadmodel.Policy) loadmodel.Result {
	worst := loadmodel.Result{Goodput: math.Inf(1), OnlineSuccess: math.Inf(1)}
	for seed := range *seeds {
		synctest.Test(t, func(*testing.T) {
			// The tests and the tuning of guard use seeds below 100.
			got := scenario.Run(new(loadmodel.Dependency), policy, 100+seed, measured)
			worst.Goodput, worst.OnlineSuccess = min(worst.Goodput, got.Goodput), min(worst.OnlineSuccess, got.OnlineSuccess)
			worst.P99 = max(worst.P99, got.P99)
		})
	}
	return worst
}
