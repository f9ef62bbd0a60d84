package console

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirproject/weir/internal/cluster"
	"github.com/weirproject/weir/internal/telemetry"
)

// steadyNode has served 100 requests a second since it started, all within 10 ms.
// failing of them went to recs and timed out.
func steadyNode(id string, started time.Time, failing float64, breaker string) cluster.Node {
	n := 100 * time.Since(started).Seconds()
	return cluster.Node{
		ID: id, StartedAt: started, ReportedAt: time.Now(), Services: []string{"gateway", "links"},
		Traffic: []telemetry.Traffic{{
			Service: "gateway", Route: "GET /home", Outcomes: map[string]float64{"ok": n}, Bounds: []float64{0.01, 0.1}, Within: []float64{n, n, n},
		}},
		Dependencies: []telemetry.Dependency{
			{Name: "db", Breaker: "closed", InFlight: 2, Outcomes: map[string]uint64{"declined": uint64(n)}},
			{Name: "recs", Breaker: "closed", Outcomes: map[string]uint64{"ok": uint64(n * (1 - failing)), "timeout": uint64(n * failing)}},
			{Name: "videos", Breaker: breaker},
		},
	}
}

func TestTheOverviewSumsNodesAndPutsTroubleFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := time.Now().Add(-time.Hour), time.Now().Add(-time.Minute)
		w := window{list: func(context.Context) ([]cluster.Node, error) {
			return []cluster.Node{steadyNode("a", first, 0, "closed"), steadyNode("b", second, 0.5, "open")}, nil
		}}
		o := w.overview(t.Context())
		got := fmt.Sprintf("%.0f %.0f %.1f %d", o.Services[0].PerSecond, o.Services[1].PerSecond, o.Routes[0].Latency.P50, o.Dependencies[2].InFlight)
		for _, d := range o.Dependencies {
			got += "; " + d.Name + ": " + d.Trouble
		}
		if want := "200 0 5.0 4; recs: 25% of calls fail, most as timeout; videos: its breaker is open; db: "; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}

		second = time.Now() // a restart sets its counts back
		<-time.After(time.Second)
		if rate := w.overview(t.Context()).Routes[0].PerSecond; rate < 99 || rate > 201 {
			t.Errorf("%.0f a second across a restart", rate)
		}
	})
}

func TestEachNodeThatServesPushShowsItsClients(t *testing.T) {
	now := time.Now()
	before := cluster.Node{ReportedAt: now.Add(-time.Second)}
	serving := cluster.Node{ReportedAt: now, Traffic: []telemetry.Traffic{
		{Service: "push", Connections: 70, SlowConnections: 2, Bounds: []float64{0.1}, Within: []float64{100, 100}},
	}}
	nodes := summarize([]span{{before, cluster.Node{ReportedAt: now}}, {before, serving}}, false).Nodes
	if got := fmt.Sprintf("%v %.0f", nodes[0].Push, nodes[1].Push.LagP99); got != "<nil> 99" || nodes[1].Push.Connections != 70 || nodes[1].Push.SlowConnections != 2 {
		t.Errorf("got %s and %+v", got, nodes[1].Push)
	}
}
