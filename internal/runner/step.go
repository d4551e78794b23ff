package runner

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/step"
	"github.com/afterboot/afterboot/settings"
)

// visit is a pass's stay at one step.
type visit struct {
	*pass
	step plan.Step
	// world is the pass's, as this step sees it. The two share their records.
	world  plan.World
	action step.Action
	found  plan.Findings
	// recheck says that the step's sources were asked when its inputs were found.
	recheck bool
	// waited is what the step has used of its allowance.
	waited time.Duration
}

func (p *pass) newVisit(s plan.Step) *visit {
	return &visit{pass: p, step: p.world.Informed(s), world: p.world.AsSeenBy(s)}
}

// visit does what the plan says about one step, until the pass may go on or must end.
func (p *pass) visit(s plan.Step, halted bool) error {
	v := p.newVisit(s)
	v.found.Halted = halted
	v.world.LacksOthersTurns = p.world.Scope == plan.AllSteps // which is found out when it matters
	for {
		move := v.world.Next(s, v.found)
		if !v.keepsFloorFor(move) {
			p.leaveFloor()
		}
		var err error
		switch move.Verb {
		case plan.GoOn:
			return v.finish()
		case plan.Halt:
			p.progress.betweenSteps()
			return move.Failure
		case plan.Reboot:
			if move.Last {
				p.rebootsLast = move.For
				return nil
			}
			return p.reboot(move.For)
		case plan.Save:
			err = v.save(move.Record, move.Flush)
		case plan.ReadFacts:
			err = v.readFacts(move.Source)
		case plan.Reopen:
			_, err = p.record(lifecycle.FactsChanged{})
			return cmp.Or(err, errYield)
		case plan.Resolve:
			err = v.resolve(move.Recheck)
		case plan.Prepare:
			err = v.prepare(move)
		case plan.RunCheck:
			v.found.Check, err = v.probe(step.Check(s.Step), move)
		case plan.RunVerify:
			v.found.Verify, err = v.probe(step.Verify(s.Step), move)
		case plan.TakeTurn:
			err = p.takeTurn(s.Name, move.Outage)
			v.world.LacksTurn = p.world.LacksTurn
			v.world.LacksOthersTurns = v.world.LacksOthersTurns && !move.Outage
		case plan.Drain:
			err = p.drain(s.Name)
			v.found.Drained = true
			v.found.Prepared = len(s.WaitFor) == 0 // a drain can take long enough for a lock to be taken again
		case plan.Run:
			err = v.run(move.Decision)
		}
		if err != nil {
			if err := v.fail(p.classify(err)); err != nil {
				return err
			}
		}
	}
}

// keepsFloorFor reports whether no other list may come between the last command and this move. So a check,
// the work and its proof all see one machine, and nothing starts under a reboot that a script has set off.
func (v *visit) keepsFloorFor(move plan.Move) bool {
	switch move.Verb {
	case plan.Save, plan.RunCheck, plan.RunVerify:
		return true
	case plan.Run:
		return !v.step.Kind.Interruptible
	case plan.Reboot:
		return !move.Last && v.world.Records[v.step.Name].Is(plan.AwaitsOwnReboot)
	default:
		return false
	}
}

// finish follows a step that this pass is done with.
func (v *visit) finish() error {
	v.progress.betweenSteps()
	finisher, ok := v.job.Steps.Action(v.step).(step.Finisher)
	if !ok {
		return nil
	}
	if q, err := v.state.Queue(); err != nil || q.Interrupts() { // the next pass may come back to it
		return err
	}
	return finisher.Finished(v.world.Request)
}

// fail records a step's failure. Any other error ends the pass, as does the deadline, whatever continueOnError says.
func (v *visit) fail(err error) error {
	why := requestFailure(err)
	if why == nil {
		return err
	}
	record := v.world.Failed(v.step, why)
	if err := v.save(record, false); err != nil || v.life.commands.Err() == nil || !record.FailedIn(v.world.Request) {
		return err
	}
	v.progress.betweenSteps()
	return record.Outcome.Failure
}

