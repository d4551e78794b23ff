package plan

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

// maxInterruptions is how often an interrupted step is run again. A script
// that reboots the machine without saying so would otherwise do it for ever.
const maxInterruptions = 5

// Why a step that is done and unchanged runs all the same.
const (
	reasonCheckFails  = "its check no longer passes"
	reasonVerifyFails = "its verify no longer passes"
)

// Decision says whether a step runs, and why.
type Decision struct {
	Due    bool
	Reason string
	// Check says that the step's check comes first, and that the step does not run if it passes.
	Check bool
	// Unchanged says that nothing but drift can run the step: its check or its verify has to fail.
	Unchanged bool
	// Unapplied names the change that is left undone if the check passes.
	Unapplied string
	// Resumes says that this continues an earlier attempt's work.
	Resumes bool
	// SecondHalf, Asked and Redoes are what the step's record will say of the attempt.
	SecondHalf, Asked, Redoes bool
	// RebootFirst says that the reboot which that attempt asked for was refused, and has not happened since.
	RebootFirst bool
	// NewUser says that the step's folder was last filled for another user.
	NewUser bool
	// Failure is set if the step must fail instead.
	Failure *failure.Error
	// Basis is what a success would rest on.
	Basis checkpoint.Basis
}

// Decide judges a step for which Triage said Examine.
func (w World) Decide(step settings.Step, now checkpoint.Fingerprint) Decision {
	record := w.Records[step.Name]
	d := w.due(step, now)
	d.Basis = w.basis(step, now)
	if d.Resumes && record.SecondHalf {
		d.SecondHalf = true
	}
	if d.SecondHalf { // A secret may have rotated meanwhile. The work goes on, and the next request sees the change.
		d.Basis.Fingerprint = record.Trying.Fingerprint
	}
	d.Asked, d.Redoes = w.asked(step, now, d.Resumes)
	forced := record.Forced == w.Request
	d.Check = step.Check != "" && !d.Asked && !forced && !record.Continues
	last := w.lastSeen(step.Name)
	d.NewUser = last != nil && last.Fingerprint[UserPart] != now[UserPart]
	if d.Check && last != nil {
		d.Unapplied = changes(last.Fingerprint, now)
	}
	return d
}

// due says whether a step has a reason to run, and whether that goes on from an earlier attempt.
func (w World) due(step settings.Step, now checkpoint.Fingerprint) Decision {
	record := w.Records[step.Name]
	d := Decision{Due: true}

	// An attempt outlasts its request if the step is still the same, and is not one that each request runs anew.
	// A wait never does: an approval is for one configuration.
	outlasts := restsOn(record.Trying, now) && step.When != settings.EveryUpdate && step.Wait == nil
	ongoing := record.Request == w.Request || outlasts
	switch {
	case record.Forced == w.Request:
		d.Reason = "asked to run again"
	case ongoing && record.Phase == checkpoint.Running && step.Wait != nil:
		d.Reason = record.Reason
		// If what it comes after has run again meanwhile, the question has changed.
		d.Resumes = maps.Equal(record.Trying.After, w.runCounts(step.RerunAfter))
	case ongoing && record.Phase == checkpoint.Running:
		d.Reason = "interrupted"
		d.Resumes = true
		d.Failure = interruption(step, record)
	case ongoing && record.Phase == checkpoint.Continuing,
		record.Continues && (outlasts || record.Trying.Request == w.Request):
		d.Reason = "after the reboot that it asked for"
		d.Resumes = true
		d.SecondHalf = true
		d.RebootFirst = record.Trying.Boot == w.Boot
	case record.Request == w.Request && record.Phase == checkpoint.Retrying:
		d.Reason = record.Reason
		d.Resumes = true
	case record.Done == nil && record.Trying == nil && record.Runs == 0:
		d.Reason = "first run"
	case record.Done == nil:
		d.Reason = "its last run did not succeed"
	case !restsOn(record.Done, now):
		d.Reason = changes(record.Done.Fingerprint, now)
	case w.trigger(step) != "":
		d.Reason = w.trigger(step)
	case step.Check != "":
		d.Reason = reasonCheckFails
		d.Unchanged = true
	case step.Verify != "":
		d.Reason = reasonVerifyFails
		d.Unchanged = true
	default:
		d.Reason = ReasonUnchanged
		d.Due = false
	}
	return d
}

