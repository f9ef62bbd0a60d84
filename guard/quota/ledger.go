package quota

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed ledger.lua
var ledgerSource string

// leaving is the need of a node that wants no further share.
const leaving = -1

// ledger is one node's line to the record of leases in Redis.
type ledger struct {
	client   redis.Scripter
	script   *redis.Script
	key      string
	node     string
	lifetime time.Duration // of an entry that is not renewed
	sequence int
}

// claim is what a node declares. It has already stopped using what it does not keep.
type claim struct {
	kept, running int
	wanted        int // at least kept
	need          int
	total         int
}

// standing is the ledger's answer.
type standing struct {
	Granted    int      `json:"granted"`
	Total      int      `json:"total"` // the least that any node is configured with
	Rebuilding bool     `json:"rebuilding"`
	Turn       int      `json:"turn"` // goes up by one each lifetime
	Others     []demand `json:"others"`
}

func (l *ledger) renew(ctx context.Context, c claim) (standing, error) {
	l.sequence++
	var answer standing
	text, err := l.script.Run(ctx, l.client, []string{l.key},
		l.node, l.sequence, c.kept, c.running, c.wanted, c.need, c.total, l.lifetime.Milliseconds()).Text()
	if err == nil {
		err = json.Unmarshal([]byte(text), &answer)
	}
	if err != nil {
		return standing{}, fmt.Errorf("renewing %s: %w", l.key, err)
	}
	return answer, nil
}
