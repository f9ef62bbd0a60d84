package clicks

import (
	"context"

	"github.com/weirproject/weir/internal/store"
)

// summariesPerPurge keeps the removal of a long history to short transactions.
const summariesPerPurge = 2000

// forgotten takes the place of a deleted link's totals in its page, so that
// clicks which are still on their way settle nowhere.
var forgotten = Totals{Clicks: -1}

// Forget has the next fold remove a link's statistics. It writes a record of
// no clicks to the journal, in the transaction that deletes the link.
func Forget(ctx context.Context, tx *store.Tx, link uint64) error {
	if err := numberEntry(ctx, tx); err != nil {
		return err
	}
	return insertEntry(ctx, tx, appendRecord(nil, &Click{Link: link}, 0))
}

func (r record) forgets() bool { return r.count() == 0 }

// purge removes the summaries of links whose pages have forgotten them.
func (f *Folder) purge(ctx context.Context, links []uint64) error {
	for len(links) > 0 {
		var done int
		err := f.write(ctx, func(ctx context.Context, tx *store.Tx) (err error) {
			done, err = purgeSome(ctx, tx, links)
			return err
		})
		if err != nil {
			return err
		}
		links = links[done:]
	}
	return nil
}

// purgeSome returns how many of the links, from the first, have no summary left.
func purgeSome(ctx context.Context, tx *store.Tx, links []uint64) (done int, err error) {
	const costOfAStatement = 20 // in rows
	query := tx.Dialect.Pick(
		`DELETE FROM click_summaries WHERE link = ?1 AND quarter IN (SELECT quarter FROM click_summaries WHERE link = ?1 LIMIT ?2)`,
		`DELETE FROM click_summaries WHERE link = ? ORDER BY quarter LIMIT ?`)
	for left := int64(summariesPerPurge); done < len(links) && left > 0; done++ {
		removed, err := tx.Exec(ctx, query, int64(links[done]), left)
		if err != nil || removed == left {
			return done, err
		}
		left -= removed + costOfAStatement
	}
	return done, nil
}
