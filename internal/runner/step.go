package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/output"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/poll"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// visit is a pass's stay at one step.
type visit struct {
	*pass
	step   plan.Step
	action step.Action
	found  plan.Findings
	// recheck says that the step's sources were asked when its inputs were found.
	recheck bool
	// waited is what the step has used of its allowance.
	waited time.Duration
}

// visit does what the plan says about one step, until the pass may go on or must end.
func (p *pass) visit(s plan.Step, halted bool) error {
	v := &visit{pass: p, step: s, found: plan.Findings{Halted: halted}}
	for {
		var err error
		switch move := p.world.Next(s, v.found); move.Verb {
		case plan.GoOn:
			return v.leave()
		case plan.Halt:
			p.progress.leave()
			return move.Failure
		case plan.Reboot:
			return p.reboot(s.Name)
		case plan.Save:
			err = v.save(move.Record, move.Flush)
		case plan.Resolve:
			err = v.resolve(move.Recheck)
		case plan.Prepare:
			err = v.prepare(move)
		case plan.RunCheck:
			v.found.Check, err = v.probe(step.Check(s.Step), move)
		case plan.RunVerify:
			v.found.Verify, err = v.probe(step.Verify(s.Step), move)
		case plan.Run:
			err = v.run(move.Decision)
		}
		if err != nil {
			if err := v.fail(p.blame(err)); err != nil {
				return err
			}
		}
	}
}

// leave follows a step that is settled.
func (v *visit) leave() error {
	v.progress.leave()
	settler, ok := v.job.Steps.Action(v.step).(step.Settler)
	if !ok {
		return nil
	}
	if q, err := v.state.Queue(); err != nil || q.Interrupts() { // the next pass may come back to it
		return err
	}
	return settler.Settled(v.world.Request)
}

// fail records a step's failure. Any other error ends the pass, as does the deadline, whatever continueOnError says.
func (v *visit) fail(err error) error {
	why := requestFailure(err)
	if why == nil {
		return err
	}
	record := v.world.Failed(v.step, why)
	if err := v.save(record, false); err != nil || v.life.commands.Err() == nil {
		return err
	}
	v.progress.leave()
	return record.Outcome.Failure
}

// save records what has happened to the step. With flush the step's own writes reach
// the disk first, or a power cut could leave it recorded as done with its work lost.
func (v *visit) save(record plan.Record, flush bool) error {
	if flush {
		if err := v.Machine.Flush(); errors.Is(err, host.ErrOtherDisk) {
			v.progress.warn(err.Error()) // a dead data disk must not fail every step, the one that mends it too
		} else if err != nil {
			return err
		}
	}
	v.state.StageStep(v.step.Name, record)
	// A skip can be worked out again, so it waits for the next write.
	if outcome := record.OutcomeIn(v.world.Request); outcome == nil || outcome.Result != plan.Skipped || flush {
		if err := v.state.Flush(); err != nil {
			return unrecorded(err)
		}
	}
	v.take(record)
	v.found = plan.Findings{Halted: v.found.Halted}
	v.waited = 0
	if record.FailedIn(v.world.Request) && record.Outcome.Tries == 0 {
		if err := v.logs.Explain(v.step, record.Outcome.Failure); err != nil {
			v.log.WithError(err).Warn("cannot log the failure for outputUri")
		}
	}
	return nil
}

// take goes on from a record that has been stored.
func (v *visit) take(record plan.Record) {
	v.world.Records[v.step.Name] = record
	account := record.Account()
	log := v.log.WithFields(logrus.Fields{"step": v.step.Name, "phase": record.Phase(), "reason": account.Reason, "attempt": account.Tries})
	if account.Failure != nil {
		log.WithField("code", account.Failure.Code).Warn(account.Failure.Cause)
	} else {
		log.Info("step recorded")
	}
}

// probe runs the step's check or its verify. One that fails during a shutdown has found out nothing.
func (v *visit) probe(probe step.Probe, move plan.Move) (*plan.ProbeResult, error) {
	v.progress.enter(v.step.Name, "running its "+probe.Key)
	gate := v.mayAct
	if move.Proves { // newer settings let a step finish
		gate = v.goingDown
	}
	if err := gate(); err != nil {
		return nil, err
	}
	if err := v.state.Flush(); err != nil {
		return nil, unrecorded(err)
	}
	v.state.Note(v.snapshot())

	record := v.world.Records[v.step.Name]
	run := func(attempt step.Attempt) error {
		return v.action.(step.Scripted).Probe(v.life.commands, probe, v.world.Folder(v.step.Name, v.found.Inputs), attempt)
	}
	var err error
	if move.Proves {
		err = v.logged(run)
	} else { // the step's log may be an earlier run's
		err = run(step.Attempt{Number: move.Try, Stdout: io.Discard})
	}
	if failure.Has(err, failure.CheckFailed) || failure.Has(err, failure.TimedOut) {
		return &plan.ProbeResult{Failure: failure.From(err).Redacted(v.job.Secrets.Hidden())}, v.goingDown()
	}
	v.found.RebootRequired = err == nil && !move.Proves && record.Attempt != nil && v.rebootRequired()
	return &plan.ProbeResult{}, err
}

