package guardhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/weirproject/weir/guard"
)

// upload is a request body that comes from elsewhere, such as our own client.
// Neither its pace nor its failure is the dependency's doing.
type upload struct {
	exchange *exchange
	body     io.ReadCloser
	unwatch  func() bool
	err      atomic.Pointer[error]
	closed   atomic.Bool
}

func startUpload(x *exchange, body io.ReadCloser) *upload {
	u := &upload{exchange: x, body: body}
	// net/http does not return from a cancelled request while Read is blocked.
	u.unwatch = context.AfterFunc(x.Context, func() { _ = u.close() })
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	x := u.exchange
	x.permit.Pause()
	n, err := u.body.Read(p)
	if x.Err() == nil { // otherwise time ran out on our side's turn
		x.permit.Resume()
		if err != nil && err != io.EOF {
			u.err.Store(&err)
		}
	}
	return n, err
}

func (u *upload) Close() error {
	u.unwatch()
	return u.close()
}

func (u *upload) close() error {
	if u.closed.Swap(true) {
		return nil
	}
	return u.body.Close()
}

// failure returns the error that the body failed with, if any. u may be nil.
func (u *upload) failure() error {
	if u == nil || u.err.Load() == nil {
		return nil
	}
	err := *u.err.Load()
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return guard.Fail(guard.TooLarge, err)
	}
	return guard.Fail(guard.Invalid, err)
}
