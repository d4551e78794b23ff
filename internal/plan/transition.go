package plan

import (
	"maps"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// Each function here returns a step's record after one event.

// enter returns the record in a new phase. What only described an earlier request's run is dropped.
func (w World) enter(name string, phase checkpoint.Phase) checkpoint.Step {
	record := w.Records[name]
	if record.Request != w.Request {
		record.Failures, record.Interruptions = 0, 0
	}
	record.Phase, record.Request, record.Boot = phase, w.Request, w.Boot
	record.Failure, record.FailedAfter = nil, nil
	record.Unapplied = ""
	return record
}

// Kept records that a step's last success still stands.
func (w World) Kept(step settings.Step, reason string) checkpoint.Step {
	done := w.Records[step.Name].Done
	basis := w.basis(step, done.Fingerprint)
	basis.Boot, basis.Detail = done.Boot, done.Detail
	return w.skipped(step.Name, basis, reason)
}

// InPlace records that a step's check passed before it ran. After an unfinished
// attempt the work is taken to be that attempt's, so it counts for rerunAfter.
func (w World) InPlace(step settings.Step, d Decision) checkpoint.Step {
	var record checkpoint.Step
	if d.Resumes {
		record = w.Completed(step.Name)
	} else {
		record = w.skipped(step.Name, w.vouchedFor(step.Name, d), reasonGuarded)
		if leftWork(w.Records[step.Name]) {
			record.Runs++
			record.RanIn = w.Request
			record.Reason += ", though its last run did not succeed"
		}
	}
	record.Unapplied = d.Unapplied
	return record
}

// InPlaceButForReboot is InPlace for an attempt that has yet to be followed by its reboot.
// Its script has ended, so that falls to Afterboot.
func (w World) InPlaceButForReboot(step settings.Step, d Decision) checkpoint.Step {
	record := w.AwaitsReboot(step)
	record.Trying = new(w.vouchedFor(step.Name, d))
	record.Reason = d.Reason
	record.Unapplied = d.Unapplied
	record.RebootsItself = false
	return record
}

// vouchedFor returns the basis of the work that a passing check has found. Inputs that changed since have never run.
func (w World) vouchedFor(name string, d Decision) checkpoint.Basis {
	basis := d.Basis
	if last := w.lastSeen(name); last != nil {
		basis.Fingerprint = last.Fingerprint
	}
	return basis
}

func (w World) skipped(name string, basis checkpoint.Basis, reason string) checkpoint.Step {
	record := w.enter(name, checkpoint.Skipped)
	record.Done, record.Trying, record.Reason, record.Attempt, record.Took = &basis, nil, reason, 0, 0
	return record
}

// FilesReplaced records that a step's folder is about to get other files. What the step did may rest
// on the old ones, so going back to the old settings must run it again.
func (w World) FilesReplaced(name string, now checkpoint.Fingerprint) (_ checkpoint.Step, changed bool) {
	record := w.Records[name]
	last := lastInputs(record)
	if last == nil || w.Folder(name, now) == FolderFits {
		return record, false
	}
	outdated := *last
	outdated.Fingerprint = maps.Clone(last.Fingerprint)
	outdated.Fingerprint[FilesPart] = "replaced" // which no hash equals
	if record.Done != nil {
		record.Done = &outdated
	} else {
		record.Trying = &outdated
	}
	return record, true
}

// Started records the intent to run. It forgets the last success,
// so that going back to the old settings repairs a half-made change.
func (w World) Started(step settings.Step, d Decision) checkpoint.Step {
	interrupted := w.Records[step.Name].Phase == checkpoint.Running
	record := w.enter(step.Name, checkpoint.Running)
	switch {
	case !d.Resumes:
		record.Attempt, record.Failures, record.Interruptions, record.Took = 0, 0, 0, 0
	case interrupted && step.Wait != nil:
		record.Trying = &d.Basis
		return record // the same wait goes on, in this boot
	case interrupted:
		record.Interruptions++
	}
	record.Attempt++
	record.Serial++
	record.Done, record.Trying, record.Reason, record.Forced = nil, &d.Basis, d.Reason, 0
	record.Continues, record.SecondHalf, record.Asked, record.Redoes = false, d.SecondHalf, d.Asked, d.Redoes
	record.RebootsItself = false
	return record
}

// CutOffByShutdown records that an orderly shutdown ended a script which was to reboot the machine.
func (w World) CutOffByShutdown(name string) checkpoint.Step {
	record := w.Records[name]
	record.RebootsItself = true
	return record
}

// AwaitsReboot records that an attempt ended well and needs a reboot.
func (w World) AwaitsReboot(step settings.Step) checkpoint.Step {
	record := w.enter(step.Name, checkpoint.Rebooting)
	record.RebootsItself = step.Reboot == settings.RebootItself
	// The script has ended well, so the check speaks for it again.
	record.SecondHalf, record.Asked, record.Redoes = false, false, false
	return record
}

// AwaitsSecondHalf records that an attempt asked for a reboot and a further run.
func (w World) AwaitsSecondHalf(name string) checkpoint.Step {
	record := w.enter(name, checkpoint.Continuing)
	record.Continues, record.RebootsItself = true, false
	return record
}

// RebootRefused records that an attempt asked for a reboot and a further run, and fails for want of the reboot.
func (w World) RebootRefused(step settings.Step, why *failure.Error) checkpoint.Step {
	record := w.Failed(step, why)
	record.Continues = true
	return record
}

// RebootMissed records that a script which was to reboot did not. Like Completed, it counts for the request that started it.
func (w World) RebootMissed(step settings.Step, why *failure.Error) checkpoint.Step {
	record := w.Failed(step, why)
	record.Request = w.Records[step.Name].Request
	return record
}

// Completed records that the attempt in the record has succeeded. It counts
// for the request that started it; a later request then judges the step afresh.
func (w World) Completed(name string) checkpoint.Step {
	record := w.Records[name]
	record.Phase, record.Done, record.Trying, record.Failure = checkpoint.Succeeded, record.Trying, nil, nil
	record.Runs++
	record.RanIn = record.Request
	return record
}

// Unconfirmed records that a script which was to reboot the machine was only interrupted.
func (w World) Unconfirmed(name string) checkpoint.Step {
	record := w.Records[name]
	record.RebootsItself = false
	return record
}

// Outdated records that a step's check fails on inputs that changed during its reboot. It is tried again with those.
func (w World) Outdated(name string) checkpoint.Step { return w.enter(name, checkpoint.Retrying) }

// AttemptFailed records a failed attempt, which is the step's failure if it has no retries left.
func (w World) AttemptFailed(step settings.Step, why *failure.Error) checkpoint.Step {
	record := w.Failed(step, why)
	if record.Failures++; record.Failures <= step.Retries {
		record.Phase = checkpoint.Retrying
	}
	return record
}

// Failed records a step's failure. If no attempt was started, the last success still stands.
func (w World) Failed(step settings.Step, why *failure.Error) checkpoint.Step {
	record := w.enter(step.Name, checkpoint.Failed)
	switch w.Records[step.Name].Phase {
	case checkpoint.Succeeded, checkpoint.Skipped, checkpoint.Failed:
		if !record.Continues { // whose next attempt follows on from the last
			record.Attempt, record.Took, record.Reason = 0, 0, ""
		}
	default:
	}
	named := *why
	named.Step = step.Name
	record.Failure, record.FailedAfter, record.Forced = &named, w.runCounts(step.RerunAfter), 0
	return record
}

// Unvisited returns a record that failed in this request before any attempt, as if the request had not reached it.
func (w World) Unvisited(record checkpoint.Step) (_ checkpoint.Step, changed bool) {
	if record.Request != w.Request || record.Phase != checkpoint.Failed || record.Attempt > 0 {
		return record, false
	}
	record.Request--
	return record, true
}
