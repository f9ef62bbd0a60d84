package inbox

import (
	"context"
	"database/sql"
	"errors"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/weirproject/weir/internal/store"
)

const (
	revocationTopic = "push.revocation"
	suspectBits     = 1 << 23
)

// suspects has a bit set for every revocation, in fixed memory. Few users have
// one, so nearly every connect and subscribe gets by without a query; where the
// bit is set, SQL decides.
type suspects [suspectBits / 64]atomic.Uint64

var suspectSeed = maphash.MakeSeed()

func revocationKey(user, channel string) string { return user + " " + channel }

func (s *suspects) bit(key string) (word *atomic.Uint64, mask uint64) {
	bit := maphash.String(suspectSeed, key) % suspectBits
	return &s[bit/64], 1 << (bit % 64)
}

func (s *suspects) add(key string) {
	word, mask := s.bit(key)
	word.Or(mask)
}

func (s *suspects) has(key string) bool {
	word, mask := s.bit(key)
	return word.Load()&mask != 0
}

func (in *Inbox) loadSuspects(ctx context.Context) error {
	const rowsPerQuery = 10_000
	const query = `SELECT user_id, channel FROM push_revocations
		WHERE user_id >= ? AND (user_id > ? OR channel > ?) ORDER BY user_id, channel LIMIT ?`
	var user, channel string
	for rows := rowsPerQuery; rows == rowsPerQuery; {
		rows = 0
		err := store.Each(ctx, in.db, query, []any{user, user, channel, rowsPerQuery}, func(row store.Row) error {
			rows++
			err := row.Scan(&user, &channel)
			in.suspect.add(revocationKey(user, channel))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Suspect makes Revoked ask SQL about a user and channel from now on.
func (in *Inbox) Suspect(user, channel string) { in.suspect.add(revocationKey(user, channel)) }

// Revoke refuses the tokens that a user has been issued so far for a channel, or
// with no channel for anything.
func (in *Inbox) Revoke(ctx context.Context, user, channel string) error {
	in.Suspect(user, channel)
	return in.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		later := tx.Dialect.Pick(`ON CONFLICT DO UPDATE SET revoked = MAX(revoked, excluded.revoked)`,
			`ON DUPLICATE KEY UPDATE revoked = GREATEST(revoked, VALUES(revoked))`)
		_, err := tx.Exec(ctx, `INSERT INTO push_revocations (user_id, channel, revoked) VALUES (?, ?, ?) `+later, user, channel, time.Now().UnixMicro())
		if err != nil {
			return err
		}
		return in.changes.Append(ctx, tx, revocationTopic, revocationKey(user, channel))
	})
}

// Revoked reports whether Revoke covers a token issued in a Unix second. A token
// from the revocation's own second may be the earlier, so it is covered.
func (in *Inbox) Revoked(ctx context.Context, user, channel string, issuedAt int64) (bool, error) {
	if !in.suspect.has(revocationKey(user, channel)) {
		return false, nil
	}
	var revoked int64
	in.queries.Inc()
	err := in.db.QueryRow(ctx, `SELECT revoked FROM push_revocations WHERE user_id = ? AND channel = ?`, user, channel).Scan(&revoked)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil && issuedAt <= time.UnixMicro(revoked).Unix(), err
}
