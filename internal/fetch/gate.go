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

// gateOf returns a host's gate. Downloads ahead of their steps have one of their own, or a
// file that is refused until an earlier step has run could keep that step from running.
func (f *Fetcher) gateOf(uri string, ahead bool) *gate {
	var host string
	if u, err := url.Parse(uri); err == nil {
		host = u.Host
	}
	if ahead {
		host += " ahead"
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.gates[host] == nil {
		f.gates[host] = &gate{now: f.now}
	}
	return f.gates[host]
}

// enter waits for a request's turn. The caller passes the request's outcome to leave.
func (g *gate) enter(ctx context.Context, display string) (leave func(error), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for ctx.Err() == nil {
		switch wait := g.until.Sub(g.now()); {
		case wait > quietWait:
			return nil, &retry.Obstacle{Wait: wait, Failure: failure.New(failure.DownloadFailed, serverAdvice,
				"cannot download %s: the server is throttling requests", display)}
		case wait > 0:
			g.changed.await(ctx, &g.mu, time.After(wait))
		case g.window > 0 && g.asking >= int(g.window):
			g.changed.await(ctx, &g.mu, nil)
		default:
			g.asking++
			round := g.round
			return func(outcome error) { g.leave(round, outcome) }, nil
		}
	}
	return nil, ctx.Err()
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
