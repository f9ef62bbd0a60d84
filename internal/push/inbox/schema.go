package inbox

import "github.com/weirproject/weir/internal/store"

// MaxNameBytes bounds a channel's name, a user's id and an idempotency key.
const MaxNameBytes = 255

// Schema holds messages, notices, idempotency keys and revocations. Times are
// Unix milliseconds, and a body is a protobuf Publication with no offset.
var Schema = store.Schema{Name: "push", Versions: [][]string{{
	// The row with seq 0 is a channel's head: top is its last offset, and what is at
	// or below cleared has been removed. It lies beside the messages so that an
	// append to a small channel changes one page, not two. It is never deleted.
	`CREATE TABLE push_inbox (
		channel {{id 255}} NOT NULL,
		seq     BIGINT NOT NULL,
		top     BIGINT NOT NULL DEFAULT 0,
		cleared BIGINT NOT NULL DEFAULT 0,
		created BIGINT NOT NULL DEFAULT 0,
		body    {{blob}},
		PRIMARY KEY (channel, seq)
	) {{clustered}}`,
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
