package admin

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
)

// Invalid returns a 400.
func Invalid(format string, args ...any) *guardhttp.Problem {
	return guardhttp.NewProblem(guard.Invalid, fmt.Sprintf(format, args...))
}

// NotFound returns a 404.
func NotFound(format string, args ...any) *guardhttp.Problem {
	return guardhttp.NewProblem(guard.Declined, fmt.Sprintf(format, args...)).WithStatus(http.StatusNotFound)
}

// Conflict returns a 409.
func Conflict(format string, args ...any) *guardhttp.Problem {
	return guardhttp.NewProblem(guard.Declined, fmt.Sprintf(format, args...)).WithStatus(http.StatusConflict)
}

// BrokenBody returns the answer to a body whose read failed with err.
func BrokenBody(err error) *guardhttp.Problem {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return Invalid("the body did not arrive in time").WithStatus(http.StatusRequestTimeout)
	}
	return Invalid("the body did not arrive whole")
}

// Problem gives a guardhttp.Problem the methods that huma asks of an error.
type Problem guardhttp.Problem

func (p *Problem) Error() string { return p.Detail }

// GetStatus returns the HTTP status.
func (p *Problem) GetStatus() int { return p.Status }

// ContentType returns the media type of a problem document.
func (*Problem) ContentType(string) string { return guardhttp.ProblemContentType }

// GetHeaders returns Retry-After, where the status has it.
func (p *Problem) GetHeaders() http.Header {
	if after := (*guardhttp.Problem)(p).RetryAfterHeader(); after != "" {
		return http.Header{"Retry-After": {after}}
	}
	return nil
}

func humaError(p *guardhttp.Problem) *Problem { return (*Problem)(p) }

// describeErrors makes huma's own refusals speak the outcome vocabulary. huma
// offers only a global for that.
var describeErrors = sync.OnceFunc(func() {
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		if message == "cannot read request body" { // huma calls that a 500
			return humaError(BrokenBody(errors.Join(causes...)))
		}
		if details := describeCauses(causes); details != "" {
			message = details
		}
		switch {
		case status == http.StatusUnprocessableEntity:
			return humaError(guardhttp.NewProblem(guard.Invalid, message))
		case status == http.StatusRequestEntityTooLarge:
			return humaError(guardhttp.NewProblem(guard.TooLarge, message))
		case status >= http.StatusInternalServerError:
			return humaError(guardhttp.NewProblem(guard.DependencyFailed, "").WithStatus(status))
		default:
			return humaError(guardhttp.NewProblem(guard.Invalid, message).WithStatus(status))
		}
	}
})

// describeCauses leaves out the refused values, which may be a whole body.
func describeCauses(causes []error) string {
	const most = 5
	var details []string
	for _, cause := range causes[:min(len(causes), most)] {
		if detailer, ok := cause.(huma.ErrorDetailer); ok {
			detail := detailer.ErrorDetail()
			details = append(details, strings.TrimPrefix(detail.Location+": "+detail.Message, ": "))
		} else if cause != nil {
			details = append(details, cause.Error())
		}
	}
	return strings.Join(details, "; ")
}
