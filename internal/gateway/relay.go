package gateway

import (
	"errors"
	"io"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/listen"
	"github.com/weirproject/weir/internal/source"
)

const relayBufferSize = 64 << 10

var (
	relayBuffers = sync.Pool{New: func() any { return new([relayBufferSize]byte) }}
	errUpgrade   = errors.New("the source switched protocols unasked")
)

// passedOn is a source's failure that the client got whole, as its answer.
type passedOn struct{ error }

func (p passedOn) Unwrap() error { return p.error }

// relay sends a proxy's answer to the client. progress is nil unless an upload has it.
func (v *visit) relay(response *http.Response, progress *listen.Progress) (err error) {
	if response.StatusCode < http.StatusOK {
		return errUpgrade
	}
	v.answerBegan = time.Now()
	buffer := relayBuffers.Get().(*[relayBufferSize]byte)
	defer relayBuffers.Put(buffer)

	// Most answers come in one read. One of unknown length may be events, which are long in coming.
	var first int
	if response.ContentLength >= 0 {
		if first, err = response.Body.Read(buffer[:]); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	v.copyHeaders(response)
	v.status = response.StatusCode
	v.w.WriteHeader(v.status)
	switch {
	case err != nil && progress == nil && time.Since(v.arrived) < v.route.gateway.Timeouts.Read:
		v.allowForWriting()
		err = guard.Fail(guard.Canceled, listen.WriteWhole(v.w, v.r, buffer[:first]))
	case progress == nil:
		progress = listen.NewProgress(v.w, v.r, v.route.gateway.Timeouts)
		defer progress.Finish()
		fallthrough
	default:
		err = stream(progress, response, buffer[:], first)
	}
	if err == nil && v.status >= http.StatusBadRequest {
		return passedOn{guardhttp.ErrorOf(response)}
	}
	return err
}

// stream sends the first bytes, which are in buffer, and then each piece as it comes.
func stream(to *listen.Progress, response *http.Response, buffer []byte, first int) (readErr error) {
	for n := first; ; n, readErr = response.Body.Read(buffer) {
		var err error
		if n > 0 {
			_, err = to.Write(buffer[:n])
		}
		if err == nil && readErr == nil {
			err = to.FlushError()
		}
		switch {
		case err != nil:
			return guard.Fail(guard.Canceled, err)
		case readErr == io.EOF:
			return nil
		case readErr != nil:
			return readErr
		}
	}
}

func (v *visit) copyHeaders(response *http.Response) {
	for _, line := range response.Header["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			response.Header.Del(textproto.TrimString(name))
		}
	}
	header, ownCORS := v.w.Header(), v.route.table.config.CORS != nil
	for name, values := range response.Header {
		switch {
		case source.IsHopHeader(name), ownCORS && strings.HasPrefix(name, "Access-Control-"):
		case header[name] != nil:
			header[name] = slices.Concat(header[name], values)
		default:
			header[name] = values
		}
	}
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // or net/http would guess one
	}
	if response.StatusCode < http.StatusBadRequest {
		v.addResponseHeaders()
	}
}
