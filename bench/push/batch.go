package push

import (
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// peerBatch is a call to /api/batch, as the peers read it.
type peerBatch struct {
	Commands []struct {
		Publish struct {
			Channel string         `json:"channel"`
			Data    jsontext.Value `json:"data"`
		} `json:"publish"`
	} `json:"commands"`
}

// accept answers that every command was published.
func (b *peerBatch) accept(w http.ResponseWriter) {
	replies := strings.TrimSuffix(strings.Repeat(`{"publish":{}},`, len(b.Commands)), ",")
	_, _ = io.WriteString(w, `{"replies":[`+replies+`]}`) // the caller checks what it gets
}
