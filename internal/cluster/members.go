package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirproject/weir/internal/store"
	"github.com/weirproject/weir/internal/telemetry"
)

const (
	heartbeat = time.Second
	// silence is how long a node stays a member without a heartbeat.
	silence = 5 * time.Second
	// listTimeout lets an operator see this node's state while the database hangs.
	listTimeout = 2 * time.Second
	// databaseNow spares the nodes from agreeing on the time.
	databaseNow = `(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)`
)

// Node is what a member says about itself.
type Node struct {
	ID           string                 `json:"id"`
	Host         string                 `json:"host"`
	Version      string                 `json:"version"`
	Services     []string               `json:"services"`
	Redis        bool                   `json:"redis"`
	StartedAt    time.Time              `json:"started_at"`
	ReportedAt   time.Time              `json:"reported_at"`
	Draining     bool                   `json:"draining"`
	Dependencies []telemetry.Dependency `json:"dependencies"`
	Traffic      []telemetry.Traffic    `json:"traffic"`
}

// Members lists the nodes on one store. Nothing that serves traffic depends on it.
type Members struct {
	db   *store.DB
	self func() Node
}

// Join makes this node a member. self returns its present state.
func Join(ctx context.Context, db *store.DB, self func() Node) (*Members, error) {
	m := &Members{db, self}
	if !db.Shared() {
		return m, nil
	}
	if err := m.report(ctx); err != nil {
		return nil, fmt.Errorf("joining the cluster: %w", err)
	}
	if err := m.refuseSplitPush(ctx); err != nil {
		m.Leave()
		return nil, err
	}
	return m, nil
}

// refuseSplitPush stops a second push node that could not reach the first one's
// clients. A rival that was killed is waited out; one that reports again is alive.
func (m *Members) refuseSplitPush(ctx context.Context) error {
	self := m.self()
	first := map[string]time.Time{}
	for slices.Contains(self.Services, "push") {
		others, err := m.others(ctx)
		if err != nil {
			return fmt.Errorf("joining the cluster: %w", err)
		}
		rivals := slices.DeleteFunc(others, func(n Node) bool {
			return !slices.Contains(n.Services, "push") || n.Redis && self.Redis
		})
		if len(rivals) == 0 {
			break
		}
		for _, rival := range rivals {
			if seen, ok := first[rival.ID]; ok && !seen.Equal(rival.ReportedAt) {
				return fmt.Errorf("node %s on %s already serves push on this database; several push nodes all need `redis`", rival.ID, rival.Host)
			}
			first[rival.ID] = rival.ReportedAt
		}
		if pause(ctx, heartbeat/4); self.StartedAt.Before(rivals[0].StartedAt) {
			_ = m.report(ctx) // of two that start together, this tells the later one to give way
		}
	}
	return nil
}

// Run reports this node's state until ctx ends.
func (m *Members) Run(ctx context.Context) {
	for m.db.Shared() && ctx.Err() == nil {
		_ = m.report(ctx) // the change log's poll tells of an outage, and the next beat mends this
		pause(ctx, heartbeat)
	}
}

// Leave takes this node off the list now, and not only after its silence.
func (m *Members) Leave() {
	if !m.db.Shared() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), heartbeat)
	defer cancel()
	_ = m.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		_, err := tx.Exec(ctx, `DELETE FROM nodes WHERE id = ? OR seen_at < `+databaseNow+` - ?`, m.self().ID, time.Hour.Milliseconds())
		return err
	})
}

func (m *Members) report(ctx context.Context) error {
	self := m.self()
	report, err := json.Marshal(self)
	if err != nil {
		return err
	}
	return m.db.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO nodes (id, seen_at, report) VALUES (?, `+databaseNow+`, ?)
			ON DUPLICATE KEY UPDATE seen_at = VALUES(seen_at), report = VALUES(report)`, self.ID, report)
		return err
	})
}

// List returns this node and then the others. With the database down it returns
// this node alone, and the error.
func (m *Members) List(ctx context.Context) ([]Node, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	others, err := m.others(ctx)
	slices.SortFunc(others, func(a, b Node) int { return strings.Compare(a.Host+a.ID, b.Host+b.ID) })
	return append([]Node{m.self()}, others...), err
}

func (m *Members) others(ctx context.Context) (nodes []Node, err error) {
	if !m.db.Shared() {
		return nil, nil
	}
	err = store.Each(ctx, m.db, `SELECT report FROM nodes WHERE id <> ? AND seen_at > `+databaseNow+` - ?`,
		[]any{m.self().ID, silence.Milliseconds()}, func(row store.Row) error {
			var report []byte
			if err := row.Scan(&report); err != nil {
				return err
			}
			nodes = append(nodes, Node{})
			return json.Unmarshal(report, &nodes[len(nodes)-1])
		})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}
