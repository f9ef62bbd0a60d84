package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
)

// Serve runs a node until SIGTERM or Ctrl-C, and drains it. The error says why
// it could not start, or what the drain had to cut.
func Serve(options Options) error {
	stops, hangups := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGTERM, os.Interrupt)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(stops)
	defer signal.Stop(hangups)

	paceCollector()
	a := &App{options: options}
	defer a.close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	started := make(chan error, 1)
	go func() { started <- a.start(ctx) }()
	select {
	case err := <-started:
		if err != nil {
			return err
		}
	case <-stops:
		cancel()
		if err := <-started; err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
		return errStoppedEarly
	}
	a.loops.Go(func() { a.watchConfig(ctx, hangups) })
	return a.run(stops)
}

func (a *App) run(stops <-chan os.Signal) error {
	failures := make(chan error, len(a.servers))
	var serving sync.WaitGroup
	for _, s := range a.servers {
		serving.Go(func() {
			if err := s.serve(); err != nil {
				failures <- fmt.Errorf("%s: %w", s.name, err)
			}
		})
	}
	a.announce()

	var failure error
	select {
	case stop := <-stops:
		a.log.Info("draining", "signal", stop.String())
		if stop == os.Interrupt {
			a.drainer.SkipDelay()
		}
	case failure = <-failures:
		a.drainer.SkipDelay()
	}
	if err := errors.Join(failure, a.drain(stops)); err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), "\n", "; ")) // what was cut may never return, so it is not waited for
	}
	a.stopDiagnostics()
	serving.Wait()
	a.log.Info("stopped")
	return nil
}

// drain ends the delay and the grace period early on Ctrl-C. A repeated SIGTERM
// does not, since supervisors send one to both a process and its group.
func (a *App) drain(stops <-chan os.Signal) error {
	ctx, force := context.WithCancel(context.Background())
	defer force()
	drained := make(chan error, 1)
	go func() { drained <- a.drainer.Drain(ctx) }()
	for {
		select {
		case err := <-drained:
			return err
		case stop := <-stops:
			if stop == os.Interrupt {
				force()
			}
		}
	}
}
