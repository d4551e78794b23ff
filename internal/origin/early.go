package origin

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/afterboot/afterboot/internal/azure/goalstate"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// earlyWait is how long an early start tries to reach the platform. By then the guest agent has had its turn.
const earlyWait = 10 * time.Minute

// fetch asks the platform once. The settings' Content is the one that the guest agent's request will have.
func fetch(ctx context.Context, target settings.OS, platform *goalstate.Client) (*Settings, error) {
	goal, err := platform.Fetch(ctx)
	if err != nil {
		return nil, err
	}
	s, err := parse(target, goal.Sections, strconv.Itoa(goal.Sequence))
	if err == nil {
		s.Sequence = goal.Sequence
	}
	return s, err
}

// FetchEarly asks the platform for an early run's settings until it answers, earlyWait passes or ctx ends.
// Waiting hears of each try that fails.
func (o Origins) FetchEarly(ctx context.Context, req request.Request, waiting func(error)) (*request.Opened, error) {
	const shortestPause, longestPause = 50 * time.Millisecond, 5 * time.Second
	platform := goalstate.New(req.Early.Extension, req.Env.Get)
	for start := time.Now(); ; {
		s, err := fetch(ctx, o.Machine.OS(), platform)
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
