package console

import (
	"slices"
	"time"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/telemetry"
)

// Overview is the last few seconds of a whole cluster.
type Overview struct {
	Partial      bool         `json:"partial" doc:"The database is down, so this is the answering node alone"`
	Services     []Flow       `json:"services" nullable:"false"`
	Routes       []Flow       `json:"routes" nullable:"false"`
	Dependencies []Health     `json:"dependencies" nullable:"false" doc:"The most troubled first"`
	Nodes        []NodeStatus `json:"nodes" nullable:"false"`
}

// NodeStatus is one member of the cluster.
type NodeStatus struct {
	ID        string    `json:"id"`
	Host      string    `json:"host"`
	Version   string    `json:"version"`
	Services  []string  `json:"services"`
	StartedAt time.Time `json:"started_at"`
	Draining  bool      `json:"draining"`
	Push      *PushLoad `json:"push,omitempty" doc:"Absent unless the node serves push"`
}

// PushLoad is one node's push clients.
type PushLoad struct {
	Connections     int     `json:"connections"`
	SlowConnections int     `json:"slow_connections" doc:"Those whose socket is full"`
	LagP99          float64 `json:"lag_p99_ms" doc:"From publish to socket"`
}

func pushLoadOf(s span) *PushLoad {
	i := slices.IndexFunc(s.now.Traffic, func(t telemetry.Traffic) bool { return t.Service == "push" })
	if i < 0 {
		return nil
	}
	services, _ := flowsOf([]span{s})
	push := services[slices.IndexFunc(services, func(f Flow) bool { return f.Name == "push" })]
	return &PushLoad{int(s.now.Traffic[i].Connections), int(s.now.Traffic[i].SlowConnections), push.Latency.P99}
}

// Rates is how often calls ended in each way, a second.
type Rates struct {
	PerSecond       float64            `json:"per_second"`
	FailedPerSecond float64            `json:"failed_per_second" doc:"Refused or failed, other than through the caller's own fault"`
	ByOutcome       map[string]float64 `json:"by_outcome,omitempty"`
}

func (r *Rates) add(outcome string, rate float64) {
	if rate == 0 {
		return
	}
	if r.ByOutcome == nil {
		r.ByOutcome = map[string]float64{}
	}
	r.PerSecond += rate
	r.ByOutcome[outcome] += rate
	if !isHarmless(outcome) {
		r.FailedPerSecond += rate
	}
}

// isHarmless reports whether an outcome calls for no operator.
func isHarmless(outcome string) bool {
	for _, o := range []guard.Outcome{guard.OK, guard.Declined, guard.Invalid, guard.Unauthenticated, guard.Forbidden, guard.TooLarge, guard.Canceled} {
		if o.String() == outcome {
			return true
		}
	}
	return false
}

func summarize(spans []span, partial bool) Overview {
	o := Overview{Partial: partial, Dependencies: healthOf(spans)}
	o.Services, o.Routes = flowsOf(spans)
	for _, s := range spans {
		n := s.now
		o.Nodes = append(o.Nodes, NodeStatus{n.ID, n.Host, n.Version, n.Services, n.StartedAt, n.Draining, pushLoadOf(s)})
	}
	return o
}
