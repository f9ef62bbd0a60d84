package inbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirproject/weir/internal/push/wire"
	"github.com/weirproject/weir/internal/store"
)

// noticeFormat has the time as well as the offset, because offsets repeat after
// a restore and clients drop ids that they have seen.
const noticeFormat = "%d-%x"

func (s stamp) noticeID() string { return fmt.Sprintf(noticeFormat, s.offset, s.created) }

// markNotice adds the id to a copy of the tags, which a broadcast shares.
func markNotice(p *wire.Publication) {
	tags := make(map[string]string, len(p.Tags)+1)
	maps.Copy(tags, p.Tags)
	tags[wire.NoticeTag] = stamp{p.Offset, p.Created}.noticeID()
	p.Tags, p.Notice = tags, true
}

func (a *appending) countNotices(ctx context.Context) error {
	for list, args := range names(slices.Collect(maps.Keys(a.waiting))) {
		query := `SELECT user_id, COUNT(*) FROM push_notices WHERE user_id IN (` + list + `) AND expires + 0 > ? GROUP BY user_id` // + 0: not by that index
		err := store.Each(ctx, a.tx, query, append(args, a.now), func(row store.Row) error {
			var user string
			var count int
			err := row.Scan(&user, &count)
			a.waiting[user] = count
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Notices returns the next of a user's unacknowledged notices after an offset,
// and whether more may follow.
func (in *Inbox) Notices(ctx context.Context, user, channel string, offset uint64) (page []*wire.Publication, more bool, err error) {
	const query = `SELECT channel, seq, created, body FROM push_notices
		WHERE user_id = ? AND channel = ? AND seq > ? AND expires > ? ORDER BY seq LIMIT ?`
	err = in.read(ctx, query, []any{user, channel, int64(offset), time.Now().UnixMicro(), pageMessages}, func(row store.Row) error {
		p, err := scanMessage(row)
		if err == nil {
			markNotice(p)
			page = append(page, p)
		}
		return err
	})
	return page, len(page) == pageMessages, err
}

type ack struct {
	user, channel string
	stamp
}

// Ack removes a user's notice. One that is already gone is no error.
func (in *Inbox) Ack(ctx context.Context, user, channel, id string) error {
	a := ack{user: user, channel: channel}
	if _, err := fmt.Sscanf(id, noticeFormat, &a.offset, &a.created); err != nil || a.noticeID() != id {
		return wire.ErrBadRequest.Because("id is not the tags.id of a notice")
	}
	return in.acks.Do(ctx, a)
}

func applyAcks(ctx context.Context, tx *store.Tx, acks []ack) error {
	bind := func(a ack, args []any) []any { return append(args, a.user, a.channel, int64(a.offset), a.created) }
	for condition, args := range lists(acks, "(user_id = ? AND channel = ? AND seq = ? AND created = ?)", " OR ", bind) {
		if _, err := tx.Exec(ctx, `DELETE FROM push_notices WHERE `+condition, args...); err != nil {
			return err
		}
	}
	return nil
}
