package catalog

import (
	"context"
	"database/sql"
	"errors"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/store"
)

const (
	topicCreated = "links.created" // one entry a transaction, with no key
	topicEdited  = "links.edited"  // "stamp key"
)

// Buckets is how many stamps there are. Each link falls in one bucket, and an
// edit or a delete raises that bucket's stamp. So a stamp is a version of the
// link that a node knows without reading the link.
const Buckets = 1 << 14

// Bucket returns the bucket of a [link.Key] in its string form.
func Bucket(key string) int { return int(crc32.ChecksumIEEE([]byte(key)) % Buckets) }

// Watcher hears of what any node commits, possibly more than once.
type Watcher struct {
	Created func()                        // some links are new
	Edited  func(key string, stamp int64) // one changed or went
	Missed  func(context.Context) error   // anything may have changed
}

// Watch subscribes w.
func (c *Catalog) Watch(w Watcher) {
	c.changes.SubscribeReload(topicCreated, func(context.Context) error { w.Created(); return nil })
	c.changes.Subscribe(topicEdited, cluster.Subscriber{
		Changed: func(_ context.Context, entry string) error {
			digits, key, _ := strings.Cut(entry, " ")
			stamp, err := strconv.ParseInt(digits, 10, 64)
			w.Edited(key, stamp)
			return err
		},
		Reset: w.Missed,
	})
}

// Stamps returns every bucket's stamp.
func (c *Catalog) Stamps(ctx context.Context) (*[Buckets]int64, error) {
	stamps := new([Buckets]int64)
	return stamps, store.Each(ctx, c.db, `SELECT bucket, stamp FROM link_stamps`, nil, func(row store.Row) error {
		var bucket, stamp int64
		err := row.Scan(&bucket, &stamp)
		stamps[bucket%Buckets] = stamp
		return err
	})
}

func (c *Catalog) announceEdit(ctx context.Context, tx *store.Tx, key link.Key) error {
	bucket := Bucket(key.String())
	var stamp int64
	err := tx.QueryRow(ctx, `SELECT stamp FROM link_stamps WHERE bucket = ?`, bucket).Scan(&stamp)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	// By the clock, so that a database that has lost its last edits, as in a
	// failover, does not give out their stamps again.
	stamp = max(stamp+1, time.Now().UnixMilli())
	if _, err := tx.Exec(ctx, `REPLACE INTO link_stamps (bucket, stamp) VALUES (?, ?)`, bucket, stamp); err != nil {
		return err
	}
	return c.changes.Append(ctx, tx, topicEdited, strconv.FormatInt(stamp, 10)+" "+key.String())
}
