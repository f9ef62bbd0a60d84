package guard

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/weirproject/weir/bench/harness"
	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/loadmodel"
)

var (
	goodput = harness.Metric{Name: "goodput %", HigherIsBetter: true}
	online  = harness.Metric{Name: "online success %", HigherIsBetter: true}
)

// serveDependency is the model's dependency behind HTTP. A path names the work.
func serveDependency(args []string) error {
	timers, err := sharpenTimers()
	if err != nil {
		return err
	}
	defer timers.Close()
	var dependency loadmodel.Dependency
	dependency.SetWorkers(loadmodel.Workers)
	return http.ListenAndServe(args[0], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		work, err := time.ParseDuration(r.URL.Path[1:])
		if err == nil {
			err = dependency.Serve(r.Context(), work)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
}

type httpBackend struct {
	addr      string
	transport http.RoundTripper
}

// SetWorkers has nothing to do: the 10× scenario never changes them.
func (httpBackend) SetWorkers(int) {}

func (h httpBackend) Serve(ctx context.Context, work time.Duration) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/%dns", h.addr, work), nil)
	if err != nil {
		return err
	}
	response, err := h.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// throughTransport leaves the guarding to the backend's guardhttp transport.
func throughTransport() loadmodel.Policy {
	return func(ctx context.Context, batch bool, call func(context.Context) error) error {
		if batch {
			ctx = guard.WithClass(ctx, guard.Batch)
		}
		return call(ctx)
	}
}

func overHTTP(b *harness.B) {
	server := b.StartPeer(harness.ServerCore, "dependency")
	timers, err := sharpenTimers()
	b.Must(err)
	defer timers.Close()
	contender := func(name string, policy func() loadmodel.Policy, transport func() http.RoundTripper) harness.Contender {
		return harness.Contender{Name: name, Round: func(b *harness.B) harness.Sample {
			client := http.Client{Transport: transport()}
			defer client.CloseIdleConnections()
			got := loadmodel.TenTimes.Run(httpBackend{server.Addr, client.Transport}, policy, 100, b.Duration)
			return harness.Sample{goodput: got.Goodput, online: got.OnlineSuccess, harness.P99: harness.Millis(got.P99)}
		}}
	}
	plain := func() http.RoundTripper { return &http.Transport{MaxIdleConnsPerHost: loadmodel.Workers} }
	guarded := func() http.RoundTripper {
		g, err := guard.New(guard.Config{MaxInFlight: loadmodel.Workers})
		b.Must(err)
		return guardhttp.NewTransport(g, nil)
	}
	results := b.Compare(
		contender("guardhttp", throughTransport, guarded),
		contender("failsafe-go bulkhead", failsafeBulkhead, plain),
		contender("failsafe-go prioritized", failsafePrioritized, plain),
	)
	harness.AtLeast("goodput %", results.Median("guardhttp", goodput), 95)
	harness.AtLeast("online success %", results.Median("guardhttp", online), 99)
	harness.AtMost("p99 ms", results.Median("guardhttp", harness.P99), 30)
}
