package control

import (
	"context"
	"errors"
	"time"

	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/store"
)

// pauseWait bounds how long Pause waits for a step. The guest agent reports nothing meanwhile.
const pauseWait = 30 * time.Second

// Pause stops the guest agent's request at the next step boundary, and waits a bounded time for that.
func (c Control) Pause(ctx context.Context) error {
	if _, err := c.open(); errors.Is(err, store.ErrNone) {
		return nil
	}
	s, err := c.change(false, func(s *state) error { return s.record(nil, lifecycle.Disabled{}) })
	if err != nil || !s.queue.Pauses(s.queue.Current) {
		return err
	}
	err = poll.Until(ctx, watchEvery, pauseWait, func() (bool, error) {
		atWork, err := c.isAtWork()
		return !atWork, err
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
	s, err := c.change(false, func(s *state) error {
		if err := s.queue.CheckRerun(name); err != nil {
			return err
		}
		return s.record(nil, lifecycle.RerunAsked{Step: name})
	})
	if err != nil {
		return 0, err
	}
	return s.queue.Current.ID, c.wake(ctx, s)
}

// stillOpens fails if the settings in force are no longer to be had.
func (c Control) stillOpens(ctx context.Context) error {
	s, err := c.look()
	if err != nil || s.queue.Current == nil || s.queue.Waiting != nil {
		return err
	}
	_, err = c.Origins.Open(ctx, s.queue.Current, s.Key())
	return err
}

// ErrNothingToAdopt means that the state is this VM's own already.
var ErrNothingToAdopt = errors.New("there is no other VM's state to adopt")

// Adopt makes the state that came with a backup this VM's own, so that finished steps stay finished.
// If a request has stopped for that, it goes on, and Adopt returns its ID. Otherwise that is zero.
func (c Control) Adopt(ctx context.Context) (id int, err error) {
	s, err := c.change(false, func(s *state) error {
		adoption, err := s.Adoption()
		switch {
		case err != nil:
			return err
		case len(adoption) == 0 && !s.queue.AwaitsAdoption():
			return ErrNothingToAdopt
		case s.queue.Current.UnderWay():
			return errors.New("a run is under way; wait for it with `afterboot status --wait`")
		case s.queue.AwaitsAdoption():
			id = s.queue.Current.ID
		}
		return s.record(adoption, lifecycle.Adopted{})
	})
	if err != nil {
		return 0, err
	}
	return id, c.wake(ctx, s)
}
