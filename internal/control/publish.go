package control

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/publish"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/internal/store"
	"github.com/afterboot/afterboot/settings"
)

// This file has what the commands do for the list's entry under outputUri. None of it can fail a command.

// publishWait bounds a command that writes the entry itself.
const publishWait = 10 * time.Second

// OpenPublisher starts the list's publisher. The caller must close it, and must not have the lock.
func (c Control) OpenPublisher(s *store.Store) *publish.Publisher {
	return publish.Open(c.publishing(s))
}

func (c Control) publishing(s *store.Store) publish.Config {
	return publish.Config{Machine: c.Machine, Store: s, Read: c.Origins.Output, Outputs: c.Outputs}
}

// callPublisher returns what has the runner come for a request's entry, even if there is nothing to run. Opened may be nil.
func (c Control) callPublisher(s *state, req request.Request, opened *origin.Settings) store.Change {
	var read *settings.Settings
	if opened != nil {
		read = opened.Settings
	} else {
		read = c.Origins.Output(req)
	}
	if !hasOutput(read) && !publish.HasEntry(s.Store) {
		return nil
	}
	return publish.Call(req.Received)
}

func hasOutput(s *settings.Settings) bool { return s != nil && s.OutputURI != "" }

// publishRefusal is for a carrier's settings, which get no place in the queue.
// The command makes the first try itself, as the settings may be gone once it has returned.
func (c Control) publishRefusal(ctx context.Context, req request.Request, why *failure.Error) {
	if req.Carrier == nil {
		return
	}
	read := c.Origins.Output(req)
	known, err := c.look()
	hasEntry := err == nil && publish.HasEntry(known.Store)
	if !hasEntry && !hasOutput(read) {
		return
	}
	_ = c.Place.Home.BetweenRemovals(ctx, func() error { // the carrier has the refusal itself to report
		s, err := c.change(true, func(s *state) error { return publish.SaveRefusal(s.Store, req, why, read) })
		if err != nil {
			return err
		}
		sending, cancel := context.WithTimeout(ctx, publishWait)
		defer cancel()
		if publish.Refuse(sending, c.publishing(s.Store), req) == nil {
			return nil
		}
		if err := c.Place.Locked(c.install); err != nil {
			return err
		}
		return c.wake(ctx, s)
	})
}

// publishDamage is for a request that the state could not take. No runner will come for it.
func (c Control) publishDamage(ctx context.Context, req request.Request, err error) {
	byPerson := req.Files != nil && req.Carrier == nil
	if byPerson || !failure.Has(err, failure.StateUnreadable) {
		return
	}
	read := c.Origins.Output(req)
	if !hasOutput(read) {
		return
	}
	j := c.newJob(read, req.Env)
	defer j.Close()
	ctx, cancel := context.WithTimeout(ctx, publishWait)
	defer cancel()
	publish.Damage(ctx, j, c.Outputs(j), failure.From(err))
}

// publishRemoval is for a list that the runner has left.
func (c Control) publishRemoval(ctx context.Context) {
	s, err := c.look()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, publishWait)
	defer cancel()
	publish.Remove(ctx, c.publishing(s.Store))
}
