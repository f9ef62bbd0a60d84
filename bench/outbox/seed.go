package outbox

import (
	"database/sql"
	"path/filepath"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/internal/datadir"
	"github.com/weirproject/weir/internal/testbed"
)

// seedRows writes ?1 rows accepted a millisecond apart from ?2 on. Their keys
// are spread evenly, so new ones land all over the index.
const seedRows = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
	INSERT INTO outbox_deliveries (id, lane, claim, fingerprint, path, idempotency_key, source, state, due, body)
	SELECT (?2 + i) * 1000 << 11, 'light', 0, random(), '/hooks/orders', printf('%08x%024x', i * (4294967295 / ?1), i), `

// seedWaiting gives the dead source a backlog that is all due.
func seedWaiting(b *harness.B, weir *testbed.Weir, rows int) {
	seed(b, weir, rows, seedRows+`'dead', 0, ?2 + i, ?3 FROM n; INSERT INTO outbox_counts VALUES ('dead', 'light', 0, ?1, 0, ?1)`)
}

// seedDelivered gives the live source a history that is within its retention.
func seedDelivered(b *harness.B, weir *testbed.Weir, rows int) {
	seed(b, weir, rows, seedRows+`'app', 2, NULL, NULL FROM n`)
}

// seed writes to the stopped server's store, since the API would take minutes.
func seed(b *harness.B, weir *testbed.Weir, rows int, statements string) {
	weir.Terminate()
	db, err := sql.Open("sqlite", "file:"+filepath.Join(weir.DataDir, datadir.Store)+"?_pragma=cache_size(-1000000)&_pragma=temp_store(memory)")
	b.Must(err)
	_, err = db.Exec(statements, rows, time.Now().UnixMilli()-int64(rows), jsonOfSize(smallBody))
	b.Must(err)
	b.Must(db.Close())
	weir.Restart()
}
