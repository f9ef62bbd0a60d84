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

// fill gives every channel two messages that stay, and one that expires within
// the next minute, so retention has work throughout. It writes SQL, because
// publishing cannot make old messages.
func fill(b *harness.B, db *sql.DB, mysql bool, channels int) {
	body, err := (&protocol.Publication{Data: fmt.Appendf(nil, `"%0*d"`, payloadBytes-2, 0)}).MarshalCF()
	b.Must(err)
	ids := fmt.Sprintf(`(WITH RECURSIVE n(seq) AS (SELECT 0 UNION ALL SELECT seq + 1 FROM n WHERE seq < %d) SELECT seq FROM n) AS n`, channels-1)
	if mysql {
		ids = fmt.Sprintf(`seq_0_to_%d`, channels-1)
	}
	const retention, expiringOver = 7 * 24 * time.Hour, time.Minute
	step, name := expiringOver.Microseconds()/int64(channels), fmt.Sprintf(`CONCAT('user#', %d + seq)`, firstUser)
	ago := func(d time.Duration) int64 { return time.Now().Add(-d).UnixMicro() }
	created := []int64{0, ago(retention - 15*time.Second), ago(2 * time.Hour), ago(time.Hour)}
	for offset := 1; offset < len(created); offset++ {
		_, err := db.Exec(`INSERT INTO push_messages (namespace, created, channel, seq, previous, body)
			SELECT 'default', ? + seq * ?, `+name+`, ?, ? + seq * ?, ? FROM `+ids, created[offset], step, offset, created[offset-1], step, body)
		b.Must(err)
	}
	_, err = db.Exec(`INSERT INTO push_heads (channel, top, created) SELECT `+name+`, 3, ? + seq * ? FROM `+ids, created[3], step)
	b.Must(err)
	_, err = db.Exec(`UPDATE push_folded SET created = ?`, ago(0))
	b.Must(err)
}

// startFilled also returns the database server's process, if there is one.
func startFilled(b *harness.B, mysql bool, channels int, options testbed.WeirOptions) (s *server, pids []int) {
	var db *sql.DB
	if mysql {
		mariadb := testbed.StartMySQL(b, "--innodb-buffer-pool-size=1G", "--innodb-log-file-size=1G", "--innodb-flush-log-at-trx-commit=1")
		b.Pin(mariadb.PID, harness.AllCores)
		database := mariadb.Database(b)
		options.Database, db, pids = database.URL, database.Open(b), []int{mariadb.PID}
	}
	s = startWeir(b, options)
	s.weir.Terminate()
	if !mysql {
		var err error
		db, err = sql.Open("sqlite", "file:"+filepath.Join(s.weir.DataDir, datadir.Store)+"?_pragma=journal_mode(TRUNCATE)")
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
	a.await()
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
