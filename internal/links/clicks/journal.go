package clicks

import (
	"context"

	"github.com/weirproject/weir/internal/store"
)

// numberEntry takes the journal's next number. Its lock keeps the entries in
// the order of their commits.
func numberEntry(ctx context.Context, tx *store.Tx) error {
	_, err := tx.Exec(ctx, `UPDATE click_head SET last_entry = last_entry + 1 WHERE id = 1`)
	return err
}

// insertEntry stores records under the number that tx has taken.
func insertEntry(ctx context.Context, tx *store.Tx, records []byte) error {
	_, err := tx.Exec(ctx, `INSERT INTO click_journal (entry, records) SELECT last_entry, ? FROM click_head WHERE id = 1`, records)
	return err
}

// entry is some of the records of one row of the journal.
type entry struct {
	number  int64
	records []byte
}

// readJournal returns the records that wanted picks. Read it before any page:
// then an entry that a fold removes meanwhile is found in one or the other.
func readJournal(ctx context.Context, q store.Querier, wanted func(link uint64) bool) (entries []entry, err error) {
	err = eachBlob(ctx, q, `SELECT entry, records FROM click_journal`, nil, func(number int64, data []byte) {
		var kept []byte
		for r := range records(data) {
			if wanted(r.link()) {
				kept = append(kept, r...)
			}
		}
		entries = append(entries, entry{number, kept})
	})
	return entries, err
}
