package outbox

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strconv"
	"time"
)

// id names a delivery: the microsecond of its acceptance, then random bits. So
// rows are appended in order of age, nodes need no shared counter, and a target
// never sees an id again after the store was replaced.
type id int64

const (
	idRandomBits  = 11
	acceptedAtSQL = `(id >> 11) / 1000` // in milliseconds
)

func firstIDAt(t time.Time) id { return id(t.UnixMicro() << idRandomBits) }

// next returns a new id that is greater than i.
func (i id) next(now time.Time) id {
	return max(i+1, firstIDAt(now)) + rand.N[id](1<<idRandomBits)
}

func (i id) acceptedAt() time.Time { return time.UnixMicro(int64(i >> idRandomBits)) }

func (i id) String() string { return hex.EncodeToString(binary.BigEndian.AppendUint64(nil, uint64(i))) }

// parseID returns 0, which no delivery has, for what is not an id.
func parseID(text string) (id, bool) {
	n, err := strconv.ParseUint(text, 16, 63)
	if err != nil {
		return 0, false
	}
	return id(n), true
}
