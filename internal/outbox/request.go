package outbox

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/source"
)

// The widths of their columns.
const (
	maxPathBytes = 2048
	maxKeyBytes  = 255
)

// Request is a call to be made: a POST of Body to Path at an HTTP source.
type Request struct {
	Source         string
	Path           string // escaped, with any query
	Lane           string // empty: Light
	IdempotencyKey string // optional; unique within the source
	Body           []byte // JSON, or empty
}

func (s *Service) check(r *Request) error {
	switch key := r.IdempotencyKey; {
	case r.Source == "":
		return admin.Invalid("source is required")
	case !s.isHTTPSource(r.Source):
		return admin.Invalid("no HTTP source is named %.100q", r.Source)
	case !slices.Contains(s.laneNames, r.Lane):
		return admin.Invalid("no lane is named %.100q; there are %s", r.Lane, strings.Join(s.laneNames, ", "))
	case len(r.Path) > maxPathBytes:
		return admin.Invalid("the path is longer than %d bytes", maxPathBytes)
	case len(key) > maxKeyBytes:
		return admin.Invalid("idempotency_key is longer than %d bytes", maxKeyBytes)
	case strings.ContainsFunc(key, unicode.IsControl) || key != strings.Trim(key, " "):
		return admin.Invalid("idempotency_key is sent as a header, so it cannot hold a control character or have a space at either end")
	case len(r.Body) > int(s.config.MaxBody):
		return s.tooLarge()
	}
	if err := source.CheckTarget(r.Path); err != nil {
		return admin.Invalid("%v", err)
	}
	return nil
}

func (s *Service) tooLarge() error {
	return guardhttp.NewProblem(guard.TooLarge, fmt.Sprintf("the body is larger than outbox.max_body, %v", s.config.MaxBody))
}

func (s *Service) isHTTPSource(name string) bool {
	src, ok := s.sources.Acquire(name)
	if !ok {
		return false
	}
	defer src.Release()
	return src.HTTP != nil
}

// fingerprint tells a repeated request from another one under the same key,
// after the body is gone.
func (r *Request) fingerprint() int64 {
	if r.IdempotencyKey == "" {
		return 0
	}
	hash := sha256.New()
	hash.Write([]byte(r.Path + " "))
	hash.Write(r.Body)
	return int64(binary.BigEndian.Uint64(hash.Sum(nil)))
}
