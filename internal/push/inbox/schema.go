package inbox

import "github.com/weirproject/weir/internal/store"

// MaxNameBytes bounds a channel's name, a user's id and an idempotency key.
const MaxNameBytes = 255

// Schema holds messages, notices, idempotency keys and revocations. Times are
// Unix microseconds, and a body is a protobuf Publication with no offset.
//
// Messages are kept in the order of their arrival, so appending and pruning each
// touch one end of a table however many channels there are. An index by channel
// would cost a page of its own for every message. In its place each message
// points to the one before it, and a channel's head and marks say where to start.
var Schema = store.Schema{Name: "push", Versions: [][]string{{
	// previous is the created of the channel's message seq-1.
	`CREATE TABLE push_messages (
		namespace {{id 255}} NOT NULL,
		created   BIGINT NOT NULL,
		channel   {{id 255}} NOT NULL,
		seq       BIGINT NOT NULL,
		previous  BIGINT NOT NULL,
		body      {{blob}} NOT NULL,
		PRIMARY KEY (namespace, created, channel, seq)
	) {{clustered}}`,
	// top is a channel's last offset and created that message's; what is at or below
	// cleared has been removed. A head is never deleted, so offsets never repeat.
	`CREATE TABLE push_heads (
		channel {{id 255}} NOT NULL PRIMARY KEY,
		top     BIGINT NOT NULL DEFAULT 0,
		created BIGINT NOT NULL DEFAULT 0,
		cleared BIGINT NOT NULL DEFAULT 0
	) {{clustered}}`,
	// On SQLite, push_heads may not count the messages created after this.
	`CREATE TABLE push_folded (id INTEGER NOT NULL PRIMARY KEY, created BIGINT NOT NULL)`,
	`INSERT INTO push_folded (id, created) VALUES (1, 0)`,
	// Every 64th message of a channel has a mark.
	`CREATE TABLE push_marks (
		channel   {{id 255}} NOT NULL,
		seq       BIGINT NOT NULL,
		namespace {{id 255}} NOT NULL,
		created   BIGINT NOT NULL,
		PRIMARY KEY (channel, seq)
	) {{clustered}}`,
	`CREATE INDEX push_marks_created ON push_marks (namespace, created)`,
	// A notice has a row for each user who has yet to acknowledge it.
	`CREATE TABLE push_notices (
		user_id {{id 255}} NOT NULL,
		channel {{id 255}} NOT NULL,
		seq     BIGINT NOT NULL,
		created BIGINT NOT NULL,
		expires BIGINT NOT NULL,
		body    {{blob}} NOT NULL,
		PRIMARY KEY (user_id, channel, seq)
	) {{clustered}}`,
	`CREATE INDEX push_notices_expires ON push_notices (expires)`,
	`CREATE TABLE push_keys (
		channel         {{id 255}} NOT NULL,
		idempotency_key {{id 255}} NOT NULL,
		seq             BIGINT NOT NULL,
		created         BIGINT NOT NULL,
		PRIMARY KEY (channel, idempotency_key)
	) {{clustered}}`,
	`CREATE INDEX push_keys_created ON push_keys (created)`,
	// An empty channel revokes every token of the user.
	`CREATE TABLE push_revocations (
		user_id {{id 255}} NOT NULL,
		channel {{id 255}} NOT NULL,
		revoked BIGINT NOT NULL,
		PRIMARY KEY (user_id, channel)
	) {{clustered}}`,
}}}
