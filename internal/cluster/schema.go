package cluster

import "github.com/weirproject/weir/internal/store"

// Schema holds the change log and the members.
var Schema = store.Schema{Name: "cluster", Versions: [][]string{{
	`CREATE TABLE change_head (id INTEGER NOT NULL PRIMARY KEY, seq BIGINT NOT NULL)`,
	`INSERT INTO change_head (id, seq) VALUES (1, 0)`,
	`CREATE TABLE changes (
		seq     BIGINT NOT NULL PRIMARY KEY,
		origin  BIGINT NOT NULL,
		topic   {{id 32}} NOT NULL,
		subject {{id 2048}} NOT NULL
	)`,
	`CREATE TABLE nodes (
		id      {{id 64}} NOT NULL PRIMARY KEY,
		seen_at BIGINT NOT NULL,
		report  {{blob}} NOT NULL
	)`,
}}}
