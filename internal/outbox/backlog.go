package outbox

import "context"

// Backlog is every lane of every source that has ever had a delivery.
type Backlog struct {
	Queues []Queue `json:"queues" nullable:"false"`
}

// Queue is one lane of one source, over all nodes.
type Queue struct {
	Source           string  `json:"source"`
	Lane             string  `json:"lane"`
	Waiting          int64   `json:"waiting"`
	Parked           int64   `json:"parked"`
	Bytes            int64   `json:"bytes" doc:"Of their bodies, each rounded up to whole KiB"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds" doc:"Of the waiting ones"`
	MaxBacklog       int     `json:"max_backlog" doc:"For the source: waiting and parked, in all lanes"`
	Configured       bool    `json:"configured" doc:"False if this node has no such HTTP source, and so sends nothing to it"`
}

func (s *Service) backlog(ctx context.Context) (Backlog, error) {
	depths, err := s.survey(ctx)
	queues := make([]Queue, len(depths))
	for i, d := range depths {
		queues[i] = Queue{
			Source: d.source, Lane: d.lane, Waiting: d.waiting, Parked: d.parked, Bytes: d.kib << 10, OldestAgeSeconds: d.oldestAge().Seconds(),
			MaxBacklog: s.config.limits(d.source).MaxBacklog, Configured: s.isHTTPSource(d.source),
		}
	}
	return Backlog{queues}, err
}
