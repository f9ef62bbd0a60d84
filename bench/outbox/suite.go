// Package outbox measures deliveries from acceptance to arrival.
package outbox

import (
	"fmt"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/testbed"
)

// Suite is run by `go run . outbox`.
var Suite = harness.Suite{Name: "outbox", Run: run, Peers: map[string]func([]string) error{"table": serveTable}}

const (
	adminKey  = "the-benchmark-admin-key-0123456789"
	secret    = "whsec_dGhlLWJlbmNobWFyay1zaWduaW5nLXNlY3JldA=="
	smallBody = 200
	largeBody = 64 << 10
)

func run(b *harness.B) {
	b.Case("throughput", throughput)
	b.Case("dead source, one core", func(b *harness.B) { deadSource(b, harness.ServerCore) })
	b.Case("dead source, all cores", func(b *harness.B) { deadSource(b, harness.AllCores) })
	b.Case("long history", longHistory)
	b.Case("large bodies", largeBodies)
	b.Case("mariadb", onMariaDB)
	b.Case("light beside heavy", lightBesideHeavy)
}

// startWeir has a source "app", and a source "dead" where nothing listens.
func startWeir(b *harness.B, app *target, database, outbox string, launcher ...string) *testbed.Weir {
	return b.StartWeir(testbed.WeirOptions{Launcher: launcher, Services: []string{"outbox"}, Database: database, Config: fmt.Sprintf(`
admin: {key: %[1]s}
auth: {secret: %[1]s}
sources:
  app: {http: "http://%s", secret: %q}
  dead: {http: "http://%s"}
outbox: {%s}`, adminKey, app.addr, secret, testbed.FreeAddr(b), outbox)})
}

func weirContender(name string, weir *testbed.Weir, app *target, bodySize int) harness.Contender {
	return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample {
		b.ProfileWeir(weir)
		return flood(b, weir.Admin, app, bodySize, weir.PID)
	}}
}

func tableContender(b *harness.B, app *target, bodySize int) harness.Contender {
	table := b.StartPeer(harness.ServerCore, "table", b.TempDir(), "http://"+app.addr)
	return harness.Contender{Name: "table", Round: func(b *harness.B) harness.Sample { return flood(b, table.Addr, app, bodySize, table.PID) }}
}

func throughput(b *harness.B) {
	app := startTarget(b)
	results := b.Compare(weirContender("weir", startWeir(b, app, "", ""), app, smallBody), tableContender(b, app, smallBody))
	harness.AtLeast("deliveries a second", results.Median("weir", harness.Rate), 5000)
	results.Ratio(harness.Rate, "weir", "table", 0)
	results.Ratio(harness.CPU, "weir", "table", 0)
}

// deadSource on AllCores has Weir share the other cores with the load.
func deadSource(b *harness.B, cores harness.Cores) {
	app := startTarget(b)
	empty, burdened := startWeir(b, app, "", "", cores.Launcher()...), startWeir(b, app, "", "", cores.Launcher()...)
	rows := b.Scaled(1_000_000)
	seedWaiting(b, burdened, rows)
	results := b.Compare(weirContender("empty", empty, app, smallBody), weirContender("backlog", burdened, app, smallBody))
	if depth := burdened.Metric("weir_outbox_depth", `source="dead"`); depth != float64(rows) {
		b.Fatalf("%v are waiting for the dead source", depth)
	}
	harness.AtLeast("deliveries a second", results.Median("empty", harness.Rate), 5000)
	harness.AtLeast("deliveries a second beside the backlog", results.Median("backlog", harness.Rate), 5000)
	results.Ratio(harness.Rate, "backlog", "empty", 0)
	harness.Report("MiB resident beside the backlog", float64(b.PeakRSS(burdened.PID))/(1<<20))
	for _, path := range []string{"/api/deliveries?state=waiting", "/api/deliveries:backlog"} {
		start := time.Now()
		burdened.JSON("GET", path, "", nil)
		harness.Report("ms for GET "+path, harness.Millis(time.Since(start)))
	}
}

// longHistory is a node that has run for longer than its retention: its keys no
// longer fit the page cache, or it prunes as fast as it delivers.
func longHistory(b *harness.B) {
	app := startTarget(b)
	remembering, pruning := startWeir(b, app, "", ""), startWeir(b, app, "", "retention: 200ms")
	seedDelivered(b, remembering, b.Scaled(1_000_000))
	results := b.Compare(weirContender("remembering", remembering, app, smallBody), weirContender("pruning", pruning, app, smallBody))
	for _, name := range []string{"remembering", "pruning"} {
		harness.AtLeast("deliveries a second while "+name, results.Median(name, harness.Rate), 5000)
	}
}

func largeBodies(b *harness.B) {
	app := startTarget(b)
	results := b.Compare(weirContender("weir", startWeir(b, app, "", ""), app, largeBody), tableContender(b, app, largeBody))
	results.Ratio(harness.Rate, "weir", "table", 0)
}

// onMariaDB has the database share the load's cores.
func onMariaDB(b *harness.B) {
	app := startTarget(b)
	b.Compare(weirContender("weir", startWeir(b, app, mariaDB(b), ""), app, smallBody))
}

func mariaDB(b *harness.B) string {
	return testbed.StartMySQL(b, "--innodb-buffer-pool-size=1G").Database(b).URL
}

func lightBesideHeavy(b *harness.B) {
	contender := func(name, database string) harness.Contender {
		app := startTarget(b)
		weir := startWeir(b, app, database, "")
		return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample { return trickleBesideHeavy(b, weir, app) }}
	}
	results := b.Compare(contender("sqlite", ""), contender("mariadb", mariaDB(b)))
	for _, name := range []string{"sqlite", "mariadb"} {
		harness.AtMost("p99 ms of a light job on "+name, results.Median(name, harness.P99), 100)
	}
}