func (v *visit) rebootRequired() bool {
	return v.step.Reboot == settings.RebootIfRequired && v.Machine.RebootRequired(v.request.Env)
}

// run makes one attempt: save its start, run, flush what the step wrote, save how it ended.
// An attempt that is cut off leaves its start as the record, which is how the next pass knows.
func (v *visit) run(d plan.Decision) error {
	if err := v.getSet(d); err != nil {
		return err
	}
	started := v.world.Started(v.step, d)
	if err := v.state.SaveStart(v.step.Name, started); err != nil {
		return unrecorded(err)
	}
	v.take(started)
	v.node.Tell("StepStarted", fmt.Sprintf("Step %q started (%s).", v.step.Name, d.Reason), false)

	took, err := v.runScript()
	v.world.Records[v.step.Name] = v.world.Timed(v.step.Name, took)
	switch {
	case err == nil:
		if err := v.save(v.world.EndedWell(v.step, v.rebootRequired()), true); err != nil {
			return err
		}
		v.found.Inputs = started.Attempt.Basis.Fingerprint // its proof is about these, and all is ready for it
		v.found.Ready = plan.Ready
		return nil
	case errors.Is(err, step.ErrRebootAndRerun):
		return v.save(v.world.AskedForReboot(v.step), true)
	case v.step.Reboot == settings.RebootItself && v.seesShutdown():
		if err := v.save(v.world.CutOffByShutdown(v.step.Name), true); err != nil {
			return err
		}
	}
	err = v.blame(err)
	if why := requestFailure(err); why != nil && v.life.commands.Err() == nil {
		return v.save(v.world.AttemptFailed(v.step, why), false)
	}
	return err
}

// seesShutdown reports whether the machine is going down in order. Where it cannot say, the runner's own signal is the sign.
func (v *visit) seesShutdown() bool {
	signalled := v.life.runner.Err() != nil
	return v.Machine.ShuttingDown() || (signalled && !v.Machine.StaysUp())
}

// runScript runs the step's action, for as long as its kind allows.
func (v *visit) runScript() (took time.Duration, err error) {
	ctx := v.life.commands
	now := report.Progress{Step: v.step.Name, Activity: report.Working}
	switch {
	case !v.step.Kind.EndsAtDeadline:
		var done func()
		ctx, done = v.outliveDeadline()
		defer done()
	case v.step.Kind.Interruptible:
		ctx = v.life.waits
		now.Awaits = report.AwaitsOthers
		defer v.job.Downloads.AskAgain() // files may change while it waits
	}
	began := time.Now()
	v.progress.set(now)
	v.progress.change(func() { v.progress.started = began })
	defer v.progress.change(func() { v.progress.started = time.Time{} })
	v.state.Note(v.snapshot())

	err = v.logged(func(attempt step.Attempt) error {
		if attempt.Number > 1 && attempt.Stderr == nil && !v.step.Kind.Interruptible && output.Stdout(v.Place.StateDir, v.step.Name).Tail(1) != "" {
			_ = output.Say(attempt.Stdout, fmt.Sprintf("--- attempt %d ---\n", attempt.Number)) // the script runs all the same
		}
		return v.action.Run(ctx, attempt)
	})
	return time.Since(began), err
}

// logged calls fn with the step's current attempt, whose output goes to the step's log.
func (v *visit) logged(fn func(step.Attempt) error) error {
	send, err := v.logs.Expect(v.step.Name)
	if err != nil {
		return unrecorded(err)
	}
	defer send()
	stdout, stderr, done, err := v.logs.Open(v.step)
	if err != nil {
		return err
	}
	defer done()
	record := v.world.Records[v.step.Name]
	return fn(step.Attempt{
		Number: record.Attempt.Tries, Request: record.Attempt.Request, Serial: record.Serial,
		Tell: v.progress.tell, Stdout: stdout, Stderr: stderr,
	})
}

// outliveDeadline returns the lifetime of a script that the deadline does not end. The status then becomes
// an error, until the script ends by itself. From then on newer settings go ahead beside it.
func (v *visit) outliveDeadline() (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(v.life.runner)
	ended := make(chan struct{})
	stop := context.AfterFunc(v.life.commands, func() {
		defer close(ended)
		if v.life.runner.Err() != nil {
			return
		}
		why := v.overdue()
		why.Step = v.step.Name
		v.logs.SendSoFar(v.step.Name)
		v.progress.change(func() { v.progress.overdue = why })
		defer v.progress.change(func() { v.progress.overdue = nil })
		if poll.Until(ctx, tick, 0, func() (bool, error) { return v.admission.isReady(ctx) }) == nil {
			cancel(host.ErrAbandoned)
		}
	})
	return ctx, func() {
		cancel(nil)
		if !stop() {
			<-ended
		}
	}
}
