package guard

import "time"

// PoolStats describes the connections behind a guard, as an adapter reports
// them. Counts are since the pool was made; what a pool cannot tell is zero.
type PoolStats struct {
	Size int // the most that may be open to one server
	Open int
	Idle int

	Uses   uint64 // times a call needed a connection
	Opened uint64 // connections made; all other uses were of a kept one
	Stale  uint64 // kept connections that turned out to be closed

	Waits  uint64        // calls that had a slot but waited for a connection
	Waited time.Duration // how long, in all

	Ended     uint64 // cancelled SQL statements that were ended on the server
	Abandoned uint64 // those that could not be, and may still run there
}
