package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// Findings is what a pass has found out about a step since the step's record last changed.
type Findings struct {
	// Halted says that an earlier step has failed. Only a pass for boot steps goes on after that.
	Halted bool
	// Recorded says that this pass has changed the step's record.
	Recorded bool
	// Inputs is nil until Resolve. Detail is what the status shows of them.
	Inputs Fingerprint
	Detail string
	// Prepared says that Prepare has been done, and LacksPath that it has left out a path in waitFor which is missing.
	Prepared, LacksPath bool
	// Drained says that Drain has been done.
	Drained bool
	// Check and Verify are nil until they have run.
	Check, Verify *ProbeResult
	// RebootRequired says that the system has asked for a reboot, and that the step heeds this.
	RebootRequired bool
}

// ProbeResult is how a check or a verify went. Failure is nil if it passed.
type ProbeResult struct{ Failure *failure.Error }

// Verb is the sort of a move.
type Verb int

// The verbs.
const (
	GoOn      Verb = iota // the pass is done with the step
	Halt                  // the step has failed with Move.Failure
	Save                  // store Move.Record, and forget the findings
	ReadFacts             // ask Move.Source for its facts
	Reopen                // open the request again, since the machine's facts have changed, and start over
	Resolve               // find out the step's inputs
	Prepare               // wait for Move.Delay and Move.WaitFor, fetch the files, and forget what probes have said
	RunCheck              // run the step's check
	RunVerify             // run its verify
	TakeTurn              // get the machine's turn, or park the request
	Drain                 // empty the node of its pods, or park the request
	Run                   // make one try
	Reboot                // bring about the reboot that the step Move.For is owed
)

// Move is the next thing to do about a step.
type Move struct {
	Verb    Verb
	Failure *failure.Error
	Record  Record
	// Flush says that the step's own writes must reach the disk before Record does.
	Flush  bool
	Source fact.Source
	For    string
	// Last says that the reboot may take days, so that the other boot steps come first.
	Last bool
	// Outage says that the turn is for a run which takes the machine out of service.
	Outage bool
	// Recheck says that the sources of the step's files are to be asked whether those have changed.
	Recheck bool
	Delay   time.Duration
	WaitFor []string
	// Proves says that a probe follows the attempt's own work, and so belongs in its log.
	Proves bool
	// Limit is set for a probe that nothing has asked for. It ends after that time, or as soon as the pass should yield.
	Limit time.Duration
	// Try is the number that any other probe is told.
	Try      int
	Decision Decision
}

// Next is the step's state machine. Running, `afterboot plan` and prefetching all ask it what is due.
func (w World) Next(step Step, found Findings) Move {
	record := w.Records[step.Name]
	switch {
	case step.IsUndo():
		return w.undo(step, found)
	case w.readsFacts(step, found):
		return Move{Verb: ReadFacts, Source: w.Unread(step)}
	case w.MayReopen && !found.Halted && w.callsForUpdate(step):
		return Move{Verb: Reopen}
	case w.awaitsUpdate(step):
		return w.passOver(step)
	case w.IsInspected(step) && !found.Recorded:
		return w.inspect(step, found)
	case w.rests(step, found.Halted) && !w.owesBootRun(step):
		return w.passOver(step)
	case record.OwesReboot(w.Boot) && w.Scope != Termination:
		return w.awaitReboot(step, found)
	case record.needsProof(w.Boot) && !w.rerunReplacesProof(step.Name):
		return w.prove(step, found)
	}
	return w.weigh(step, found)
}

