package guardsql

import (
	"context"
	"errors"
	"time"
)

const (
	// reapWait bounds the effort to end a statement on a server that may be gone.
	reapWait = 2 * time.Second
	// closeWait is how long Close waits for statements to be ended.
	closeWait = time.Second
	// killTries is how many connections may be tried to find the right server.
	killTries = 4
)

// reap ends the statement of a cancelled link in the background, since its
// caller's time is up. The link's place stays taken until then, so the server
// never runs more statements than the pool has places. It reports whether it
// took l and its place.
func (p *pool) reap(l *link) bool {
	if l.pg == nil && l.thread.id == 0 {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	if l.pg != nil {
		p.reaping.Go(func() { p.awaitCancel(l) })
		return true
	}
	_ = l.close() // the driver has closed its socket already
	p.stats.Open--
	p.doomed = append(p.doomed, l.thread)
	if !p.killing {
		p.killing = true
		p.reaping.Go(p.killDoomed)
	}
	return true
}

// awaitCancel waits for pgx, which sends the cancel request by itself and then
// reads until the server has closed the session.
func (p *pool) awaitCancel(l *link) {
	ctx, cancel := context.WithTimeout(p.lifetime, reapWait)
	defer cancel()
	_ = p.discard(l) // the driver is closing it already
	select {
	case <-l.pg.CleanupDone():
		p.reaped(1, 0)
	case <-ctx.Done():
		p.reaped(0, 1)
	}
}

// killDoomed kills MySQL sessions in batches, so that a wave of timeouts costs
// a struggling server one more connection, not one for each.
func (p *pool) killDoomed() {
	for {
		p.mu.Lock()
		batch := p.doomed
		p.doomed, p.killing = nil, len(batch) > 0
		p.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		survivors := p.kill(batch)
		p.reaped(len(batch)-survivors, survivors)
	}
}

// kill returns how many of the victims it could not end. It uses one of their
// places, and leaves the connection it opens to the next caller.
func (p *pool) kill(victims []thread) (survivors int) {
	ctx, cancel := context.WithTimeout(p.lifetime, reapWait)
	defer cancel()
	for try := 0; try < killTries && len(victims) > 0; try++ {
		l, err := p.reuseOrOpen(ctx)
		if errors.Is(err, errClosed) {
			l, err = p.open(ctx)
		}
		if err != nil {
			break
		}
		left := victims[:0]
		for _, victim := range victims {
			if l.kill(ctx, victim) != nil {
				left = append(left, victim)
			}
		}
		victims = left
		l.broken = l.broken || len(victims) > 0 // the next one may reach another server
		p.keep(l)
	}
	return len(victims)
}

// reaped counts the statements and frees their places.
func (p *pool) reaped(ended, abandoned int) {
	p.mu.Lock()
	p.stats.Ended += uint64(ended)
	p.stats.Abandoned += uint64(abandoned)
	p.mu.Unlock()
	for range ended + abandoned {
		<-p.places
	}
}
