package origin

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/azure/goalstate"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/retry"
)

// earlyWait is how long an early start tries to reach the platform. By then the guest agent has had its turn.
const earlyWait = 10 * time.Minute

// early is the origin of settings that are fetched from the platform. The guest agent reports on them once it joins.
type early struct{ request.Request }

func (e early) readers() []reader { return []reader{e.reader()} }

// reader returns a function whose tries share one client. The settings' Content is the one that the agent's request will have.
func (e early) reader() reader {
	client := goalstate.New(e.Early.Extension, e.Env.Get)
	return func(ctx context.Context) (*Settings, error) {
		goal, err := client.Fetch(ctx)
		if err != nil {
			return nil, err
		}
		s, err := parse(goal.Sections, strconv.Itoa(goal.Sequence))
		if err != nil {
			return nil, err
		}
		s.Sequence = goal.Sequence
		return s, nil
	}
}

func (early) deliver(report.Report) error { return nil }

func (early) patience(*failure.Error, time.Duration) time.Duration { return 0 }

// FetchEarly asks the platform for an early run's settings until it answers, earlyWait passes or ctx ends.
// Waiting hears of each try that fails.
func (Origins) FetchEarly(ctx context.Context, req request.Request, waiting func(error)) (*request.Opened, error) {
	const shortestPause, longestPause = 50 * time.Millisecond, 5 * time.Second
	read := early{req}.reader()
	for start := time.Now(); ; {
		s, err := read(ctx)
		obstacle, mayPass := errors.AsType[*retry.Obstacle](err)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err == nil:
			return &s.Opened, nil
		case !mayPass || time.Since(start) >= earlyWait:
			return nil, err
		}
		waiting(err)
		// A platform that answers is asked ever less often. Asking for one that cannot be reached costs it nothing.
		pause := shortestPause
		if !obstacle.Unconnected {
			pause = min(max(time.Since(start)/10, shortestPause), longestPause)
		}
		if err := retry.Sleep(ctx, obstacle.Wait+pause/2+rand.N(pause)); err != nil {
			return nil, err
		}
	}
}
