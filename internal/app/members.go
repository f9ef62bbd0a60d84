package app

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/console"
	"github.com/weirproject/weir/internal/datadir"
	"github.com/weirproject/weir/internal/telemetry"
)

// NodeList is every node with the live state of its dependencies.
type NodeList struct {
	Nodes   []cluster.Node `json:"nodes" doc:"The node that answers comes first"`
	Partial bool           `json:"partial" doc:"The database is down, so the other nodes are not known"`
}

func (a *App) join(ctx context.Context) error {
	host, _ := os.Hostname() // only a label
	// The id outlives a restart, and differs in a copy of the data folder.
	random, err := a.options.Data.Secret(datadir.NodeID)
	if err != nil {
		return err
	}
	folder, err := filepath.Abs(string(a.options.Data))
	if err != nil {
		return err
	}
	id := sha256.Sum256([]byte(random + host + folder))
	a.nodeID = hex.EncodeToString(id[:6])
	self := cluster.Node{
		ID: a.nodeID, Host: host, Version: a.options.Version, Redis: a.redis != nil, StartedAt: time.Now().UTC(),
		Services: slices.DeleteFunc(ServiceNames(), func(name string) bool { return !a.runs(name) }),
	}
	members, err := cluster.Join(ctx, a.db, func() cluster.Node {
		node := self
		node.ReportedAt, node.Draining, node.Dependencies = time.Now().UTC(), !a.drainer.Ready(), a.guards.Dependencies()
		node.Traffic = telemetry.ReadTraffic(a.metrics)
		return node
	})
	if err != nil {
		return err
	}
	a.onClose(members.Leave)
	a.loops.Go(func() { members.Run(ctx) })
	console.Register(a.api, members)
	admin.Register(a.api, admin.ScopeRead, huma.Operation{
		OperationID: "list-sources", Method: http.MethodGet, Path: "/api/sources", Tags: []string{"node"},
		Summary: "Show each dependency's live state, on every node",
	}, func(ctx context.Context, _ *struct{}) (*admin.Body[NodeList], error) {
		nodes, err := members.List(ctx)
		return &admin.Body[NodeList]{Body: NodeList{nodes, err != nil}}, nil
	})
	return nil
}
