// Package poll waits for things that give no notice.
package poll

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/afterboot/afterboot/internal/retry"
)

// ErrTimeUp means that Until has waited for as long as it may.
var ErrTimeUp = errors.New("time is up")

// Slowest is zero but in tests that simulate days where each look at a file is slow, as under Wine.
// There a wait that has lasted long looks less often, down to this interval.
var Slowest time.Duration

// Interval returns the pause before the next look of a wait that began at start. See Slowest.
func Interval(every time.Duration, start time.Time) time.Duration {
	return max(every, min(time.Since(start)/64, Slowest))
}

// Until calls done until it says yes or fails. It returns ErrTimeUp after limit, unless that is zero.
func Until(ctx context.Context, every, limit time.Duration, done func() (bool, error)) error {
	for start := time.Now(); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if limit > 0 && time.Since(start) >= limit {
			return ErrTimeUp
		}
		if err := retry.Sleep(ctx, Interval(every, start)); err != nil {
			return err
		}
	}
}

// Context returns a context that ends with this cause once done says yes or fails, and a function that releases it.
func Context(ctx context.Context, every time.Duration, cause error, done func() (bool, error)) (context.Context, func()) {
	ctx, end := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		_ = Until(ctx, every, 0, done)
		end(cause)
	})
	return ctx, func() {
		end(nil)
		watcher.Wait()
	}
}
