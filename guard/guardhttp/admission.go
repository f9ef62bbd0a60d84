package guardhttp

import (
	"context"
	"net/http"
	"time"

	"github.com/weirproject/weir/guard"
)

// Admission is a server's door. A request waits briefly for a slot in the gate
// (20 ms by default) and is otherwise answered 429 with Retry-After, after
// [PaceRefusal].
type Admission struct {
	// Gate bounds the requests in progress. Several handlers may share one.
	Gate *guard.Gate

	// Budget becomes the deadline of the request's context. It starts before the
	// wait for a slot. Zero sets none.
	Budget time.Duration

	// Trusted reports whether a caller may shorten the budget with
	// [BudgetHeader]. It is asked only when the header is there. Nil trusts nobody.
	Trusted func(*http.Request) bool

	// Class names the request's traffic class, which then also applies to the
	// guarded calls that the handler makes. Nil or "" leaves the context's.
	Class func(*http.Request) string
}

// Wrap returns next behind the door. The slot is held until next returns.
func (a Admission) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		if budget, ok := a.budgetOf(r); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, budget)
			defer cancel()
		}
		if a.Class != nil {
			if class := a.Class(r); class != "" {
				ctx = guard.WithClass(ctx, class)
			}
		}
		slot, err := a.Gate.Enter(ctx)
		if err != nil {
			PaceRefusal(ctx)
			ProblemOf(err).Write(w)
			return
		}
		defer slot.Release()
		if ctx != r.Context() {
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}

func (a *Admission) budgetOf(r *http.Request) (time.Duration, bool) {
	if a.Trusted != nil {
		if asked, ok := IncomingBudget(r.Header); ok && (a.Budget <= 0 || asked < a.Budget) && a.Trusted(r) {
			return asked, true
		}
	}
	return a.Budget, a.Budget > 0
}
