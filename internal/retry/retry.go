// Package retry repeats a try for as long as what stands in its way may pass.
package retry

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/afterboot/afterboot/internal/failure"
)

// Obstacle is a failure that may pass. It is the only error that is tried again.
type Obstacle struct {
	Failure *failure.Error
	// Wait is the pause that the other side asked for.
	Wait time.Duration
	// Throttled says that the other side asked for fewer requests, and Unconnected that nothing took the connection.
	Throttled, Unconnected bool
	// Progressed says that this try got further than any before it, so that the pauses start over.
	Progressed bool
}

func (o *Obstacle) Error() string { return o.Failure.Error() }
func (o *Obstacle) Unwrap() error { return o.Failure }

// MayPass reports whether err is an obstacle.
func MayPass(err error) bool { return errors.As(err, new(*Obstacle)) }

// WaitAfter returns the pause that the other side asked for with err, if any.
func WaitAfter(err error) time.Duration {
	if obstacle, ok := errors.AsType[*Obstacle](err); ok {
		return obstacle.Wait
	}
	return 0
}

// Reworded returns why in place of err, as an obstacle if err is one.
func Reworded(err error, why *failure.Error) error {
	obstacle, ok := errors.AsType[*Obstacle](err)
	if !ok {
		return why
	}
	reworded := *obstacle
	reworded.Failure = why
	return &reworded
}

// Loop says how to go on between tries.
type Loop struct {
	// Once makes the first obstacle the failure.
	Once bool
	// Blocked hears of each obstacle before the pause that follows it.
	Blocked func(*failure.Error)
	// Pause is the package's own if it is nil.
	Pause func(context.Context, time.Duration)
}

// Run repeats try until it returns anything but an *Obstacle. If ctx ends first, the error is ctx's.
func (l Loop) Run(ctx context.Context, try func() error) error {
	if l.Pause == nil {
		l.Pause = Pause
	}
	pauses := backoff.ExponentialBackOff{
		InitialInterval: 500 * time.Millisecond, Multiplier: 2, MaxInterval: 20 * time.Second, RandomizationFactor: 0.5,
	}
	for ctx.Err() == nil {
		err := try()
		obstacle, mayPass := errors.AsType[*Obstacle](err)
		switch {
		case err != nil && ctx.Err() != nil:
			continue // err is only the echo of that
		case !mayPass:
			return err
		case l.Once:
			return obstacle.Failure
		case obstacle.Progressed:
			pauses.Reset()
		}
		l.Blocked(obstacle.Failure)
		l.Pause(ctx, obstacle.Wait+pauses.NextBackOff())
	}
	return ctx.Err()
}

// Sleep returns nil after d, or ctx's cause if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Pause is Sleep for a loop that looks at ctx itself.
func Pause(ctx context.Context, d time.Duration) { _ = Sleep(ctx, d) }