// weigh is Next for a step that neither rests nor has work left over.
func (w World) weigh(step Step, found Findings) Move {
	record := w.Records[step.Name]
	objection := w.objection(step)
	earlierReboot := w.LaterReboot(step.RerunAfter)
	switch {
	case objection == "" && earlierReboot != "":
		return w.rebootFor(earlierReboot)
	case w.isDone(step) && !found.Recorded && w.LacksKeepsake(step, record):
		return save(record)
	case w.isDone(step):
		return Move{Verb: GoOn}
	case objection != "":
		return save(w.leftOut(step, found, "does not apply: "+objection))
	case step.When == settings.OnTerminate && w.Scope != Termination:
		return w.standBy(step, found)
	case w.rivalry(step) != nil:
		return save(w.Failed(step, w.rivalry(step)))
	case w.hasRunOnce(step):
		return save(w.keptOnce(step))
	case found.Inputs == nil:
		return Move{Verb: Resolve, Recheck: w.rechecks(step, found.Halted)}
	case w.hasOnlyNewFacts(step):
	case w.rests(step, found.Halted) && !sameButFor(record.Success.Fingerprint, found.Inputs, timestampPart):
		return w.passOver(step) // a boot step, but not the one that has worked
	case w.Stalled && !record.hasWorkedWith(found.Inputs):
		return w.passOver(step) // which would take a turn
	}
	return w.examine(step, found)
}

// rerunReplacesProof reports whether a person has asked for a step whose proof was cut off. Its work is then done again.
func (w World) rerunReplacesProof(name string) bool {
	return w.Records[name].Is(AwaitsProof) && w.isAskedFor(name)
}

func save(record Record) Move { return Move{Verb: Save, Record: record} }

func saveFlushed(record Record) Move { return Move{Verb: Save, Record: record, Flush: true} }

// passOver is for a step that rests. The pass goes on, unless the step has failed the request.
func (w World) passOver(step Step) Move {
	record := w.Records[step.Name]
	if record.FailedIn(w.Request) && !step.ContinueOnError {
		return Move{Verb: Halt, Failure: record.Outcome.Failure}
	}
	return Move{Verb: GoOn}
}

// examine goes on from a step's inputs: to a skip, to the probe that can spare the step its run, or to that run.
func (w World) examine(step Step, found Findings) Move {
	d := w.decide(step, found)
	probed := d.Guarded || d.Unchanged
	probedTooSoon := found.LacksPath && found.probeFailure() != nil
	switch {
	case d.Failure != nil:
		return save(w.Failed(step, d.Failure))
	case d.RebootFirst:
		return save(w.AskedForReboot(step))
	case d.Unchanged && !hasProbes(step):
		return save(w.kept(step, reasonUnchanged))
	case !probed:
		return w.run(step, d, found)
	case !found.Prepared && w.Records[step.Name].Stands():
		return prepareButForPaths(step, d)
	case !found.Prepared, probedTooSoon:
		return prepare(step, d)
	case d.Guarded:
		return w.guard(step, d, found)
	case found.Verify == nil:
		return w.probeFirst(RunVerify, step, d)
	case found.Verify.Failure == nil:
		return save(w.kept(step, reasonVerified))
	}
	return w.run(step, d, found)
}

func prepare(step Step, d Decision) Move {
	return Move{Verb: Prepare, Delay: d.Delay, WaitFor: step.WaitFor, Decision: d}
}

// prepareButForPaths is for a look at work that is done. A path that came before the work need not come again, as under /run.
func prepareButForPaths(step Step, d Decision) Move {
	move := prepare(step, d)
	move.WaitFor = slices.DeleteFunc(slices.Clone(step.WaitFor), isPath)
	return move
}

func isPath(condition string) bool {
	return condition != settings.WaitCloudInit && condition != settings.WaitPackageLock
}

// probeFirst is the move to a probe that comes before an attempt.
func (w World) probeFirst(verb Verb, step Step, d Decision) Move {
	move := Move{Verb: verb, Try: 1, Decision: d}
	if d.Resumes {
		move.Try += w.Records[step.Name].Attempt.Tries
	}
	return move
}

// run leads to an attempt, unless the script would reboot the machine when it must not.
func (w World) run(step Step, d Decision, found Findings) Move {
	switch {
	case step.Reboot == settings.RebootItself && w.NoOwnReboot != nil:
		return save(w.Failed(step, w.NoOwnReboot))
	case !found.Prepared, found.LacksPath:
		return prepare(step, d)
	case w.LacksOthersTurns && w.needsDrain(step, d):
		return Move{Verb: TakeTurn, Outage: true}
	case w.LacksTurn && w.bringsChange(step, d):
		return Move{Verb: TakeTurn}
	case w.IsNode && !found.Drained && w.needsDrain(step, d):
		return Move{Verb: Drain}
	}
	return Move{Verb: Run, Decision: d}
}

