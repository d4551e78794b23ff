package pull

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fetch"
)

var errTimeout = errors.New("the step's timeout has passed")

// timed does one part of the step within its timeout, and blames that on the obstacle if there is one.
func (a *Action) timed(ctx context.Context, progress func(fetch.Progress), work func(context.Context, func(fetch.Progress)) error) error {
	timeout := time.Duration(a.Step.Timeout)
	if timeout == 0 {
		return work(ctx, progress)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	var obstacle *failure.Error
	err := work(ctx, func(p fetch.Progress) {
		obstacle = p.Obstacle
		progress(p)
	})
	switch {
	case err == nil || !errors.Is(context.Cause(ctx), errTimeout):
		return err
	case obstacle != nil:
		return failure.New(obstacle.Code, obstacle.Advice, "at its timeout of %s: %s", timeout, obstacle)
	}
	return failure.New(failure.TimedOut, "Raise the step's timeout.", "it was ended at its timeout of %s", timeout)
}
