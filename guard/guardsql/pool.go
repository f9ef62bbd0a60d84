package guardsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/weirproject/weir/guard"
)

var errClosed = &guard.Error{Outcome: guard.Canceled, Err: errors.New("sql: database is closed")}

// pool holds the real connections. It sits behind the gate, where
// database/sql's own pool would sit in front of it.
type pool struct {
	guard      *guard.Guard
	connector  driver.Connector
	dialect    dialect
	timeout    time.Duration
	observing  bool
	settings   settings
	statements registry

	// places has an element for each link that is in use, being opened or being
	// ended. With as many places as slots, a caller waits here only while a
	// cancelled statement is still being ended on the server.
	places chan struct{}

	lifetime context.Context // ends when the pool has closed
	shut     context.CancelFunc
	reaping  sync.WaitGroup

	mu      sync.Mutex
	idle    []*link // the longest idle first
	doomed  []thread
	killing bool
	expiry  *time.Timer // set while links are idle
	closed  bool
	stats   guard.PoolStats
}

// take returns a link, which goes back through release.
func (p *pool) take(ctx context.Context) (*link, error) {
	select {
	case p.places <- struct{}{}:
	default:
		if err := p.waitForPlace(ctx); err != nil {
			return nil, err
		}
	}
	l, err := p.reuseOrOpen(ctx)
	if err != nil {
		<-p.places
	}
	return l, err
}

func (p *pool) waitForPlace(ctx context.Context) error {
	start := time.Now()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stats.Waits++
		p.stats.Waited += time.Since(start)
	}()
	select {
	case p.places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reuseOrOpen is for a caller that has a place.
func (p *pool) reuseOrOpen(ctx context.Context) (*link, error) {
	for ctx.Err() == nil {
		p.mu.Lock()
		closed, last := p.closed, len(p.idle)-1
		if last < 0 {
			p.mu.Unlock()
			if closed {
				return nil, errClosed
			}
			return p.open(ctx)
		}
		l := p.idle[last]
		p.idle[last], p.idle = nil, p.idle[:last]
		p.stats.Uses++
		p.mu.Unlock()

		l.reused = true
		if resetter, ok := l.raw.(driver.SessionResetter); ok && resetter.ResetSession(ctx) != nil {
			_ = p.discard(l) // it was dead already
			p.countStale()
			continue
		}
		l.sweep(&p.statements)
		return l, nil
	}
	return nil, ctx.Err()
}

func (p *pool) countStale() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.Stale++
}

func (p *pool) open(ctx context.Context) (*link, error) {
	raw, err := p.connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{raw: raw, dialect: p.dialect, opened: time.Now(), plans: map[string]*plan{}}
	switch p.dialect {
	case postgres:
		l.pg = pgConnOf(raw)
	case mysql, otherDialect:
		// An unknown driver may be MySQL's inside a tracing wrapper. Any other
		// database refuses the question.
		if err := l.identify(ctx); err != nil && (ctx.Err() != nil || !l.alive()) {
			return nil, errors.Join(err, raw.Close())
		}
		if l.thread.id != 0 {
			l.dialect = mysql
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.Open++
	p.stats.Opened++
	p.stats.Uses++
	return l, nil
}

// release gives up l and its place. cut says that a context ended its last
// statement, which the server may not have noticed.
func (p *pool) release(l *link, cut bool) {
	if cut && !l.alive() && p.reap(l) {
		return
	}
	p.keep(l)
	<-p.places
}

// keep makes l idle, or closes it if it is of no more use.
func (p *pool) keep(l *link) {
	l.idleSince = time.Now()
	if l.alive() && !p.settings.expired(l, l.idleSince) {
		p.mu.Lock()
		if !p.closed {
			p.idle = append(p.idle, l)
			p.scheduleExpiryLocked()
			p.mu.Unlock()
			return
		}
		p.mu.Unlock()
	}
	_ = p.discard(l) // nobody is left to tell
}

func (p *pool) discard(l *link) error {
	err := l.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stats.Open--
	return err
}

func (p *pool) scheduleExpiryLocked() {
	if every := p.settings.expiryInterval(); p.expiry == nil && every > 0 && len(p.idle) > 0 {
		p.expiry = time.AfterFunc(every, p.expire)
	}
}

func (p *pool) expire() {
	var old []*link
	now := time.Now()
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(l *link) bool {
		expired := p.settings.expired(l, now)
		if expired {
			old = append(old, l)
		}
		return expired
	})
	p.expiry = nil
	p.scheduleExpiryLocked()
	p.mu.Unlock()
	for _, l := range old {
		_ = p.discard(l) // nobody is left to tell
	}
}

// Close is called by sql.DB's Close. Links in use close when they are released.
func (p *pool) Close() error {
	p.mu.Lock()
	p.closed = true
	idle := p.idle
	p.idle = nil
	if p.expiry != nil {
		p.expiry.Stop()
	}
	p.mu.Unlock()

	impatient := time.AfterFunc(closeWait, p.shut)
	p.reaping.Wait()
	impatient.Stop()
	p.shut()

	var errs []error
	for _, l := range idle {
		errs = append(errs, p.discard(l))
	}
	if closer, ok := p.connector.(io.Closer); ok {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}