// guard is for a step whose check comes before its script. If the check passes, the script does not run.
func (w World) guard(step Step, d Decision, found Findings) Move {
	record := w.Records[step.Name]
	workedInThisBoot := record.leftWork() && record.Attempt.Basis.Boot == w.Boot
	switch {
	case found.Check == nil:
		return w.probeFirst(RunCheck, step, d)
	case found.Check.timedOut(): // a guard that gives no answer lets nothing through
		return save(w.Failed(step, checkHangs(step)))
	case found.Check.Failure != nil:
		return w.run(step, d, found)
	case workedInThisBoot && needsReboot(step, found.RebootRequired):
		return saveFlushed(w.inPlaceButForReboot(step, d))
	case step.Verify != "" && found.Verify == nil:
		return w.probeFirst(RunVerify, step, d)
	case step.Verify == "" || found.Verify.Failure == nil:
		return saveFlushed(w.inPlace(step, d))
	case d.Resumes: // so that its retries are counted
		return save(w.AttemptFailed(step, checkHidesDrift(step)))
	}
	return save(w.Failed(step, checkHidesDrift(step)))
}

// prove is for a step whose work is over. Its check and its verify must pass before that is a success.
func (w World) prove(step Step, found Findings) Move {
	attempt := w.Records[step.Name].Attempt
	newer := attempt.Request != w.Request
	seenToEnd := attempt.State != RunningUntilOwnReboot
	// Newer settings run their probes when they examine the step. That is too late for
	// a script that was not seen to end, and never happens to a step that runs once.
	probedLater := newer && seenToEnd && step.When != settings.Once
	if probedLater || !hasProbes(step) {
		return save(w.completed(step))
	}
	if attempt.Proofs > maxInterruptions {
		record := w.onlyInterrupted(step.Name)
		record.Attempt.Interruptions = maxInterruptions
		return save(record)
	}
	if found.Inputs == nil {
		return Move{Verb: Resolve}
	}

	changed := !attempt.Basis.restsOn(found.Inputs)
	// If a secret has rotated, a probe may print the old value, which is no longer redacted.
	logged := !changed
	why := found.probeFailure()
	switch {
	case changed && newer && seenToEnd: // its probes are for other work
		return save(w.completed(step))
	case changed && newer:
		return save(w.onlyInterrupted(step.Name))
	case !found.Prepared:
		return prepareButForPaths(step, Decision{})
	case why != nil && found.LacksPath: // it was probed too soon
		return prepare(step, Decision{})
	case why != nil:
		return save(w.disproved(step, why, changed))
	case hasCheck(step) && found.Check == nil:
		return Move{Verb: RunCheck, Proves: logged, Try: attempt.Tries}
	case step.Verify != "" && found.Verify == nil:
		return Move{Verb: RunVerify, Proves: logged, Try: attempt.Tries}
	}
	return save(w.completed(step))
}

func hasCheck(step Step) bool { return step.Check != "" || step.Kind.ChecksItself }

func hasProbes(step Step) bool { return hasCheck(step) || step.Verify != "" }

// needsReboot reports whether a step whose script has ended well is complete only in a new boot. A VM that is ending gets none.
func needsReboot(step Step, required bool) bool {
	return step.Reboot.IsCertain() || (required && step.When != settings.OnTerminate)
}

// probeFailure returns why the latest probe did not pass, or nil. A verify never follows a check that has failed.
func (f Findings) probeFailure() *failure.Error {
	return cmp.Or(f.Verify, f.Check, &ProbeResult{}).Failure
}

func (r *ProbeResult) timedOut() bool { return r.Failure != nil && r.Failure.Code == failure.TimedOut }

func checkHangs(step Step) *failure.Error {
	return failure.New(failure.TimedOut, "Raise the step's timeout, or find out why the check hangs.",
		"its check was ended at the timeout of %s, so it was not run", time.Duration(step.Timeout))
}

func checkHidesDrift(step Step) *failure.Error {
	return failure.New(failure.CheckFailed,
		"Mend the machine, or run the step with a new revision or `afterboot rerun "+step.Name+"`.",
		"its verify does not pass, and its check does, which keeps it from running")
}
