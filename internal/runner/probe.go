package runner

import (
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// prober has what it takes to run a step's check or verify.
type prober struct {
	step   settings.Step
	action step.Action
	folder plan.Folder
	// quiet keeps the output out of the step's log, which may be an earlier run's.
	quiet   bool
	attempt int // the number that a quiet probe is told
}

// prober returns a quiet prober, for before an attempt.
func (p *pass) prober(s settings.Step, action step.Action, now checkpoint.Fingerprint) prober {
	return prober{
		step: s, action: action, folder: p.world.Folder(s.Name, now),
		quiet: true, attempt: p.world.Records[s.Name].Attempt + 1,
	}
}

// probe runs a check or a verify. One that the step does not have passes.
func (p *pass) probe(life lifetimes, with prober, probe step.Probe) error {
	scripted, ok := with.action.(step.Scripted)
	if !ok || probe.Script == "" {
		return nil
	}
	p.board.enter(with.step.Name, "running its "+probe.Key)
	run := func(attempt step.Attempt) error {
		return scripted.Probe(life.commands, probe, with.folder, attempt)
	}
	if with.quiet {
		return run(step.Attempt{Number: with.attempt, Stdout: io.Discard})
	}
	return p.logged(with.step, run)
}

// notInPlace reports whether a probe has run, and has not found the step's work.
func notInPlace(err error) bool {
	return failure.Has(err, failure.CheckFailed) || failure.Has(err, failure.TimedOut)
}

// probeResult runs the check and the verify, both of which must pass after a step's work.
func (p *pass) probeResult(life lifetimes, with prober) error {
	if err := p.probe(life, with, step.Check(with.step)); err != nil {
		return err
	}
	return p.probe(life, with, step.Verify(with.step))
}

// probeFirst runs the probe that can spare a step its run, and reports whether that has settled the step.
func (p *pass) probeFirst(life lifetimes, s settings.Step, d plan.Decision, with prober) (settled bool, err error) {
	first := step.Verify(s)
	if d.Check {
		first = step.Check(s)
	}
	switch err := p.probe(life, with, first); {
	case d.Check && failure.Has(err, failure.TimedOut): // a guard that gives no answer lets nothing through
		return false, failure.New(failure.TimedOut, "Raise the step's timeout, or find out why the check hangs.",
			"its check was ended at the timeout of %s, so it was not run", time.Duration(s.Timeout))
	case notInPlace(err):
		return false, nil
	case err != nil:
		return false, err
	case d.Check:
		return true, p.guarded(life, s, d, with)
	}
	return true, p.record(s.Name, p.world.Kept(s, plan.ReasonVerified))
}

// guarded records a step whose check has passed, so that it does not run.
func (p *pass) guarded(life lifetimes, s settings.Step, d plan.Decision, with prober) error {
	if plan.LeftWorkIn(p.world.Records[s.Name], p.world.Boot) && p.needsReboot(s) {
		return p.conclude(s.Name, p.world.InPlaceButForReboot(s, d))
	}
	err := p.probe(life, with, step.Verify(s))
	if err == nil {
		return p.conclude(s.Name, p.world.InPlace(s, d))
	}
	if notInPlace(err) {
		err = failure.New(failure.CheckFailed,
			"Mend the machine, or run the step with a new revision or `afterboot rerun "+s.Name+"`.",
			"its verify does not pass, and its check does, which keeps it from running")
	}
	if d.Resumes { // so that its retries are counted
		return p.fail(life, s, err)
	}
	return err
}

// confirm completes a step whose reboot has happened.
func (p *pass) confirm(life lifetimes, s settings.Step) error {
	record := p.world.Records[s.Name]
	newer := record.Request != p.world.Request
	ended := record.Phase != checkpoint.Running
	// Newer settings run their probes when they examine the step. That is too late for
	// a script that was not seen to end, and never happens to a step that runs once.
	probedLater := newer && ended && s.When != settings.Once
	if probedLater || (s.Check == "" && s.Verify == "") {
		return p.record(s.Name, p.world.Completed(s.Name))
	}
	p.board.enter(s.Name, "about to look at its result")
	action := p.action(s)
	inputs, err := action.Resolve(life.waits, false, p.board.downloading)
	if err != nil {
		return err
	}
	now := p.world.Fingerprint(s, inputs)
	changed := !maps.Equal(record.Trying.Fingerprint, now)
	if changed && newer { // its probes are for other work
		if ended {
			return p.record(s.Name, p.world.Completed(s.Name))
		}
		return p.record(s.Name, p.world.Unconfirmed(s.Name))
	}
	// A path that came before the work need not come again, as under /run.
	s.WaitFor = slices.DeleteFunc(slices.Clone(s.WaitFor), path.IsAbs)
	if err := p.prepare(life, s, plan.Decision{}, action); errors.Is(err, errWaited) {
		return nil
	} else if err != nil {
		return err
	}
	with := p.prober(s, action, now)
	with.attempt = record.Attempt
	with.quiet = changed // a secret has rotated, and a probe may print the old value, which is no longer redacted
	err = p.probeResult(life, with)
	switch {
	case err == nil:
		return p.record(s.Name, p.world.Completed(s.Name))
	case changed && notInPlace(err) && ended:
		return p.record(s.Name, p.world.Outdated(s.Name))
	case changed && notInPlace(err), failure.Has(err, failure.CheckFailed) && !ended:
		return p.record(s.Name, p.world.Unconfirmed(s.Name))
	}
	return p.fail(life, s, err)
}
