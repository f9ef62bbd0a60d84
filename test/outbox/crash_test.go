package outbox_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "modernc.org/sqlite" // to read the store of a killed server

	"github.com/weirproject/weir/internal/datadir"
	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/testbed"
)

// ledger is a target that fails a third of all attempts, and that knows which
// deliveries it may be sent again.
type ledger struct {
	t *testing.T

	mu       sync.Mutex
	random   *rand.Rand
	settled  map[int]bool // answered 200, and Weir has no excuse for not knowing
	arrived  map[int]bool
	attempts int
	repeats  int // after a 200
	excused  int
}

func (l *ledger) answer(w http.ResponseWriter, _ *http.Request, a arrival) {
	n, _ := strconv.Atoi(a.header.Get("Idempotency-Key"))
	if a.body != crashBody(n) {
		l.t.Errorf("delivery %d has the body %s", n, a.body)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attempts++
	if l.settled[n] {
		l.t.Errorf("delivery %d came again after a success that was recorded", n)
	}
	if l.random.IntN(3) == 0 {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	if l.arrived[n] {
		l.repeats++
	}
	l.arrived[n], l.settled[n] = true, true
}

func (l *ledger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.arrived)
}

// excuseUnrecorded allows a repeat of what a killed server's store shows as
// claimed, and of nothing else.
func (l *ledger) excuseUnrecorded(db *sql.DB) {
	rows, err := db.Query(`SELECT idempotency_key FROM outbox_deliveries WHERE claim <> 0`)
	if err != nil {
		l.t.Fatal(err)
	}
	defer rows.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	for rows.Next() {
		var n int
		if err := rows.Scan(&n); err != nil {
			l.t.Fatal(err)
		}
		if l.settled[n] {
			l.excused++
			delete(l.settled, n)
		}
	}
}

func crashBody(n int) string { return fmt.Sprintf(`{"order":%d}`, n) }

func openStore(t *testing.T, weir *testbed.Weir, database string) *sql.DB {
	driver, dsn := "sqlite", filepath.Join(weir.DataDir, datadir.Store)
	if database != "" {
		config, err := store.ParseMySQLURL(database)
		if err != nil {
			t.Fatal(err)
		}
		driver, dsn = "mysql", config.FormatDSN()
	}
	db, err := sql.Open(driver, dsn)
	if err != nil {
		t.Fatal(err)
	}
	return db
}

// At full size: WEIR_FULL=1 go test ./test/outbox -run Crashes -v
func TestEveryAcknowledgedDeliveryArrivesThroughFailuresAndCrashes(t *testing.T) {
	testbed.EachStore(t, func(t *testing.T, database string) {
		total, outage := testbed.Size(2000, 100_000), testbed.Size(500*time.Millisecond, 10*time.Second)
		l := &ledger{t: t, random: rand.New(rand.NewPCG(8, 8)), settled: map[int]bool{}, arrived: map[int]bool{}}
		app := startTarget(t, l.answer)
		// The cap spares the wait for the delivery that is unlucky ten times in a row.
		weir := startOutbox(t, database, testbed.Size(
			`{sources: {app: {http: "%s", breaker: {probe_interval: 100ms, recovery_step: 20ms}}}, outbox: {lease: 1h, lanes: {light: {timeout: 5m}}, backoff: {first: 10ms, max: 50ms}}}`,
			`{sources: {app: {http: "%s"}}, outbox: {backoff: {max: 3s}}}`), app.url)

		var next, acknowledged, allowed atomic.Int64
		var producers sync.WaitGroup
		defer producers.Wait()
		defer next.Store(int64(total)) // ends them if the drill fails
		defer allowed.Store(int64(2 * total))
		for range 32 {
			producers.Go(func() {
				for n := next.Add(1); n <= int64(total) && !t.Failed(); n = next.Add(1) {
					request := fmt.Sprintf(`{"source": "app", "path": "/", "idempotency_key": "%d", "body": %s}`, n, crashBody(int(n)))
					testbed.Within(t, 5*time.Minute, "a 202", func() bool {
						if n > allowed.Load() {
							return false
						}
						answer, _ := weir.Try("POST", "/api/deliveries", request)
						return answer.Status == http.StatusAccepted || t.Failed()
					})
					acknowledged.Add(1)
				}
			})
		}
		// Producers stay a little ahead, so that each fault meets both them and attempts.
		reach := func(percent int) {
			allowed.Store(int64(total * (percent + 20) / 100))
			testbed.Within(t, 5*time.Minute, fmt.Sprint(percent, "% to arrive"), func() bool { return l.count() >= total*percent/100 })
		}
		crash := func() {
			weir.Kill()
			app.stop()
			db := openStore(t, weir, database)
			l.excuseUnrecorded(db)
			if !testbed.Full() {
				// A short lease would also run out in a stall, and excuse a repeat. So the test ends a long one.
				testbed.Eventually(t, "the leases to end", func() bool {
					_, err := db.Exec(`UPDATE outbox_deliveries SET due = 1 WHERE claim <> 0`)
					return err == nil
				})
			}
			db.Close()
			app.up()
			weir.Restart()
		}

		started := time.Now()
		reach(10)
		crash()
		reach(35)
		app.stop()
		allowed.Store(int64(total * 70 / 100))
		<-time.After(outage)
		app.up()
		reach(65)
		crash()
		reach(100)
		producers.Wait()
		awaitTotals(t, weir, 0, 0)
		t.Logf("%d acknowledged, %d arrived, in %v; %d attempts; %d repeats of a success, of %d that a kill left unrecorded",
			acknowledged.Load(), l.count(), time.Since(started).Round(time.Second), l.attempts, l.repeats, l.excused)
		if acknowledged.Load() != int64(total) || l.count() != total {
			t.Error("deliveries are missing")
		}
	})
}
