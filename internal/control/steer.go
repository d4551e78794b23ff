package control

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/reporter"
	"github.com/afterboot/afterboot/internal/store"
)

// pauseWait bounds how long Pause waits for a step. The guest agent reports nothing meanwhile.
const pauseWait = 30 * time.Second

// Pause stops the guest agent's request at the next step boundary, and waits a bounded time for that.
func (c Control) Pause(ctx context.Context) error {
	if _, err := c.open(); errors.Is(err, store.ErrNone) {
		return nil
	}
	var paused bool
	_, err := c.change(false, func(state *reporter.Reporter, _ lifecycle.Queue) error {
		q, err := state.RecordLocked(nil, lifecycle.Disabled{})
		paused = q.Paused
		return err
	})
	if err != nil || !paused {
		return err
	}
	err = poll.Until(ctx, watchEvery, pauseWait, func() (gone bool, err error) {
		err = c.Place.Locked(func() error {
			up, err := c.Place.RunnerIsUp()
			gone = !up
			return err
		})
		return gone, err
	})
	if errors.Is(err, poll.ErrTimeUp) {
		return nil
	}
	return err
}

// Rerun has a step of the settings in force run again, with those that follow from it. It returns the request's ID.
func (c Control) Rerun(ctx context.Context, name string) (id int, err error) {
	if err := c.stillOpens(ctx); err != nil { // not under the lock: an early run's settings come over the network
		return 0, err
	}
	state, err := c.change(false, func(state *reporter.Reporter, _ lifecycle.Queue) error {
		q, err := state.RecordLocked(nil, lifecycle.RerunAsked{Step: name})
		if err == nil {
			id = q.Current.ID
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return id, c.wake(ctx, state)
}

// stillOpens fails if the settings in force are no longer to be had.
func (c Control) stillOpens(ctx context.Context) error {
	state, err := c.open()
	if err != nil {
		return err
	}
	q, err := state.Queue()
	if err != nil || q.Current == nil || q.Waiting != nil {
		return err
	}
	_, err = c.Origins.Open(ctx, q.Current, state.Key())
	return err
}

// ErrNothingToAdopt means that the state is this VM's own already.
var ErrNothingToAdopt = errors.New("there is no other VM's state to adopt")

// Adopt makes the state that came with a backup this VM's own, so that finished steps stay finished.
// If a request has stopped for that, it goes on, and Adopt returns its ID. Otherwise that is zero.
func (c Control) Adopt(ctx context.Context) (id int, err error) {
	state, err := c.change(false, func(state *reporter.Reporter, q lifecycle.Queue) error {
		adoption, err := state.Adoption()
		switch {
		case err != nil:
			return err
		case q.AwaitsAdoption():
			id = q.Current.ID
		case len(adoption) == 0:
			return ErrNothingToAdopt
		}
		_, err = state.RecordLocked(adoption, lifecycle.Adopted{})
		return err
	})
	if err != nil {
		return 0, err
	}
	return id, c.wake(ctx, state)
}
