package gateway

import (
	"net/http"
	"sync"
	"time"

	"github.com/weirproject/weir/internal/listen"
)

// upload is a client's body on its way through a proxy. The transport reads and
// closes it from goroutines of its own, which may outlive the handler.
type upload struct {
	progress *listen.Progress

	reading sync.Mutex
	closed  bool
}

func newUpload(progress *listen.Progress) *upload {
	// A source may answer while it is still being sent to. HTTP/2 always allows that.
	_ = http.NewResponseController(progress).EnableFullDuplex()
	return &upload{progress: progress}
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.closed {
		return 0, http.ErrBodyReadAfterClose
	}
	return u.progress.Read(p)
}

// Close ends a Read that waits for the client, and returns when none can
// follow. What is left of the body is the server's to discard.
func (u *upload) Close() error {
	for !u.reading.TryLock() {
		_ = http.NewResponseController(u.progress).SetReadDeadline(time.Now()) // a closed connection ends the read too
		time.Sleep(time.Millisecond)
	}
	defer u.reading.Unlock()
	u.closed = true
	return nil
}
