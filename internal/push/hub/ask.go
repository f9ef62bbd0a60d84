package hub

import (
	"context"
	"errors"

	"github.com/centrifugal/protocol"
	"github.com/go-json-experiment/json"

	"github.com/weirproject/weir/internal/push/route"
	"github.com/weirproject/weir/internal/push/wire"
)

var allNodes = route.Name{Kind: route.AllNodes}

// question is something that each node concerned answers for itself. One of its
// first members is set.
type question struct {
	Order       *Order  `json:",omitzero"`
	Presence    string  `json:",omitzero"` // a channel
	Present     string  `json:",omitzero"` // a channel, for its users only
	Pattern     *string `json:",omitzero"` // of channels
	Connections string  `json:",omitzero"` // a user
	Info        bool    `json:",omitzero"`

	Limit int `json:",omitzero"`
}

type answer struct {
	Err         *wire.Error                     `json:",omitzero"`
	Presence    map[string]*protocol.ClientInfo `json:",omitzero"`
	Counts      map[string]int                  `json:",omitzero"` // connections, by user or by channel
	Connections []Connection                    `json:",omitzero"`
	Node        Node                            `json:",omitzero"`
}

// ask returns this node's answer, and then those of the others that hold name.
func (h *Hub) ask(ctx context.Context, name route.Name, q question) ([]answer, error) {
	own, err := h.answer(ctx, q)
	answers := []answer{own}
	if h.router == nil || err != nil && q.Order == nil {
		return answers, err
	}
	encoded, unasked := json.Marshal(q)
	if unasked != nil {
		return nil, unasked
	}
	replies, unanswered := h.router.Ask(ctx, name, encoded)
	for _, reply := range replies {
		var a answer
		if err = errors.Join(err, json.Unmarshal(reply, &a)); a.Err != nil {
			err = errors.Join(err, a.Err)
		}
		answers = append(answers, a)
	}
	return answers, errors.Join(err, unanswered)
}

func (h *Hub) answer(ctx context.Context, q question) (a answer, err error) {
	switch {
	case q.Order != nil:
		err = h.obey(ctx, *q.Order)
	case q.Pattern != nil:
		a.Counts, err = h.channelsHere(*q.Pattern, q.Limit)
	case q.Connections != "":
		a.Connections = describe(h.users.sessions(q.Connections), q.Limit)
	case q.Info:
		a.Node = h.node()
	case q.Present != "":
		a.Counts, err = h.usersHere(q.Present)
	default:
		a.Presence, err = h.presenceHere(q.Presence, q.Limit)
	}
	return a, err
}

func (h *Hub) answerNode(ctx context.Context, encoded []byte) []byte {
	var q question
	var a answer
	err := json.Unmarshal(encoded, &q)
	if err == nil {
		a, err = h.answer(ctx, q)
	}
	if err != nil {
		a = answer{Err: wire.ErrorOf(err)}
	}
	reply, _ := json.Marshal(a) // the asker takes a broken answer as an error
	return reply
}

func sumCounts(answers []answer) map[string]int {
	sum := map[string]int{}
	for _, a := range answers {
		for name, count := range a.Counts {
			sum[name] += count
		}
	}
	return sum
}
