// Package clicks counts redirects exactly, without making one wait.
//
// A click moves through four places, and a read adds up the last three:
//
//  1. A [Recorder] gathers it in memory.
//  2. Twice a second, the recorder appends what it has to the journal, as one row.
//  3. Every five seconds, one node folds the journal: it sorts the clicks into
//     pages of neighbouring links, adds them to each page's totals, and keeps
//     their detail as one chunk a page.
//  4. When a page has enough chunks, they settle into a summary for each link
//     and quarter hour. A deleted link's go the same way: see [Forget].
//
// So the rows written follow the number of links in use, not the traffic. Every
// step may be retried, cut short, or run by two nodes at once: journal rows are
// numbered in commit order, and a page knows the last one that it includes.
package clicks

import "github.com/weirproject/weir/internal/store"

// Schema holds the clicks.
var Schema = store.Schema{Name: "clicks", Versions: [][]string{{
	`CREATE TABLE click_head (id INTEGER NOT NULL PRIMARY KEY, last_entry BIGINT NOT NULL)`,
	`INSERT INTO click_head (id, last_entry) VALUES (1, 0)`,
	`CREATE TABLE click_writers (writer BIGINT NOT NULL PRIMARY KEY, batch BIGINT NOT NULL, seen_at BIGINT NOT NULL)`,
	`CREATE TABLE click_journal (entry {{if mysql}}BIGINT{{else}}INTEGER{{end}} NOT NULL PRIMARY KEY, records {{blob}} NOT NULL)`,
	// folding is the last entry of the fold under way, or 0.
	`CREATE TABLE click_fold (id INTEGER NOT NULL PRIMARY KEY, folding BIGINT NOT NULL, active_at BIGINT NOT NULL)`,
	`INSERT INTO click_fold (id, folding, active_at) VALUES (1, 0, 0)`,
	`CREATE TABLE click_pages (
		page        INTEGER NOT NULL PRIMARY KEY,
		folded      BIGINT NOT NULL,
		settled     BIGINT NOT NULL,
		chunks      INTEGER NOT NULL,
		chunk_bytes BIGINT NOT NULL,
		totals      {{blob}} NOT NULL
	)`,
	// entry only orders a page's chunks.
	`CREATE TABLE click_chunks (page INTEGER NOT NULL, entry BIGINT NOT NULL, records {{blob}} NOT NULL, PRIMARY KEY (page, entry))`,
	`CREATE TABLE click_summaries (
		link    BIGINT NOT NULL,
		quarter INTEGER NOT NULL,
		summary {{blob}} NOT NULL,
		PRIMARY KEY (link, quarter)
	) {{clustered}}`,
}}}
