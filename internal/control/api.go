package control

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/internal/admin"
)

// Terms is what any control may be set with.
type Terms struct {
	For    string `json:"for,omitempty" example:"15m" doc:"How long it lasts; absent, until it is lifted"`
	Reason string `json:"reason,omitempty" maxLength:"500"`
}

func (t Terms) origin(ctx context.Context) (Origin, error) {
	origin := Origin{By: admin.Caller(ctx), At: time.Now().UTC().Truncate(time.Millisecond), Reason: t.Reason}
	if t.For == "" {
		return origin, nil
	}
	lasts, err := time.ParseDuration(t.For)
	if err != nil || lasts <= 0 {
		return origin, admin.Invalid("for: %q is not a duration above zero, such as 15m", t.For)
	}
	origin.Until = origin.At.Add(lasts)
	return origin, nil
}

func callerNow(ctx context.Context) Origin { return Origin{By: admin.Caller(ctx), At: time.Now()} }

// RecordList is the latest changes, newest first.
type RecordList struct {
	Records []Record `json:"records"`
}

func operation(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, Tags: []string{"controls"}}
}

// Register adds the operations on controls to the admin API.
func (c *Controls) Register(api *admin.API) {
	read, write := admin.ScopeRead, admin.ScopeAdmin
	admin.Register(api, read, operation("list-switches", http.MethodGet, "/api/switches", "List the switches"), c.listSwitches)
	admin.Register(api, write, operation("set-switch", http.MethodPut, "/api/switches/{name}", "Turn a switch on or off"), c.setSwitch)
	admin.Register(api, read, operation("list-blocks", http.MethodGet, "/api/blocks", "List the blocks"), c.listBlocks)
	admin.Register(api, write, operation("add-block", http.MethodPost, "/api/blocks", "Block an address range or a user"), c.addBlock)
	admin.Register(api, write, operation("lift-block", http.MethodDelete, "/api/blocks", "Lift a block"), c.liftBlock)
	admin.Register(api, read, operation("get-back-off", http.MethodGet, "/api/backoff", "Show the back-off order"), c.getBackOff)
	admin.Register(api, write, operation("set-back-off", http.MethodPut, "/api/backoff", "Send a share of requests away"), c.setBackOff)
	admin.Register(api, write, operation("lift-back-off", http.MethodDelete, "/api/backoff", "Lift the back-off order"), c.liftBackOff)
	admin.Register(api, read, operation("list-control-records", http.MethodGet, "/api/controls/records", "List who changed what"),
		func(ctx context.Context, in *struct {
			Limit int `query:"limit" default:"100" minimum:"1" maximum:"10000"`
		}) (*admin.Body[RecordList], error) {
			records, err := c.records(ctx, in.Limit)
			return &admin.Body[RecordList]{Body: RecordList{records}}, err
		})
}
