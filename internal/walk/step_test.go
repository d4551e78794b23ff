package walk

import (
	"cmp"
	"errors"
	"slices"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

// This file mirrors the runner's stay at one step, and its reboots.

var (
	commandFailed = &failure.Error{Code: failure.CommandFailed, Cause: "the script failed"}
	checkFailed   = &failure.Error{Code: failure.CheckFailed, Cause: "a probe failed"}
	timedOut      = &failure.Error{Code: failure.TimedOut, Cause: "timed out"}
)

func (v *vm) step() plan.Step { return v.runner.steps[v.runner.index] }

// stepsWorld is the world as the present step sees it.
func (v *vm) stepsWorld() plan.World { return v.world().AsSeenBy(v.step()) }

// visit makes a step's moves as far as the next record. The moves before that change nothing,
// so whatever comes from outside between two of them could as well have come before the first.
func (v *vm) visit() {
	const mostMoves = 12
	step := v.step()
	halted := v.runner.errand == nil && (v.runner.failed != nil || v.runner.rebootsLast != "")
	found := plan.Findings{Halted: halted, Recorded: v.runner.recorded}
	if v.runner.at == atProof {
		found.Inputs = v.records[step.Name].Latest().Fingerprint
		found.Prepared = true
		v.runner.at = atStep
	}
	for range mostMoves {
		var err error
		switch move := v.stepsWorld().Next(step, found); move.Verb {
		case plan.GoOn:
			v.leaveStep()
			return
		case plan.Halt:
			v.halt(move.Failure, false)
			return
		case plan.Reboot:
			v.rebootOrGoOn(move)
			return
		case plan.Save:
			v.saveStep(step, move.Record, move.Flush)
			return
		case plan.TakeTurn:
			v.takeTurn(step.Name)
			return
		case plan.Drain:
			if !v.drain(step.Name) {
				return
			}
			found.Drained = true
			v.useTurn()
			found.Prepared = !v.events.has(fetchFails) // so that something can fail between the drain and the script
		case plan.Run:
			v.startScript(step, move.Decision, found.Inputs)
			return
		case plan.Reopen:
			v.reopenForFacts(step)
			return
		case plan.ReadFacts:
			err = v.readFacts()
		case plan.Resolve:
			found.Inputs, err = v.resolve(step)
		case plan.Prepare:
			err = v.prepare(step, move, &found)
		case plan.RunCheck:
			found.Check, err = v.probe(step, check, move)
		case plan.RunVerify:
			found.Verify, err = v.probe(step, verify, move)
		}
		if err != nil {
			v.fail(step, err)
			return
		}
		if found.Check != nil && found.Check.Failure == nil && v.records[step.Name].Attempt != nil {
			found.RebootRequired = found.RebootRequired || v.requiresReboot(step)
		}
	}
	v.breaks(comesToRest, "the moves for", step.Name, "lead to no record")
}

func (v *vm) rebootOrGoOn(move plan.Move) {
	if move.Last {
		v.runner.rebootsLast = move.For
		v.nextStep()
	} else {
		v.beginReboot(move.For)
	}
}

func (v *vm) saveStep(step plan.Step, record plan.Record, flush bool) {
	v.note("  the record of", step.Name, "is", record.Phase())
	v.stage(step.Name, v.withKeepsake(step, record))
	v.runner.recorded = true
	v.stepWasShown(step, record.Outcome != nil && record.Outcome.LeftOut)
	if record.FailedIn(v.world().Request) {
		v.failureWasShown(step)
	}
	if outcome := record.OutcomeIn(v.world().Request); outcome == nil || outcome.Result != plan.Skipped || flush {
		v.flush()
	}
	v.runner.at = atStep
}

// fail records a step's failure. The deadline ends the pass, whatever continueOnError says.
func (v *vm) fail(step plan.Step, err error) {
	why, failed := errors.AsType[*failure.Error](err)
	if !failed {
		v.yield()
		return
	}
	v.stepWasHindered(step)
	record := v.stepsWorld().Failed(step, why)
	v.saveStep(step, record, false)
	if v.runner.deadline == passed {
		v.endPass(cmp.Or(record.Outcome.Failure, record.Outcome.Unchecked), false)
	}
}

func (v *vm) resolve(step plan.Step) (plan.Fingerprint, error) {
	v.judgeFetch(step)
	if err := v.fetch(step); err != nil {
		return nil, err
	}
	if isFilled(step) {
		return v.filledFingerprint(step)
	}
	return v.fingerprint(step), nil
}

// fetch is any waiting or fetching before a script.
func (v *vm) fetch(step plan.Step) error {
	if v.runner.deadline == passed && !v.stepsWorld().ComesToItsOwnEnd(step) {
		return overdue
	}
	allowance := plan.AllowanceOf(step, v.runner.deadline != noDeadline)
	v.judgeAllowance(step, allowance)
	switch v.pick(goesWell, fetchFails,
		when(allowance.Limit > 0, allowanceEnds), when(v.runner.deadline == ahead, deadline), when(v.isCalledAway(), calledAway),
	) {
	case fetchFails:
		return notFound
	case allowanceEnds:
		return timedOut
	case deadline:
		v.passDeadline()
		return overdue
	case calledAway:
		return errYield
	default:
		v.stepWasFetched(step)
		return nil
	}
}

func (v *vm) prepare(step plan.Step, move plan.Move, found *plan.Findings) error {
	found.Check = nil
	found.Verify = nil
	found.Prepared = true
	found.LacksPath = false
	if len(move.WaitFor) > 0 {
		v.judgeWaitForPath(step)
	} else if len(step.WaitFor) > 0 && v.happens(pathIsMissing) {
		found.LacksPath = true
	}
	return v.fetch(step)
}

func (v *vm) probe(step plan.Step, which probe, move plan.Move) (*plan.ProbeResult, error) {
	if !move.Proves && v.isCalledAway() {
		return nil, errYield
	}
	if v.runner.deadline == passed {
		return nil, overdue
	}
	v.flush()
	v.note("  the", probeNames[which], "of", step.Name, "runs")
	var result plan.ProbeResult
	switch v.pick(goesWell, probeFails, probeTimesOut, when(v.runner.deadline == ahead, deadline)) {
	case probeFails:
		result.Failure = checkFailed
	case probeTimesOut:
		result.Failure = timedOut
	case deadline:
		v.passDeadline()
		return nil, overdue
	default:
	}
	v.probeEnded(step, which, result.Failure)
	if result.Failure == nil && !move.Proves && v.records[step.Name].Attempt != nil {
		v.collectOutputs(step)
	}
	return &result, nil
}

func (v *vm) requiresReboot(step plan.Step) bool {
	return step.Reboot == settings.RebootIfRequired && v.happens(rebootIsRequired)
}

func (v *vm) startScript(step plan.Step, d plan.Decision, inputs plan.Fingerprint) {
	if v.isCalledAway() {
		v.yield()
		return
	}
	hasRun := v.records[step.Name].Latest() != nil
	if hasRun && !step.IsUndo() && v.stepsWorld().Folder(step.Name, inputs) != plan.FolderFits {
		v.stage(step.Name, v.stepsWorld().FilesReplaced(step.Name))
		v.flush()
		v.filesWereReplaced(step)
		if err := v.fetch(step); err != nil {
			v.fail(step, err)
			return
		}
	}
	v.note("the script of", step.Name, "starts:", d.Reason)
	if v.runner.errand == nil {
		v.judgeDisruption(step)
		v.useTurn()
	}
	v.judgePart(step, d.Part)
	if step.Kind.ChecksItself {
		v.runner.before = v.records[step.Name]
	}
	v.stage(step.Name, v.withKeepsake(step, v.stepsWorld().Started(step, d)))
	v.flush()
	v.runner.at = inScript
	v.scriptStarted(step, d.Part)
	v.writeOutput(step)
}

func (v *vm) endScript() {
	step := v.step()
	before := v.runner.before
	v.runner.before = plan.Record{}
	v.collectOutputs(step)
	w := v.stepsWorld()
	late := v.runner.deadline == passed
	isCommand := !step.Kind.Interruptible
	endedForLateness := late && (step.Kind.EndsAtDeadline || v.isReady())
	switch v.pick(goesWell, scriptFails, when(step.Kind.ChecksItself && !late, scriptFailsUntouched),
		when(isCommand, scriptAsksForReboot), when(isCommand, scriptCrashesMachine), when(isCommand, shutdownInScript),
		when(endedForLateness, deadline), when(!isCommand && v.isCalledAway(), calledAway),
	) {
	case scriptFails:
		v.scriptEnded(step, failed)
		if late {
			v.fail(step, commandFailed)
		} else {
			v.saveStep(step, w.AttemptFailed(step, commandFailed), false)
		}
	case scriptFailsUntouched:
		v.scriptChangedNothing(step)
		v.stage(step.Name, w.ChangedNothing(step.Name, before))
		v.saveStep(step, v.stepsWorld().AttemptFailed(step, commandFailed), false)
	case scriptAsksForReboot:
		v.scriptEnded(step, halfDone)
		v.saveStep(step, w.AskedForReboot(step), true)
	case scriptCrashesMachine:
		v.reboot()
	case shutdownInScript:
		v.shutDownInScript(step)
	case deadline:
		v.scriptEnded(step, failed)
		v.fail(step, overdue)
	case calledAway:
		v.scriptEnded(step, cutOff)
		v.yield()
	default:
		required := v.requiresReboot(step) || (isCommand && v.happens(scriptNeedsReboot))
		v.scriptEndedWell(step, required)
		v.saveStep(step, w.EndedWell(step, required), true)
		if v.records[step.Name].Is(plan.AwaitsProof) {
			v.runner.at = atProof
		}
	}
}

func (v *vm) shutDownInScript(step plan.Step) {
	v.prompted = step.Reboot != settings.RebootItself
	if v.prompted {
		v.reboot()
		return
	}
	v.saveStep(step, v.stepsWorld().CutOffByShutdown(step.Name), true)
	v.scriptEnded(step, endedByOwnReboot)
	if v.happens(shutdownCalledOff) {
		v.prompted = true
		v.restartRunner()
	} else {
		v.reboot()
	}
}

// beginReboot asks for the reboot that a step is owed, or begins to wait for it.
func (v *vm) beginReboot(name string) {
	byScript := v.records[name].Is(plan.AwaitsOwnReboot)
	overBudget := !v.runner.defers && v.queue.Current.Reboots >= v.maxReboots
	isOwn := !byScript && !v.runner.defers
	switch {
	case v.isCalledAway():
		v.yield()
	case overBudget && !byScript:
		v.missReboot(name, failure.TooManyReboots)
	case isOwn && v.runner.lacksTurn && !v.takeTurn(name):
	case isOwn && !v.drain(name):
	default:
		v.note("the reboot for", name, "begins")
		if isOwn {
			v.judgeOwnReboot()
			v.useTurn()
		}
		v.judgeReboot(name)
		v.record(lifecycle.RebootBegan{Step: name})
		v.show()
		v.runner.at = inReboot
		v.runner.rebootFor = name
	}
}

func (v *vm) awaitReboot() {
	name := v.runner.rebootFor
	byScript := v.records[name].Is(plan.AwaitsOwnReboot)
	deferred := v.runner.defers && !byScript
	mayFail := !deferred || v.runner.deadline == passed
	e := v.pick(goesWell, when(mayFail, rebootFails), when(!byScript && v.isCalledAway(), calledAway))
	v.runner.rebootFor = ""
	switch {
	case e == goesWell:
		v.note("the machine reboots")
		v.prompted = deferred
		v.reboot()
	case e == calledAway:
		v.yield()
	case byScript:
		step := plan.Step{Step: settings.Step{Name: name}}
		if at := slices.Index(v.settings().names, name); at >= 0 {
			step = v.settings().steps[at]
		}
		v.ownRebootWasMissed(name)
		v.saveStep(step, v.world().RebootMissed(step, &failure.Error{Code: failure.RebootFailed, Cause: "no reboot"}), false)
		v.yield()
	case deferred:
		v.missReboot(name, failure.RebootDeferred)
	default:
		v.missReboot(name, failure.RebootFailed)
	}
}

func (v *vm) missReboot(name string, code failure.Code) {
	v.halt(&failure.Error{Code: code, Cause: "no reboot", Step: name}, true)
}
