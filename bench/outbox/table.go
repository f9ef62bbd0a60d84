package outbox

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite" // registers "sqlite"
)

// table is the outbox that a team writes by hand: a durable insert for each
// request, and a loop that sends what is due. It has no lanes, leases or
// pruning. It polls every 10 ms, sends 32 at a time and records in batches.
type table struct {
	db     *sql.DB
	insert *sql.Stmt
	target string
	signer *webhooks.Webhook
	client *http.Client
}

type tableRow struct {
	Source, Path string
	Key          string `json:"idempotency_key"`
	Body         json.RawMessage

	id   int64
	sent bool
}

// serveTable takes an address, a folder and the target's URL.
func serveTable(args []string) (err error) {
	t := &table{target: args[2], client: &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}}
	if t.signer, err = webhooks.NewWebhook(secret); err != nil {
		return err
	}
	if t.db, err = sql.Open("sqlite", "file:"+filepath.Join(args[1], "table.db")+"?_journal_mode=WAL&_synchronous=FULL&_pragma=cache_size(-16384)"); err != nil {
		return err
	}
	t.db.SetMaxOpenConns(1)
	if _, err = t.db.Exec(`CREATE TABLE outbox (id INTEGER PRIMARY KEY, source TEXT, key TEXT, due INTEGER, path TEXT, body BLOB, UNIQUE (source, key));
		CREATE INDEX outbox_due ON outbox (due) WHERE due IS NOT NULL`); err != nil {
		return err
	}
	if t.insert, err = t.db.Prepare(`INSERT INTO outbox (source, key, due, path, body) VALUES (?, ?, 0, ?, ?)
		ON CONFLICT DO UPDATE SET key = key RETURNING id`); err != nil {
		return err
	}
	failed := make(chan error, 2)
	go func() { failed <- http.ListenAndServe(args[0], http.HandlerFunc(t.accept)) }()
	go func() { failed <- t.poll() }()
	return <-failed
}

func (t *table) accept(w http.ResponseWriter, r *http.Request) {
	var row tableRow
	err := json.NewDecoder(r.Body).Decode(&row)
	if err == nil {
		err = t.insert.QueryRow(row.Source, row.Key, row.Path, []byte(row.Body)).Scan(&row.id)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(http.StatusAccepted)
	fmt.Fprintf(w, `{"id":"%d"}`, row.id)
}

func (t *table) poll() error {
	for {
		due, err := t.due()
		if err != nil {
			return err
		}
		if len(due) == 0 {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		var senders errgroup.Group
		senders.SetLimit(32)
		for _, row := range due {
			senders.Go(func() error { return t.send(row) })
		}
		if err := senders.Wait(); err != nil {
			return err
		}
		if err := t.record(due); err != nil {
			return err
		}
	}
}

func (t *table) due() (due []*tableRow, err error) {
	rows, err := t.db.Query(`SELECT id, key, path, body FROM outbox WHERE due <= unixepoch() ORDER BY due LIMIT 500`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		row := new(tableRow)
		if err := rows.Scan(&row.id, &row.Key, &row.Path, (*[]byte)(&row.Body)); err != nil {
			return nil, err
		}
		due = append(due, row)
	}
	return due, rows.Err()
}

func (t *table) send(row *tableRow) error {
	id, now := strconv.FormatInt(row.id, 10), time.Now()
	signature, err := t.signer.Sign(id, now, row.Body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(http.MethodPost, t.target+row.Path, bytes.NewReader(row.Body))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Idempotency-Key": {row.Key},
		"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)}, "Webhook-Signature": {signature},
	}
	if response, err := t.client.Do(request); err == nil {
		_, _ = io.Copy(io.Discard, response.Body) // only to keep the connection
		response.Body.Close()
		row.sent = response.StatusCode/100 == 2
	}
	return nil
}

func (t *table) record(rows []*tableRow) error {
	tx, err := t.db.Begin()
	if err != nil {
		return err
	}
	update, err := tx.Prepare(`UPDATE outbox SET due = IIF(?1, NULL, unixepoch() + 1), body = IIF(?1, NULL, body) WHERE id = ?2`)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if _, err := update.Exec(row.sent, row.id); err != nil {
			return err
		}
	}
	return tx.Commit()
}