// asked reports whether something asks for this step by name, which wins over its check: a new revision,
// a step in its rerunAfter, or `afterboot rerun`. That holds until the step has succeeded, unless it only
// redoes what was done. A step that this VM has never seen has nothing to repeat, so its check guards it.
func (w World) asked(step settings.Step, now checkpoint.Fingerprint, resumes bool) (asked, redoes bool) {
	record := w.Records[step.Name]
	last := lastInputs(record)
	if last == nil {
		return false, false
	}
	if last.Fingerprint[revisionPart] != now[revisionPart] || w.ranAgain(step, last) != "" {
		return true, false
	}
	forced := record.Forced == w.Request
	if record.Done != nil {
		return forced, forced && restsOn(record.Done, now)
	}
	if record.Redoes && !forced && !resumes {
		return false, false
	}
	return record.Asked, record.Redoes && restsOn(record.Trying, now)
}

// lastInputs returns what the step's last success or unfinished attempt rests on, or nil if it has had neither.
func lastInputs(record checkpoint.Step) *checkpoint.Basis { return cmp.Or(record.Done, record.Trying) }

func restsOn(basis *checkpoint.Basis, now checkpoint.Fingerprint) bool {
	return basis != nil && maps.Equal(basis.Fingerprint, now)
}

// lastSeen is lastInputs, or else what the step rested on in the backup that this VM was made from.
func (w World) lastSeen(name string) *checkpoint.Basis {
	return cmp.Or(lastInputs(w.Records[name]), lastInputs(w.Inherited[name]))
}

// Folder says what a step's folder was last filled for.
type Folder int

// The values of Folder.
const (
	FolderNew      Folder = iota // the step is new to this disk
	FolderFits                   // these files and this user
	FolderOutdated               // other files, or another user
)

// Folder compares a step's folder with its present inputs.
func (w World) Folder(name string, now checkpoint.Fingerprint) Folder {
	switch last := w.lastSeen(name); {
	case last == nil:
		return FolderNew
	case last.Fingerprint[FilesPart] == now[FilesPart] && last.Fingerprint[UserPart] == now[UserPart]:
		return FolderFits
	}
	return FolderOutdated
}

func (w World) basis(step settings.Step, fingerprint checkpoint.Fingerprint) checkpoint.Basis {
	return checkpoint.Basis{Fingerprint: fingerprint, After: w.runCounts(step.RerunAfter), Request: w.Request, Boot: w.Boot}
}

func (w World) runCounts(names []string) map[string]int {
	counts := map[string]int{}
	for _, name := range names {
		counts[name] = w.Records[name].Runs
	}
	return counts
}

// interruption returns the failure that an interrupted attempt leads to, or nil if the step may run again.
func interruption(step settings.Step, record checkpoint.Step) *failure.Error {
	switch {
	case step.OnInterrupt == settings.InterruptFail:
		return failure.New(failure.Interrupted,
			fmt.Sprintf("See what it left behind, then run `afterboot rerun %s` or update the extension.", step.Name),
			"a reboot or a crash cut it off, and onInterrupt is fail")
	case record.Interruptions >= maxInterruptions:
		advice := `If the script reboots the machine, give the step "reboot": "itself".`
		if step.Reboot == settings.RebootItself {
			advice = `Have the script ask for an orderly reboot, not a forced one, or use "reboot": "after".`
		}
		return failure.New(failure.Interrupted, advice, "a reboot or a crash cut it off %d times", record.Interruptions+1)
	}
	return nil
}
