package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/listname"
	"github.com/afterboot/afterboot/internal/origin"
	"github.com/afterboot/afterboot/internal/redact"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/request"
	"github.com/afterboot/afterboot/settings"
)

// ErrUnreported means that not even the status could be written.
var ErrUnreported = errors.New("cannot write the status")

// Submit records a request, writes its first status and makes sure that the runner is up.
// It returns the request's ID without waiting for any step. If it fails, the agent's status says why.
func (c Control) Submit(ctx context.Context, req request.Request) (id int, err error) {
	req.Received = time.Now()
	opened, why := c.openNew(ctx, req)
	if why != nil && req.Agent == nil {
		return 0, c.refuseApply(ctx, req, why)
	}
	if opened != nil {
		req.Kubernetes = opened.Settings.Kubernetes
	} else {
		req.Kubernetes = c.Origins.Kubernetes(req)
	}
	// Only Custom Script inherits all of the agent's environment, and settings that cannot be opened yet may be its.
	keyless := why != nil && why.Code == failure.CertificateMissing
	customScript := opened != nil && opened.Style.IsCustomScript()
	if req.Agent != nil && (keyless || customScript) {
		req.Env = req.Env.Inheritable()
	} else {
		req.Env = req.EssentialEnv()
	}

	s, err := c.hand(ctx, func(s *state) error { return c.enqueue(s, req, opened, why) })
	if err != nil {
		if untold := c.Origins.Deliver(req, report.OfError(err)); untold != nil {
			err = errors.Join(err, fmt.Errorf("%w: %w", ErrUnreported, untold))
		}
		c.publishDamage(ctx, req, err)
		return 0, err
	}
	if why != nil && !keyless {
		return 0, why
	}
	for _, record := range s.queue.Records() {
		if record.Received.Equal(req.Received) {
			id = record.ID
		}
	}
	return id, nil
}

// hand gives the runner what record saves. It waits for a removal, which could otherwise take the runner away from under it.
func (c Control) hand(ctx context.Context, record func(*state) error) (s *state, err error) {
	err = c.Place.Home.BetweenRemovals(ctx, func() error {
		if s, err = c.change(true, record); err != nil {
			return err
		}
		return c.wake(ctx, s)
	})
	return s, err
}

// CheckApply refuses an `apply` that would harm the extension. With replace, it may take the extension's list.
func (c Control) CheckApply(replace bool) *failure.Error {
	if c.Place.Name != listname.Default {
		return c.checkExtensionKnowsLists()
	}
	s, err := c.look()
	if err != nil || replace {
		return nil //nolint:nilerr // Submit says what is wrong with the state
	}
	return s.queue.CheckReplace(origin.FromInstalledExtension)
}

// refuseApply follows an `apply` that is refused, and returns why. A typing error at a terminal says nothing about the
// machine. But a carrier's settings were meant for it, so the status, the Node and the fleet hear of them as of the agent's.
func (c Control) refuseApply(ctx context.Context, req request.Request, why *failure.Error) *failure.Error {
	if req.Carrier == nil {
		return why
	}
	req.Received = time.Now()
	req.Kubernetes = c.Origins.Kubernetes(req)
	req.Env = req.EssentialEnv()
	read := c.Origins.Output(req)
	err := c.Place.Home.BetweenRemovals(ctx, func() error {
		s, err := c.change(true, func(s *state) error {
			if err := c.install(); err != nil {
				return err
			}
			refused := lifecycle.Arrived{Request: req, Boot: s.boot, Why: why.Redacted(redact.Redactor{})}
			return s.record(newsForPublisher(s, req, read), refused)
		})
		if err != nil {
			return err
		}
		defer c.publishRefusal(ctx, s, read) // after the hold has been set off, which is more urgent
		return c.wake(ctx, s)
	})
	if err != nil && req.Kubernetes != nil {
		return failure.New(why.Code, why.Advice, "%s\nThe node could not be held: %v", why, err)
	}
	return why
}

// openNew opens settings that are not in force, or says why they cannot be used.
func (c Control) openNew(ctx context.Context, req request.Request) (*origin.Settings, *failure.Error) {
	opened, err := c.Origins.Read(ctx, req)
	if err == nil {
		err = c.Origins.CheckNew(&opened.Opened)
	}
	if err == nil && req.Files != nil {
		err = c.Origins.CheckFiles(req, opened)
	}
	if err == nil {
		err = c.checkLifetime(ctx, req, opened)
	}
	if err != nil {
		return nil, failure.From(err)
	}
	return opened, nil
}

// enqueue gives the request to its state machine, which tells a new one from a repeat. Either opened or why is nil.
func (c Control) enqueue(s *state, req request.Request, opened *origin.Settings, why *failure.Error) (err error) {
	if err := c.install(); err != nil {
		return err
	}
	if req, err = c.Origins.Keep(s.Store, req, opened); err != nil {
		return err
	}
	arrived := lifecycle.Arrived{Request: req, Boot: s.boot, Why: why}
	var read *settings.Settings
	if opened == nil {
		read = c.Origins.Output(req)
	} else {
		read = opened.Settings
		arrived.Digest = s.Key().Sum(opened.Content)
		arrived.Style = opened.Style
		arrived.NeedsList = opened.Settings.StepsFrom != nil
	}
	if err := s.record(newsForPublisher(s, req, read), arrived); err != nil {
		return err
	}
	s.DropUnusedCopies(s.queue)
	return nil
}

// KeepSettings copies the guest agent's settings in force, before an upgrade deletes them. Format 1 kept no copy.
func (c Control) KeepSettings() error {
	s, err := c.open()
	if err != nil || !s.AwaitsMigration() {
		return nil // `enable` says what is wrong with the state
	}
	return s.WithQueue(func(q lifecycle.Queue) (err error) {
		if q.Current != nil && q.Current.Agent != nil {
			_, err = c.Origins.Keep(s.Store, q.Current.Request, nil)
		}
		return err
	})
}

// TidyAgentFolder empties the guest agent's older settings files.
func (c Control) TidyAgentFolder() error {
	_, err := c.change(false, func(s *state) error { return c.Origins.TidyAgentFolder(s.queue) })
	return err
}
