package push

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/centrifugal/protocol"
	"golang.org/x/sync/errgroup"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/datadir"
	"github.com/weirproject/weir/internal/testbed"

	_ "modernc.org/sqlite" // to fill the store
)

const (
	storedChannels = 1_000_000
	publishers     = 4
	// firstUser gives all users as many digits, so that their order is that of the keys.
	firstUser = 1_000_000
)

var (
	prunedRate = harness.Metric{Name: "pruned/s", HigherIsBetter: true}
	storeCPU   = harness.Metric{Name: "MariaDB µs/op"}
)

// fill gives every channel two retained messages and an expired one, so that
// retention has work throughout. It writes SQL, because publishing takes minutes.
func fill(b *harness.B, db *sql.DB, mysql bool, channels int) {
	body, err := (&protocol.Publication{Data: fmt.Appendf(nil, `"%0*d"`, payloadBytes-2, 0)}).MarshalCF()
	b.Must(err)
	const chunk = 1000
	numbers := `WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ?) SELECT ? + i / 4 AS id, i % 4 AS s FROM n`
	if mysql {
		numbers = fmt.Sprintf(`SELECT ? + seq DIV 4 AS id, seq %% 4 AS s FROM seq_0_to_%d`, 4*chunk-1)
	}
	tx, err := db.Begin()
	b.Must(err)
	for first := firstUser; first < firstUser+channels; first += chunk {
		args := []any{time.Now().UnixMilli(), body, 4*chunk - 1, first}
		if mysql {
			args = []any{args[0], body, first}
		}
		_, err := tx.Exec(`INSERT INTO push_inbox (channel, seq, top, created, body)
			SELECT CONCAT('user#', id), s, CASE s WHEN 0 THEN 3 ELSE 0 END, CASE WHEN s < 2 THEN 0 ELSE ? END, CASE s WHEN 0 THEN NULL ELSE ? END
			FROM (`+numbers+`) AS numbers`, args...)
		b.Must(err)
	}
	b.Must(tx.Commit())
}

// startFilled also returns the database server's process, if there is one.
func startFilled(b *harness.B, mysql bool, channels int, options testbed.WeirOptions) (s *server, pids []int) {
	var db *sql.DB
	if mysql {
		mariadb := testbed.StartMySQL(b, "--innodb-buffer-pool-size=1G", "--innodb-log-file-size=1G", "--innodb-flush-log-at-trx-commit=1")
		database := mariadb.Database(b)
		options.Database, db, pids = database.URL, database.Open(b), []int{mariadb.PID}
	}
	s = startWeir(b, options)
	s.weir.Terminate()
	if !mysql {
		var err error
		db, err = sql.Open("sqlite", "file:"+filepath.Join(s.weir.DataDir, datadir.Store)+"?_pragma=synchronous(OFF)")
		b.Must(err)
	}
	fill(b, db, mysql, channels)
	b.Must(db.Close())
	s.weir.Restart()
	s.pid = s.weir.PID
	return s, pids
}

func durable(b *harness.B, mysql bool) {
	channels := b.Scaled(storedChannels)
	s, database := startFilled(b, mysql, channels, testbed.WeirOptions{})
	online := b.Scaled(connections)
	spacing := channels / online
	a := newAudience(b, s, online, "", func(i int) string { return strconv.Itoa(firstUser + i*spacing) })
	a.join()

	const everyone, connected = "to any of the channels", "to online users only"
	contender := func(name string, step int) harness.Contender {
		var counting sync.Mutex
		// Each publisher has channels of its own, so that their numbers arrive in order.
		next := func(publisher int) message {
			index := rand.IntN(channels/step) * step
			for index/spacing%publishers != publisher {
				index = rand.IntN(channels/step) * step
			}
			if index%spacing != 0 || index/spacing >= online {
				return message{channel: "user#" + strconv.Itoa(firstUser+index)}
			}
			counting.Lock()
			defer counting.Unlock()
			return a.toOne(a.members[index/spacing])
		}
		return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample { return durableRound(b, a, database, next) }}
	}
	results := b.Compare(contender(everyone, 1), contender(connected, spacing))
	target := map[bool]float64{false: 15_000, true: 25_000}[mysql]
	for _, name := range []string{everyone, connected} {
		harness.AtLeast("messages a second "+name, results.Median(name, harness.Rate), target)
	}
}

func durableRound(b *harness.B, a *audience, database []int, next func(publisher int) message) harness.Sample {
	s := a.server
	b.ProfileWeir(s.weir)
	published, pruned := s.weir.Metric("weir_push_published_total"), s.weir.Metric("weir_push_pruned_total")
	began, cpu, databaseCPU := time.Now(), b.CPUTime(s.pid), b.CPUTime(database...)
	var publishing errgroup.Group
	for p := range publishers {
		publishing.Go(func() (err error) {
			for call := make([]message, callSize); err == nil && time.Since(began) < b.Duration; err = s.publish(time.Now(), call...) {
				for i := range call {
					call[i] = next(p)
				}
			}
			return err
		})
	}
	b.Must(publishing.Wait())
	a.await(0)
	seconds := time.Since(began).Seconds()
	cpu, databaseCPU = b.CPUTime(s.pid)-cpu, b.CPUTime(database...)-databaseCPU
	published = s.weir.Metric("weir_push_published_total") - published
	sample := harness.Sample{
		harness.Rate: published / seconds, harness.CPU: harness.MicrosEach(cpu, int(published)),
		prunedRate: (s.weir.Metric("weir_push_pruned_total") - pruned) / seconds,
	}
	if database != nil {
		sample[storeCPU] = harness.MicrosEach(databaseCPU, int(published))
	}
	return sample
}
