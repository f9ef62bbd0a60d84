package api

import (
	"context"

	"github.com/centrifugal/protocol"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/wire"
)

type clientInfo struct {
	User     string         `json:"user"`
	Client   string         `json:"client"`
	ConnInfo jsontext.Value `json:"conn_info,omitzero"`
	ChanInfo jsontext.Value `json:"chan_info,omitzero"`
}

func infoOf(info *protocol.ClientInfo) *clientInfo {
	if info == nil {
		return nil
	}
	return &clientInfo{info.User, info.Client, jsontext.Value(info.ConnInfo), jsontext.Value(info.ChanInfo)}
}

// writing passes payloads on as they were published.
var writing = json.JoinOptions(reading, jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true))

type history struct {
	params
	Channel string        `json:"channel"`
	Limit   int           `json:"limit"`
	Since   *hub.Position `json:"since"`
	Reverse bool          `json:"reverse"`
}

func (h *history) run(ctx context.Context, s *Server, room int) ([]byte, error) {
	messages, top, err := s.Hub.History(ctx, hub.HistoryQuery{Channel: h.Channel, Since: h.Since, Limit: h.Limit, Reverse: h.Reverse, MaxBytes: room})
	if err != nil {
		return nil, err
	}
	type publication struct {
		Data   jsontext.Value    `json:"data,omitzero"`
		Binary []byte            `json:"b64data,omitzero"`
		Info   *clientInfo       `json:"info,omitzero"`
		Offset uint64            `json:"offset,omitzero"`
		Tags   map[string]string `json:"tags,omitempty"`
	}
	publications := make([]publication, len(messages))
	for i, p := range messages {
		if publications[i] = (publication{Info: infoOf(p.Info), Offset: p.Offset, Tags: p.Tags}); wire.IsJSON(p.Data) {
			publications[i].Data = p.Data
		} else {
			publications[i].Binary = p.Data
		}
	}
	return json.Marshal(struct {
		Publications []publication `json:"publications"`
		hub.Position
	}{publications, top}, writing)
}

type historyRemove struct {
	params
	Channel string `json:"channel"`
}

func (h *historyRemove) run(ctx context.Context, s *Server, _ int) ([]byte, error) {
	return emptyResult, s.Hub.RemoveHistory(ctx, h.Channel)
}

type presence struct {
	params
	Channel string `json:"channel"`
}

func (p *presence) run(ctx context.Context, s *Server, room int) ([]byte, error) {
	present, err := s.Hub.Presence(ctx, p.Channel, room)
	if err != nil {
		return nil, err
	}
	clients := make(map[string]*clientInfo, len(present))
	for id, info := range present {
		clients[id] = infoOf(info)
	}
	return json.Marshal(map[string]map[string]*clientInfo{"presence": clients}, writing)
}

type presenceStats struct {
	params
	Channel string `json:"channel"`
}

func (p *presenceStats) run(ctx context.Context, s *Server, _ int) ([]byte, error) {
	stats, err := s.Hub.PresenceStats(ctx, p.Channel)
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]uint32{"num_clients": stats.NumClients, "num_users": stats.NumUsers}, json.Deterministic(true))
}

type channels struct {
	params
	Pattern string `json:"pattern"` // with * and ?
}

func (c *channels) run(ctx context.Context, s *Server, room int) ([]byte, error) {
	counts, err := s.Hub.Channels(ctx, c.Pattern, room)
	if err != nil {
		return nil, err
	}
	type channelInfo struct {
		NumClients int `json:"num_clients"`
	}
	found := make(map[string]channelInfo, len(counts))
	for name, clients := range counts {
		found[name] = channelInfo{clients}
	}
	return json.Marshal(map[string]map[string]channelInfo{"channels": found}, json.Deterministic(true))
}

type info struct{ params }

func (*info) run(ctx context.Context, s *Server, _ int) ([]byte, error) {
	nodes, err := s.Hub.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string][]hub.Node{"nodes": nodes})
}
