package app

import (
	"github.com/weirproject/weir/internal/push"
	"github.com/weirproject/weir/internal/push/intake"
)

// startInputs feeds the push service from the configured queues.
func (a *App) startInputs(s *push.Service) error {
	in, err := intake.New(a.cfg.Push.Inputs, intake.Options{Publish: s.Publish, DB: a.db, API: a.api, Guards: a.guards, Metrics: a.metrics})
	if err != nil {
		return err
	}
	a.onClose(in.Close)
	a.serve("push inputs", in.Serve, in.Shutdown)
	return nil
}
