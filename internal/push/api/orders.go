package api

import (
	"context"

	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/wire"
)

type subscribe struct {
	params
	hub.Grant
	User         string        `json:"user"`
	Client       string        `json:"client"`
	Channel      string        `json:"channel"`
	RecoverSince *hub.Position `json:"recover_since"`
}

func (c *subscribe) run(ctx context.Context, s *Server, _ int) ([]byte, error) {
	return emptyResult, s.Hub.Give(ctx, hub.Order{
		Action: hub.Subscribe, User: c.User, Client: c.Client, Channel: c.Channel, Grant: c.Grant, From: c.RecoverSince,
	})
}

type unsubscribe struct {
	params
	User    string `json:"user"`
	Client  string `json:"client"`
	Channel string `json:"channel"`
	Revoke  bool   `json:"revoke"`
}

func (c *unsubscribe) run(ctx context.Context, s *Server, _ int) ([]byte, error) {
	return emptyResult, s.Hub.Give(ctx, hub.Order{Action: hub.Unsubscribe, User: c.User, Client: c.Client, Channel: c.Channel, Revoke: c.Revoke})
}

type disconnect struct {
	params
	User       string      `json:"user"`
	Client     string      `json:"client"`
	Whitelist  []string    `json:"whitelist"`
	Disconnect *closeFrame `json:"disconnect"`
	Revoke     bool        `json:"revoke"`

	// gocent v3 sends these two under their Go names.
	GocentDisconnect *closeFrame `json:"Disconnect"`
	GocentWhitelist  []string    `json:"ClientWhitelist"`
}

type closeFrame struct {
	Code   uint16 `json:"code"`
	Reason string `json:"reason"`
}

func (c *disconnect) run(ctx context.Context, s *Server, _ int) ([]byte, error) {
	order := hub.Order{
		Action: hub.Disconnect, User: c.User, Client: c.Client, Spare: append(c.Whitelist, c.GocentWhitelist...),
		Reason: wire.DisconnectForced, Revoke: c.Revoke,
	}
	for _, frame := range []*closeFrame{c.GocentDisconnect, c.Disconnect} {
		if frame == nil {
			continue
		}
		if frame.Code != 0 {
			order.Reason.Code = frame.Code
		}
		if order.Reason.Text = frame.Reason; order.Reason.Code < 3000 || order.Reason.Code > 4999 || len(frame.Reason) > wire.MaxReasonBytes {
			return nil, wire.ErrBadRequest.Because("disconnect takes a code from 3000 to 4999, and a reason of at most %d bytes", wire.MaxReasonBytes)
		}
	}
	return emptyResult, s.Hub.Give(ctx, order)
}
