package control

import (
	"context"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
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

// newsForPublisher returns what has the runner come for a request's entry, even if there is nothing to run. Read may be nil.
func newsForPublisher(s *state, req request.Request, read *settings.Settings) store.Change {
	if !hasOutput(read) && !publish.HasEntry(s.Store) {
		return nil
	}
	return publish.NoteArrival(req.Received, read)
}

func hasOutput(s *settings.Settings) bool { return s != nil && s.OutputURI != "" }

// publishRefusal makes a try of the command's own, since a carrier's refused settings are not kept for the runner.
func (c Control) publishRefusal(ctx context.Context, s *state, read *settings.Settings) {
	if !hasOutput(read) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, publishWait)
	defer cancel()
	publish.Refuse(ctx, c.publishing(s.Store), s.queue.Refused, read)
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