// save records what has happened to the step. That is on disk before any script, probe, reboot or release. With flush
// the step's own writes reach the disk first, or a power cut could leave it recorded as done with its work lost.
func (v *visit) save(record plan.Record, flush bool) error {
	if flush {
		if err := v.Machine.Flush(); errors.Is(err, host.ErrOtherDisk) {
			v.progress.warn(err.Error()) // a dead data disk must not fail every step, the one that mends it too
		} else if err != nil {
			return err
		}
	}
	record, err := v.withKeepsake(record)
	if err != nil {
		return err
	}
	v.state.StageStep(v.step.Name, record)
	switch outcome := record.OutcomeIn(v.world.Request); {
	case outcome == nil || outcome.Result == plan.Failed:
		if err := v.state.WriteStaged(); err != nil {
			return unrecorded(err)
		}
	case outcome.Result == plan.Succeeded || flush:
		v.state.WriteStagedSoon() // most often together with the next step's start
	default: // a skip can be worked out again, so it waits for the next write
	}
	v.take(record)
	v.found = plan.Findings{Halted: v.found.Halted, Recorded: true}
	v.waited = 0
	if record.FailedIn(v.world.Request) && record.Outcome.Tries == 0 {
		if err := v.logs.Explain(v.step, record.Outcome.Failure); err != nil {
			v.log.WithError(err).Warn("cannot log the failure for outputUri")
		}
	}
	return nil
}

// withKeepsake adds the step's undo to a record that is about to be saved. So no work is ever recorded without it.
func (v *visit) withKeepsake(record plan.Record) (plan.Record, error) {
	if !v.world.LacksKeepsake(v.step, record) {
		return record, nil
	}
	keepsake, err := v.job.Keepsake(v.step, record.KeepsakeOfLastRun(v.step))
	return v.world.WithKeepsake(v.step, record, keepsake), unrecorded(err)
}

// take goes on from a record that has been staged.
func (v *visit) take(record plan.Record) {
	v.world.Records[v.step.Name] = record
	if v.world.IsInspected(v.step) { // the pass's end tells of any news
		return
	}
	account := record.Account()
	log := v.log.WithFields(logrus.Fields{"step": v.step.Name, "phase": record.Phase(), "reason": account.Reason, "attempt": account.Tries})
	if account.Failure != nil {
		log.WithField("code", account.Failure.Code).Warn(account.Failure.Cause)
	} else {
		log.Info("step recorded")
	}
}

// run makes one try: save its start, run, flush what the step wrote, save how it ended.
// A try that is cut off leaves its start as the record, which is how the next pass knows.
func (v *visit) run(d plan.Decision) error {
	if err := v.getSet(d); err != nil {
		return err
	}
	before := v.world.Records[v.step.Name]
	started, err := v.withKeepsake(v.world.Started(v.step, d))
	if err != nil {
		return err
	}
	if err := v.state.SaveStart(v.step.Name, started); err != nil {
		return unrecorded(err)
	}
	v.take(started)
	v.node.Tell("StepStarted", fmt.Sprintf("Step %q started (%s).", v.step.Name, d.Reason), false)

	err = v.runScript()
	saysRebootRequired := errors.Is(err, step.ErrDoneButForReboot)
	if saysRebootRequired {
		err = nil
	}
	if refused := v.collectOutputs(); refused != nil && (err == nil || errors.Is(err, step.ErrRebootAndRerun)) {
		err = refused
	}
	switch {
	case err == nil:
		if err := v.save(v.world.EndedWell(v.step, saysRebootRequired || v.rebootRequired()), true); err != nil {
			return err
		}
		v.found.Inputs = started.Attempt.Basis.Fingerprint // its proof is about these, and all is ready for it
		v.found.Prepared = true
		return nil
	case errors.Is(err, step.ErrRebootAndRerun):
		return v.save(v.world.AskedForReboot(v.step), true)
	case errors.Is(err, step.ErrUntouched):
		v.world.Records[v.step.Name] = v.world.ChangedNothing(v.step.Name, before)
	case v.step.Reboot == settings.RebootItself && v.seesShutdown():
		if err := v.save(v.world.CutOffByShutdown(v.step.Name), true); err != nil {
			return err
		}
	}
	err = v.classify(err)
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
