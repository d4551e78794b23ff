package plan

import (
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// Each function here returns a step's record after one event.

// FilesReplaced says that a step's folder is about to get other files. What the step did may rest
// on the old ones, so going back to the old settings must run it again.
func (w World) FilesReplaced(name string) Record {
	record := w.Records[name].clone()
	record.Latest().FilesReplaced = true
	return record
}

// Started says that a script is about to run. From here on the last success no
// longer stands, so that going back to the old settings repairs a half-made change.
func (w World) Started(step Step, d Decision) Record {
	record := w.Records[step.Name]
	interrupted := d.Resumes && record.Is(Running)
	if d.Resumes {
		record = w.takenUp(step.Name, Running)
	} else {
		record.Attempt = &Attempt{State: Running, Request: w.Request, Scope: w.Scope}
	}
	record.Outcome = nil
	record.answerRerun(step)

	attempt := record.Attempt
	attempt.Basis = d.Basis
	if interrupted && step.Kind.Interruptible {
		return record // the same attempt goes on, in this boot
	}
	if interrupted {
		attempt.Interruptions++
	}
	attempt.Cause = d.Cause
	attempt.Part = d.Part
	attempt.Undoes = step.IsUndo()
	attempt.Reason = d.Reason
	attempt.Tries++
	attempt.Proofs = 0
	attempt.Harmless = false
	record.Serial++
	return record
}

// ChangedNothing says that the try which has just failed has left the machine as it was. Before is the record as that try found it.
func (w World) ChangedNothing(name string, before Record) Record {
	record := w.Records[name].clone()
	record.Attempt.Harmless = !before.leftWork()
	return record
}

// Timed says that the script, or a probe that follows it, has run for so long.
func (w World) Timed(name string, took time.Duration) Record {
	record := w.Records[name].clone()
	record.Attempt.Took += took
	return record
}

// EndedWell says that the script has done its work. RebootRequired is as in Findings, or the script has said so itself.
func (w World) EndedWell(step Step, rebootRequired bool) Record {
	switch {
	case step.IsUndo():
		return w.forgotten(step)
	case step.Reboot == settings.RebootItself:
		return w.awaitingReboot(step.Name, AwaitsOwnReboot)
	case needsReboot(step, rebootRequired):
		return w.awaitingReboot(step.Name, afterbootsReboot(step))
	case hasProbes(step):
		return w.takenUp(step.Name, AwaitsProof)
	}
	return w.completed(step)
}

// afterbootsReboot is the state in which a step awaits a reboot that its script does not make.
func afterbootsReboot(step Step) State {
	if step.Reboot == settings.RebootLater {
		return AwaitsLaterReboot
	}
	return AwaitsReboot
}

// AskedForReboot says that the script wants a reboot, and then a further run.
func (w World) AskedForReboot(step Step) Record {
	record := w.takenUp(step.Name, AwaitsReboot)
	if w.NoReboot != nil {
		record = w.Failed(step, w.NoReboot)
	}
	record.Attempt.Part = BetweenParts
	return record
}

// CutOffByShutdown says that an orderly shutdown has ended a script which was to reboot the machine.
func (w World) CutOffByShutdown(name string) Record { return w.takenUp(name, RunningUntilOwnReboot) }

// RebootMissed says that a script which was to reboot the machine did not. That counts for the request that started it.
func (w World) RebootMissed(step Step, why *failure.Error) Record {
	record := w.Failed(step, why)
	record.Outcome.Request = record.Attempt.Request
	return record
}

// AttemptFailed says that the script has failed, or its proof. That is the step's failure if it has no retries left.
func (w World) AttemptFailed(step Step, why *failure.Error) Record {
	record := w.takenUp(step.Name, AwaitsRetry)
	record.Attempt.Failures++
	record.Attempt.Failure = ofStep(step, why)
	if record.Attempt.Failures <= step.Retries {
		return record
	}
	record.Attempt.State = Ended
	return w.withFailure(step, record, record.Attempt.Account)
}

// Failed says that a step has failed without a retry. If no attempt was started, its last success still stands.
// An inspection fails no step.
func (w World) Failed(step Step, why *failure.Error) Record {
	if w.IsInspected(step) {
		return w.inspected(step, why)
	}
	record := w.Records[step.Name].clone()
	var account Account
	if record.Attempt != nil {
		if !record.Is(Ended) || record.Attempt.Part == BetweenParts {
			account = record.Attempt.Account
		}
		if !record.needsProof(w.Boot) && !record.Is(AwaitsLaterReboot) { // work that ended well stays done, and a later request proves it
			record.Attempt.State = Ended
		}
	}
	account.Failure = ofStep(step, why)
	return w.withFailure(step, record, account)
}

func (w World) withFailure(step Step, record Record, account Account) Record {
	account.Unapplied = ""
	var drift *failure.Error
	if w.Repair != 0 { // which it has not mended
		drift = ofStep(step, failure.New(failure.Drifted, repairAdvice(step), "its repair has failed"))
	}
	record.Outcome = &Outcome{
		Drift: drift, Result: Failed, Request: w.Request, Boot: w.Boot, After: w.runCounts(step.RerunAfter),
		Facts: w.factsDigest(step), Repair: w.Repair, Account: account,
	}
	w.reach(step, &record)
	record.answerRerun(step)
	return record
}

// answerRerun forgets that a person has asked for a run. They did not mean a predecessor's version.
func (r *Record) answerRerun(step Step) {
	if !step.IsOfPredecessor() {
		r.RerunIn = 0
	}
}

func ofStep(step Step, why *failure.Error) *failure.Error {
	named := *why
	named.Step = step.Name
	return &named
}

// takenUp returns a record whose attempt is this pass's, and in a new state.
func (w World) takenUp(name string, state State) Record {
	record := w.Records[name].clone()
	attempt := record.Attempt
	if attempt.Request != w.Request {
		attempt.Failures = 0
		attempt.Interruptions = 0
	}
	attempt.State = state
	attempt.Request = w.Request
	attempt.Scope = w.Scope
	attempt.Failure = nil
	attempt.Unapplied = ""
	record.Outcome = nil
	return record
}

// awaitingReboot is for a script that has ended well, so that the step's check speaks for it again.
func (w World) awaitingReboot(name string, state State) Record {
	record := w.takenUp(name, state)
	record.Attempt.Cause = Due
	record.Attempt.Part = FirstPart
	return record
}

// onlyInterrupted says that a script which was to reboot the machine cannot be taken for done.
func (w World) onlyInterrupted(name string) Record {
	record := w.Records[name].clone()
	record.Attempt.State = Running
	record.Outcome = nil
	return record
}

// disproved says that a check or a verify has failed after the step's work. Changed says that the inputs are not that work's.
func (w World) disproved(step Step, why *failure.Error, changed bool) Record {
	attempt := w.Records[step.Name].Attempt
	cutOff := attempt.State == RunningUntilOwnReboot
	lostToReboot := attempt.State == AwaitsProof && attempt.Basis.Boot != w.Boot
	switch {
	case cutOff && (changed || why.Code == failure.CheckFailed):
		return w.onlyInterrupted(step.Name)
	case changed, lostToReboot: // which is no failure of the script
		return w.takenUp(step.Name, AwaitsRetry)
	}
	if why.Code == failure.CheckFailed {
		why = new(*why)
		why.Cause = "it ran, but then " + why.Cause
	}
	return w.AttemptFailed(step, why)
}

// completed says that the attempt has succeeded. That counts for its own request; a later request judges the step afresh.
func (w World) completed(step Step) Record {
	record := w.Records[step.Name]
	attempt := record.Attempt
	record.Success = &attempt.Basis
	record.Attempt = nil
	record.Outcome = &Outcome{Result: Succeeded, Request: attempt.Request, Facts: attempt.Basis.Facts, Account: attempt.Account}
	record.Outcome.Failure = nil
	record.Runs++
	record.RanIn = attempt.Request
	return record
}

// kept says that a step's last success still stands.
func (w World) kept(step Step, reason string) Record {
	success := *w.Records[step.Name].Success
	success.After = w.runCounts(step.RerunAfter)
	success.Request = w.Request
	success.Facts = w.factsDigest(step)
	return w.skipped(step.Name, success, reason)
}

func (w World) skipped(name string, success Basis, reason string) Record {
	record := w.Records[name]
	record.Success = &success
	record.Attempt = nil
	record.Outcome = &Outcome{Result: Skipped, Request: w.Request, Facts: success.Facts, Account: Account{Reason: reason}}
	return record
}

// inPlace says that a step's check has passed before it ran. After an unfinished
// attempt the work is taken to be that attempt's, so it counts for rerunAfter.
func (w World) inPlace(step Step, d Decision) Record {
	reason := reasonGuarded
	if step.Kind.ChecksItself {
		reason = reasonInPlace
	}
	record := w.skipped(step.Name, w.vouchedFor(step, d), reason)
	switch {
	case d.Resumes && !w.Records[step.Name].Attempt.Harmless:
		record = w.completed(step)
	case w.Records[step.Name].leftWork():
		record.Runs++
		record.RanIn = w.Request
		record.Outcome.Reason += ", though its last run did not succeed"
	}
	record.Outcome.Unapplied = d.Unapplied
	record.answerRerun(step)
	return record
}

// inPlaceButForReboot is inPlace for an attempt that has yet to be followed by its reboot.
// Its script has ended, so the reboot falls to Afterboot.
func (w World) inPlaceButForReboot(step Step, d Decision) Record {
	record := w.awaitingReboot(step.Name, afterbootsReboot(step))
	record.Attempt.Basis = w.vouchedFor(step, d)
	record.Attempt.Reason = d.Reason
	record.Attempt.Unapplied = d.Unapplied
	return record
}

// vouchedFor returns the basis of the work that a passing check has found. Inputs that changed since have never run.
func (w World) vouchedFor(step Step, d Decision) Basis {
	basis := d.Basis
	record := w.Records[step.Name]
	basis.Outputs = record.lastOutputs()
	if record.Attempt != nil && len(record.Attempt.Basis.Outputs) > 0 {
		basis.Outputs = record.Attempt.Basis.Outputs
	}
	if last := w.lastSeen(step.Name); last != nil && !step.Kind.ChecksItself {
		basis.Fingerprint = last.Fingerprint
		basis.FilesReplaced = last.FilesReplaced
	}
	return basis
}
