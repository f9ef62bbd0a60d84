package cache

import (
	"encoding/binary"
	"time"

	"github.com/weirproject/weir/internal/links/link"
)

// Entry is what a redirect needs to know of a link; "" stands for no link. It is
// one string, so a million of them cost little memory and garbage collection.
//
//	bytes  8   8           4            1      2           rest
//	       id  expires_at  fresh until  flags  key length  key, URL
type Entry string

const (
	expiresAt   = 8
	freshAt     = 16
	flagsAt     = 20
	keyLengthAt = 21
	entryHead   = 23
)

const (
	flagDropQuery = 1 << iota
	flagLimited
	flagSpent
)

func newEntry(key string, l *link.Link, freshUntil time.Time) Entry {
	var expires int64
	if !l.ExpiresAt.IsZero() {
		expires = l.ExpiresAt.UnixMilli()
	}
	var head [entryHead]byte
	binary.LittleEndian.PutUint64(head[:], l.ID)
	binary.LittleEndian.PutUint64(head[expiresAt:], uint64(expires))
	binary.LittleEndian.PutUint32(head[freshAt:], uint32(freshUntil.Unix()))
	binary.LittleEndian.PutUint16(head[keyLengthAt:], uint16(len(key)))
	if l.DropQuery {
		head[flagsAt] |= flagDropQuery
	}
	if l.MaxClicks > 0 {
		head[flagsAt] |= flagLimited
	}
	if l.Spent() {
		head[flagsAt] |= flagSpent
	}
	return Entry(string(head[:]) + key + l.URL)
}

// ID returns the link's ID.
func (e Entry) ID() uint64 { return binary.LittleEndian.Uint64([]byte(e[:expiresAt])) }

// URL returns the target.
func (e Entry) URL() string { return string(e[e.keyEnd():]) }

// DropsQuery reports whether the visitor's query stays behind.
func (e Entry) DropsQuery() bool { return e[flagsAt]&flagDropQuery != 0 }

// Limited reports whether each click must first be taken in the database.
func (e Entry) Limited() bool { return e[flagsAt]&flagLimited != 0 }

// Gone reports whether the link has expired, or is known to have no click left.
func (e Entry) Gone(now time.Time) bool {
	expires := int64(binary.LittleEndian.Uint64([]byte(e[expiresAt:freshAt])))
	return e[flagsAt]&flagSpent != 0 || (expires != 0 && now.UnixMilli() >= expires)
}

func (e Entry) keyEnd() int {
	return entryHead + int(binary.LittleEndian.Uint16([]byte(e[keyLengthAt:entryHead])))
}

func (e Entry) key() string { return string(e[entryHead:e.keyEnd()]) }

// isFor reports whether bytes from outside the process are an entry for key.
func (e Entry) isFor(key string) bool {
	return len(e) > entryHead && e.keyEnd() < len(e) && e.key() == key
}

func (e Entry) stale(now time.Time) bool {
	return uint32(now.Unix()) > binary.LittleEndian.Uint32([]byte(e[freshAt:flagsAt]))
}

func (e Entry) freshUntil(t time.Time) Entry {
	var until [4]byte
	binary.LittleEndian.PutUint32(until[:], uint32(t.Unix()))
	return e[:freshAt] + Entry(until[:]) + e[flagsAt:]
}
