package fetch

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

const (
	// The time for which a gate shuts doubles between these. They are the retry loop's
	// shortest pauses, so a download that is alone never finds its gate shut.
	minShut = 250 * time.Millisecond
	maxShut = 10 * time.Second
	// quietWait is the longest wait at a gate that is not reported as an obstacle.
	quietWait = 2 * time.Second
)

// gate makes all downloads from one host back off together. It is wide open until the host throttles a request.
// Then it shuts for a while, and opens to one request at a time, and to one more for each round that succeeds.
type gate struct {
	now func() time.Time

	mu      sync.Mutex
	asking  int     // requests that await their answer
	window  float64 // how many may; 0 is any number
	until   time.Time
	shut    time.Duration // how long it was shut last, or 0 after a success
	round   int           // counts shuttings, so that the refusals of one volley count once
	changed signal
}

// gate returns the gate of the file's host. Downloads ahead of their steps have one of their own, or a
// file that is refused until an earlier step has run could keep that step from running.
func (t *transfer) gate() *gate {
	var host string
	if u, err := url.Parse(t.file.URI); err == nil {
		host = u.Host
	}
	if t.flight != nil && !t.flight.joined.Load() {
		host += " ahead"
	}
	g, _ := t.fetcher.gates.LoadOrStore(host, &gate{now: t.fetcher.now})
	return g.(*gate)
}

// openInTurn makes one request. It is safe for concurrent use.
func (t *transfer) openInTurn(ctx context.Context, r request) (*stream, error) {
	g := t.gate()
	round, err := g.enter(ctx, t.display)
	if err != nil {
		return nil, err
	}
	s, err := t.open(ctx, r)
	g.leave(round, err)
	return s, err
}

// enter waits for a request's turn. The caller passes the round and the request's outcome to leave.
func (g *gate) enter(ctx context.Context, display string) (round int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for ctx.Err() == nil {
		switch wait := g.until.Sub(g.now()); {
		case wait > quietWait:
			return 0, &retry.Obstacle{Wait: wait, Failure: failure.New(failure.DownloadFailed, serverAdvice,
				"cannot download %s: the server is throttling requests", display)}
		case wait > 0:
			g.changed.await(ctx, &g.mu, time.After(wait))
		case g.window > 0 && g.asking >= int(g.window):
			g.changed.await(ctx, &g.mu, nil)
		default:
			g.asking++
			return g.round, nil
		}
	}
	return 0, ctx.Err()
}

func (g *gate) leave(round int, outcome error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	defer g.changed.send()
	g.asking--
	switch obstacle, blocked := errors.AsType[*retry.Obstacle](outcome); {
	case blocked && obstacle.Throttled && obstacle.Failure.Code != failure.IdentityUnavailable: // that is another host's doing
		if round == g.round {
			g.round, g.window, g.shut = round+1, 1, min(max(2*g.shut, minShut), maxShut)
		}
		if until := g.now().Add(obstacle.Wait + g.shut); until.After(g.until) {
			g.until = until
		}
	case round == g.round && g.window > 0 && (outcome == nil || errors.Is(outcome, errNotModified)):
		g.window, g.shut = g.window+1/g.window, 0
	}
}

// signal is a condition variable whose wait can be cut short. Its methods are called with the lock held.
type signal struct{ sent chan struct{} }

// await lets go of the lock until send is called, the alarm, which may be nil, goes off, or ctx ends.
func (s *signal) await(ctx context.Context, lock *sync.Mutex, alarm <-chan time.Time) {
	if s.sent == nil {
		s.sent = make(chan struct{})
	}
	sent := s.sent
	lock.Unlock()
	defer lock.Lock()
	select {
	case <-ctx.Done():
	case <-sent:
	case <-alarm:
	}
}

func (s *signal) send() {
	if s.sent != nil {
		close(s.sent)
		s.sent = nil
	}
}
