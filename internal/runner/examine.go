package runner

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// errWaited means that a step has had to wait, and is to be examined again: its files may have changed meanwhile.
var errWaited = errors.New("the step has waited")

// examine finds out whether a step is due, and if so makes one attempt.
func (p *pass) examine(life lifetimes, s settings.Step) error {
	p.board.enter(s.Name, "about to start")
	life, done := p.graceToResume(life, s.Name)
	defer done()
	if err := cmp.Or(p.boundary(life), life.waits.Err()); err != nil {
		return err
	}
	p.doubtFilesOf(s)
	action := p.action(s)
	inputs, err := action.Resolve(life.waits, p.world.Rechecks(s.Name), p.board.downloading)
	if err != nil {
		return err
	}
	now := p.world.Fingerprint(s, inputs)
	d := p.world.Decide(s, now)
	if detailer, ok := action.(step.Detailer); ok {
		d.Basis.Detail = p.hidden().OwnWords(detailer.Detail())
	}
	switch {
	case d.Failure != nil && p.settings.IsCustomScript():
		return customScriptInterrupted()
	case d.Failure != nil:
		return d.Failure
	case d.RebootFirst:
		return p.oweSecondHalf(s)
	case !d.Due:
		return p.record(s.Name, p.world.Kept(s, d.Reason))
	}
	probed := d.Check || d.Unchanged
	if why := p.mayStart(s); why != nil && !probed { // before it waits and downloads for nothing
		return why
	}
	if err := p.prepare(life, s, d, action); errors.Is(err, errWaited) {
		return nil
	} else if err != nil {
		return err
	}
	if probed {
		if settled, err := p.probeFirst(life, s, d, p.prober(s, action, now)); settled || err != nil {
			return err
		}
	}
	if err := p.unpack(life, s, d, action, now); err != nil {
		return err
	}
	return p.attempt(life, s, d, action)
}

// prepare waits for what must come before a step's scripts, and fetches its files.
func (p *pass) prepare(life lifetimes, s settings.Step, d plan.Decision, action step.Action) error {
	if d.Resumes && p.world.Records[s.Name].Phase == checkpoint.Retrying {
		p.board.enter(s.Name, fmt.Sprintf("waiting %s to try again", time.Duration(s.RetryDelay)))
		if err := retry.Sleep(life.waits, time.Duration(s.RetryDelay)); err != nil {
			return err
		}
	}
	waited, err := p.await(life, s)
	if err != nil {
		return err
	}
	if waited && len(s.Files) > 0 && p.world.Rechecks(s.Name) {
		return errWaited
	}
	if err := action.Stage(life.waits, p.board.downloading); err != nil {
		return err
	}
	p.recallSecrets(life.waits)
	return p.stillReady(life, s)
}

// stillReady follows a download or an unpacking, which can take long enough for a lock to be taken again, or a shutdown to begin.
func (p *pass) stillReady(life lifetimes, s settings.Step) error {
	_, err := p.await(life, s)
	if err := cmp.Or(err, life.waits.Err()); err != nil {
		return err
	}
	if p.machine.ShuttingDown() {
		return errYield
	}
	return nil
}

// unpack fills the folder of a step that is about to run.
func (p *pass) unpack(life lifetimes, s settings.Step, d plan.Decision, action step.Action, now checkpoint.Fingerprint) error {
	scripted, ok := action.(step.Scripted)
	if !ok {
		return nil
	}
	if why := p.mayStart(s); why != nil {
		return why
	}
	if record, changed := p.world.FilesReplaced(s.Name, now); changed {
		if err := p.record(s.Name, record); err != nil {
			return err
		}
	}
	if err := scripted.Unpack(life.waits, d, p.board.downloading); err != nil {
		return err
	}
	if len(s.Files) == 0 {
		return nil
	}
	return p.stillReady(life, s)
}

// await returns once all of a step's waitFor conditions hold together.
func (p *pass) await(life lifetimes, s settings.Step) (waited bool, err error) {
	err = poll(life.waits, tick, 0, func() (bool, error) {
		for _, condition := range s.WaitFor {
			if what := p.machine.Awaited(condition); what != "" {
				p.board.awaiting(s.Name, condition, what)
				waited = true
				return false, nil
			}
		}
		return true, nil
	})
	if waited {
		p.fetcher.AskAgain()
	}
	return waited, err
}
