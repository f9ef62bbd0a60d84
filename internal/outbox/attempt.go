package outbox

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/source"
)

const (
	maxAnswerBytes = 4096     // kept of a failed attempt's answer
	maxDrainBytes  = 64 << 10 // read to keep the connection
)

// answer is how an attempt ended.
type answer struct {
	outcome    guard.Outcome
	status     int // 0 if there was no response
	text       []byte
	retryAfter time.Duration
}

func (a answer) accepted() bool { return a.status/100 == 2 }

// final reports whether asking again would get the same no.
func (a answer) final() bool {
	return a.status/100 == 4 && a.status != http.StatusRequestTimeout && a.status != http.StatusTooManyRequests
}

// withheld reports whether Weir itself stopped the attempt, which then does not count.
func (a answer) withheld() bool {
	switch a.outcome {
	case guard.DependencyBusy, guard.DependencyUnavailable, guard.SwitchedOff, guard.Canceled:
		return a.status == 0
	}
	return false
}

// attempt sends j once. A pause above zero is for its whole source.
func (s *Service) attempt(ctx context.Context, j *job) (r result, pause time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	kept := make(chan struct{})
	keeper := time.AfterFunc(s.untilRenewal(j.lease.end), func() {
		defer close(kept)
		s.keepLease(ctx, j)
		cancel()
	})
	a := s.send(ctx, j)
	cancel()
	if !keeper.Stop() {
		<-kept
	}

	if a.withheld() {
		s.metrics.withheld.WithLabelValues(j.source, j.lane, a.outcome.String()).Inc()
		return givenBack(j), min(max(a.retryAfter, shortestRefusalPause), longestRefusalPause)
	}
	r = s.judge(j, a, time.Now())
	s.metrics.attempted(&r)
	return r, 0
}

// judge says what becomes of a delivery after an attempt.
func (s *Service) judge(j *job, a answer, now time.Time) result {
	r := result{queueKey: j.queueKey, id: j.id, claim: j.lease.claim, at: now, answer: a}
	attempts, most := j.attempts+1, s.config.limits(j.source).MaxAttempts
	switch {
	case a.accepted():
		r.state, r.freed = delivered, kibOf(len(j.body))
	case a.final() || most > 0 && attempts >= most:
		r.state = parked
	default:
		// Rounded up, so that it is never early.
		r.due = now.Add(s.config.Backoff.pause(attempts, a.retryAfter)).UnixMilli() + 1
	}
	return r
}

func (s *Service) send(ctx context.Context, j *job) answer {
	src, ok := s.sources.Acquire(j.source)
	if ok {
		defer src.Release()
	}
	if !ok || src.HTTP == nil {
		return answer{outcome: guard.SwitchedOff} // a reload has just removed it
	}
	ctx = guard.WithOptions(ctx, guard.Options{Class: guard.Batch, Timeout: s.config.lane(j.lane).Timeout})
	request, err := newRequest(ctx, src, j)
	if err != nil {
		return answer{outcome: guard.Invalid}
	}
	response, err := src.HTTP.RoundTrip(request)
	if err != nil {
		return answer{outcome: guard.OutcomeOf(err), retryAfter: guardhttp.ProblemOf(err).RetryAfter}
	}
	defer response.Body.Close()

	a := answer{outcome: guardhttp.OutcomeOfStatus(response.StatusCode), status: response.StatusCode}
	// The status decides, even if the rest of the answer breaks off.
	if !a.accepted() {
		a.text, _ = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
		if failure := guardhttp.ErrorOf(response); failure != nil {
			a.retryAfter = guardhttp.ProblemOf(failure).RetryAfter
		} else {
			a.outcome = guard.Declined // a redirect
		}
	}
	if response.ContentLength != 0 {
		_, _ = io.CopyN(io.Discard, response.Body, maxDrainBytes)
	}
	return a
}

func newRequest(ctx context.Context, src *source.Source, j *job) (*http.Request, error) {
	request, err := src.HTTP.NewRequest(ctx, http.MethodPost, j.path, j.body)
	if err != nil {
		return nil, err
	}
	id := j.id.String()
	header := request.Header
	header["Idempotency-Key"], header["Webhook-Id"] = []string{cmp.Or(j.key, id)}, []string{id}
	if len(j.body) > 0 && header["Content-Type"] == nil {
		header["Content-Type"] = []string{"application/json"}
	}
	if src.Config.Secret == "" {
		return request, nil
	}
	signer, err := webhooks.NewWebhook(src.Config.Secret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, j.body)
	header["Webhook-Timestamp"], header["Webhook-Signature"] = []string{strconv.FormatInt(now.Unix(), 10)}, []string{signature}
	return request, err
}
