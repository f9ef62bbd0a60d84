package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/gateway/rawjson"
)

var (
	errBodyNotJSON = guardhttp.NewProblem(guard.Invalid, "the body must be JSON in UTF-8, with no name twice in an object")
	errBodyCut     = guardhttp.NewProblem(guard.Invalid, "the body ended early")
	errBodyLate    = guardhttp.NewProblem(guard.BudgetExhausted, "the body did not arrive in time").WithStatus(http.StatusRequestTimeout)
	errBodyType    = guardhttp.NewProblem(guard.Invalid, "Content-Type must be application/json").WithStatus(http.StatusUnsupportedMediaType)
)

func (v *visit) bodyTooLarge() error {
	return guardhttp.NewProblem(guard.TooLarge, fmt.Sprintf("the body is larger than %s", v.route.limits.MaxBody))
}

// readBody spends the budget, so a slow upload holds its slot no longer than
// any other request.
func (v *visit) readBody(ctx context.Context) (body []byte, err error) {
	// Another site can post a form with the user's cookie. It must not come out as JSON.
	if v.route.usesCookie && !isJSONType(v.r.Header.Get("Content-Type")) {
		return nil, errBodyType
	}
	control := http.NewResponseController(v.w)
	if v.deadline.Sub(v.arrived) < v.route.gateway.Timeouts.Read {
		_ = control.SetReadDeadline(v.deadline) // fails only on a closed connection, as the read will
	}
	if v.bodyRoom, err = v.route.table.bodies.Take(ctx, v.r, int64(v.route.limits.MaxBody)); err != nil {
		return nil, err
	}
	body, err = io.ReadAll(http.MaxBytesReader(v.w, v.r.Body, int64(v.route.limits.MaxBody)))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, v.bodyTooLarge()
	}
	switch body = rawjson.Trim(body); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, errBodyLate
	case err != nil:
		return nil, errBodyCut
	case len(body) == 0:
		body = nil
	case !rawjson.ValidStrict(body):
		return nil, errBodyNotJSON
	}
	_ = control.SetReadDeadline(time.Time{}) // or its passing would look like the client leaving
	return body, nil
}

func isJSONType(contentType string) bool {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}
