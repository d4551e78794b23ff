package listing

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/fleet"
	"github.com/afterboot/afterboot/internal/retry"
)

const (
	// The pause between two listings doubles between these.
	firstPause   = time.Second
	longestPause = 15 * time.Second
	// triesOfOneLook bounds the tries of a command that does not wait.
	triesOfOneLook = 3
)

// Watch is one use of a container.
type Watch struct {
	Query fleet.Query
	// Within, unless it is zero, sets the query's Since to so long before the first listing.
	Within time.Duration
	// Wait goes on until the view is over, or the context ends.
	Wait bool
	// Progress hears of each view that does not end a wait, and Blocked of each obstacle that is tried again.
	Progress func(fleet.View)
	Blocked  func(*failure.Error)
}

// Run returns the latest view. The end of ctx is an error only if there has been none.
func (w Watch) Run(ctx context.Context, c *Container) (latest fleet.View, err error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		view, err := w.look(ctx, c)
		if err != nil && ctx.Err() != nil && !latest.Time.IsZero() {
			return latest, nil
		} else if err != nil {
			return fleet.View{}, err
		}
		latest = view
		if !w.Wait || latest.IsOver() {
			return latest, nil
		}
		w.Progress(latest)
		retry.Pause(ctx, pause)
	}
}

func (w *Watch) look(ctx context.Context, c *Container) (view fleet.View, err error) {
	var latest *retry.Obstacle
	tries := 0
	err = retry.Loop{Blocked: w.Blocked}.Run(ctx, func() (err error) {
		tries++
		view, err = c.Look(ctx, w.ask)
		obstacle, mayPass := errors.AsType[*retry.Obstacle](err)
		if mayPass && !w.Wait && tries == triesOfOneLook {
			return obstacle.Failure
		} else if mayPass && ctx.Err() == nil {
			latest = obstacle
		}
		return err
	})
	if err != nil && ctx.Err() != nil && latest != nil {
		return view, latest.Failure
	}
	return view, err
}

// ask fixes Since at the first listing, so that no machine drops out of a wait.
func (w *Watch) ask(now time.Time) fleet.Query {
	if w.Within > 0 && w.Query.Since.IsZero() {
		w.Query.Since = now.Add(-w.Within)
	}
	return w.Query
}
