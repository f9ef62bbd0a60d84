package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/weirproject/weir/bench/harness"
)

// The backend takes 50 ms, so these 50 slots serve 1,000 requests a second.
const (
	slowCapacity = 1000
	slowConfig   = `
sources:
  slow: {http: "http://%s", max_in_flight: 50}
gateway:
  routes:
    GET /:
      public: true
      budget: 250ms
      parts:
        a: {from: slow, get: /}
`
)

func serveSlowBackend(args []string) error {
	body, _ := document(4 << 10)
	return serve(args[0], http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(50 * time.Millisecond)
		fmt.Fprint(w, body)
	}))
}

// overloadMemory holds 500 clients that never pause against a source that
// serves 50 at a time, and samples Weir's memory as that goes on.
func overloadMemory(b *harness.B) {
	weir := startWeir(b, slowConfig, b.StartPeer(harness.LoadCores, "slow").Addr)
	rows := [][]string{{"load", "offered, times capacity", "complete answers/s", "504s so far", "RSS MiB"}}
	var overloaded, answered []float64
	for step, clients := range []int{50, 500, 500, 500, 500} {
		complete := weir.Metric("weir_gateway_requests_total", `outcome="ok"`)
		result := b.RunLoad(harness.Load{
			URL: "http://" + weir.Gateway + "/", Connections: clients,
			Check: `status == 200 and #body > 3900 or status == 503 and headers["Retry-After"] ~= nil or status == 504`,
		})
		if result.Wrong > 0 || result.SocketErrors > 0 {
			b.Fatalf("%d wrong answers, %d socket errors", result.Wrong, result.SocketErrors)
		}
		complete = weir.Metric("weir_gateway_requests_total", `outcome="ok"`) - complete
		late := weir.Metric("weir_gateway_requests_total", `outcome="budget_exhausted"`) + weir.Metric("weir_gateway_requests_total", `outcome="timeout"`)
		seconds, mebibytes := result.Elapsed.Seconds(), float64(b.RSS(weir.PID))/(1<<20)
		rows = append(rows, []string{
			fmt.Sprintf("%d clients", clients), harness.Figure(float64(result.Requests) / seconds / slowCapacity),
			harness.Figure(complete / seconds), harness.Figure(late), harness.Figure(mebibytes),
		})
		if step > 0 {
			overloaded, answered = append(overloaded, mebibytes), append(answered, complete/seconds)
		}
	}
	harness.Table(rows)
	harness.AtLeast("complete answers a second in the worst step of the overload", slices.Min(answered), slowCapacity/2)
	harness.AtMost("memory at the end of the overload over that after its first step", overloaded[len(overloaded)-1]/overloaded[0], 1.1)
}
