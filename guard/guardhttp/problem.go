package guardhttp

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/weirproject/weir/guard"
)

// ProblemContentType is the media type of a [Problem].
const ProblemContentType = "application/problem+json"

// statusClientLeft is nginx's status for a caller that left. Only logs see it.
const statusClientLeft = 499

// Problem is an RFC 9457 problem document. It is also an error that carries
// its outcome.
type Problem struct {
	Title   string `json:"title"`
	Status  int    `json:"status"`
	Detail  string `json:"detail,omitempty"`
	Outcome string `json:"outcome"`
	Part    string `json:"part,omitempty"` // the piece of a composed answer that failed

	// RetryAfter is sent as a header, in whole seconds, with 429 and 503.
	RetryAfter time.Duration `json:"-"`

	outcome guard.Outcome
}

// NewProblem returns the problem for an outcome, with the status from
// [StatusOf]. The client reads detail, so it must name nothing internal.
func NewProblem(outcome guard.Outcome, detail string) *Problem {
	p := &Problem{Detail: detail, Outcome: outcome.String(), outcome: outcome}
	return p.WithStatus(StatusOf(outcome))
}

// ProblemOf returns the problem in err's chain, or else one that tells err's
// outcome and hides its text, which may hold an address or a query.
func ProblemOf(err error) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	p := NewProblem(guard.OutcomeOf(err), "")
	if e, ok := errors.AsType[*guard.Error](err); ok {
		p.RetryAfter = e.RetryAfter
	}
	return p
}

// WithStatus sets the status, for an outcome that has several, and returns p.
func (p *Problem) WithStatus(status int) *Problem {
	p.Status, p.Title = status, http.StatusText(status)
	return p
}

func (p *Problem) Error() string {
	if p.Detail == "" {
		return p.Outcome
	}
	return p.Detail
}

// Unwrap lets [guard.OutcomeOf] find the outcome.
func (p *Problem) Unwrap() error {
	return &guard.Error{Outcome: p.outcome, RetryAfter: p.RetryAfter}
}

// RetryAfterHeader returns the value of the Retry-After header, or "" for a
// status that has none.
func (p *Problem) RetryAfterHeader() string {
	if p.Status != http.StatusTooManyRequests && p.Status != http.StatusServiceUnavailable {
		return ""
	}
	return strconv.Itoa(max(1, int((p.RetryAfter+time.Second-1)/time.Second)))
}

// Body returns the document as JSON.
func (p *Problem) Body() []byte {
	body, _ := json.Marshal(p) // strings and an int cannot fail
	return append(body, '\n')
}

// Write sends the problem as the whole answer.
func (p *Problem) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", ProblemContentType)
	if after := p.RetryAfterHeader(); after != "" {
		w.Header().Set("Retry-After", after)
	}
	w.WriteHeader(p.Status)
	_, _ = w.Write(p.Body()) // a client that left cannot be told
}

// StatusOf returns the HTTP status that answers an outcome. Declined is 502:
// only the caller knows whether a dependency's "no" means 404 or 409.
func StatusOf(outcome guard.Outcome) int {
	switch outcome {
	case guard.OK:
		return http.StatusOK
	case guard.Invalid:
		return http.StatusBadRequest
	case guard.Unauthenticated:
		return http.StatusUnauthorized
	case guard.Forbidden:
		return http.StatusForbidden
	case guard.TooLarge:
		return http.StatusRequestEntityTooLarge
	case guard.Canceled:
		return statusClientLeft
	case guard.Overloaded, guard.RateLimited:
		return http.StatusTooManyRequests
	case guard.BudgetExhausted, guard.Timeout:
		return http.StatusGatewayTimeout
	case guard.DependencyBusy, guard.DependencyUnavailable, guard.SwitchedOff:
		return http.StatusServiceUnavailable
	default:
		return http.StatusBadGateway
	}
}
