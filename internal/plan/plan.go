// Package plan decides, from settings and the checkpoint, what runs and why. It does no I/O.
//
// A step is judged in two stages. Triage needs only its record. If that says Examine, the
// caller finds out what the step's files hold now, and Decide compares the fingerprints.
package plan

import (
	"cmp"
	"slices"

	"github.com/afterboot/afterboot/internal/checkpoint"
	"github.com/afterboot/afterboot/settings"
)

// Why a step is skipped.
const (
	ReasonOnce      = "runs only once" // when Triage says Keep
	ReasonUnchanged = "unchanged"
	ReasonVerified  = "unchanged, and its verify passes"
	reasonGuarded   = "its check passes"
)

// World is all that decisions depend on, besides the step.
type World struct {
	Request   int
	Boot      string
	Key       checkpoint.Key
	Timestamp *int64
	// Answered says that the request has had its final status, so that this pass only serves a new boot.
	Answered bool
	// Blamed is the step at which that status said the request had failed, if any.
	Blamed  string
	Records map[string]checkpoint.Step
	// Inherited has the records of the VM whose backup this one was made from, for steps that have not run here.
	Inherited map[string]checkpoint.Step
}

// Move is the next thing to do about a step.
type Move int

// The moves.
const (
	Pass    Move = iota // it is settled: go on
	Halt                // it has failed, or lies beyond a failure: end the pass
	Keep                // it ran once, which is enough: record that and fetch nothing
	Examine             // fingerprint it, then Decide
	Reboot              // it waits for a reboot
	Confirm             // the reboot that completes it has happened
)

// Triage returns the move that follows from a step's record.
func (w World) Triage(step settings.Step) Move {
	record := w.Records[step.Name]
	thisRequest, rebooted := record.Request == w.Request, record.Boot != w.Boot
	switch {
	case OwesReboot(record, w.Boot):
		return Reboot
	case record.Phase == checkpoint.Rebooting, record.Phase == checkpoint.Running && record.RebootsItself && rebooted:
		return Confirm
	case record.Forced == w.Request:
		return Examine
	case !thisRequest && w.Answered:
		return Halt
	case thisRequest && record.Phase == checkpoint.Failed:
		if step.Name != w.Blamed && w.dueAnew(step) {
			return Examine
		}
		if step.ContinueOnError {
			return Pass
		}
		return Halt
	case record.Done == nil, w.trigger(step) != "":
		return Examine
	case thisRequest:
		return Pass
	case step.When == settings.Once && record.Done.Fingerprint[revisionPart] == w.Fingerprint(step, nil)[revisionPart]:
		return Keep
	}
	return Examine
}

// dueAnew reports whether, since a step failed, something has happened that would repeat it after a success.
// So one bad boot does not stop an everyBoot step, or those that follow it, for good.
func (w World) dueAnew(step settings.Step) bool {
	record := w.Records[step.Name]
	for name, seen := range record.FailedAfter {
		if w.Records[name].Runs != seen {
			return true
		}
	}
	return step.When == settings.EveryBoot && record.Boot != w.Boot
}

// Ahead reports whether this request has yet to come to a step, or will come to it again.
func (w World) Ahead(steps []settings.Step, name string) bool {
	ahead := map[string]bool{}
	for _, step := range steps {
		move := w.Triage(step)
		ahead[step.Name] = w.Records[step.Name].Request != w.Request || move != Pass && move != Halt ||
			slices.ContainsFunc(step.RerunAfter, func(earlier string) bool { return ahead[earlier] })
	}
	return ahead[name]
}

// MayStartOver reports whether a wait that is under way can be about to give way to a new one.
func (w World) MayStartOver(steps []settings.Step, name string) bool {
	record := w.Records[name]
	for earlier, seen := range record.Trying.After {
		if w.Records[earlier].Runs != seen || w.Ahead(steps, earlier) {
			return true
		}
	}
	return record.Forced == w.Request
}

// Rechecks reports whether a step's sources are to be asked: they have not answered in this request, or a person wants that.
func (w World) Rechecks(name string) bool {
	record := w.Records[name]
	basis := cmp.Or(record.Trying, record.Done)
	return record.Request != w.Request || record.Forced == w.Request ||
		record.Phase == checkpoint.Failed && (basis == nil || basis.Request != w.Request)
}

// OwesReboot reports whether a step has asked for a reboot that has not happened as of this boot.
func OwesReboot(record checkpoint.Step, boot string) bool {
	return record.Boot == boot && (record.Phase == checkpoint.Rebooting || record.Phase == checkpoint.Continuing)
}

// leftWork reports whether a check that passes now vouches for an attempt that was not recorded as done.
func leftWork(record checkpoint.Step) bool { return record.Trying != nil && !record.Redoes }

// LeftWorkIn is leftWork for an attempt that began in this boot.
func LeftWorkIn(record checkpoint.Step, boot string) bool {
	return leftWork(record) && record.Trying.Boot == boot
}

// BroughtReboot reports whether the end of this boot was a step's doing, and so counts against maxReboots.
func BroughtReboot(record checkpoint.Step, boot string) bool {
	return OwesReboot(record, boot) || RebootsItselfIn(record, boot)
}

// RebootsItselfIn reports whether a script that is to reboot the machine was cut off by a shutdown of this boot.
func RebootsItselfIn(record checkpoint.Step, boot string) bool {
	return record.Boot == boot && record.Phase == checkpoint.Running && record.RebootsItself
}

// trigger returns why a step that is done is due again whatever its fingerprint, or "".
func (w World) trigger(step settings.Step) string {
	record := w.Records[step.Name]
	if name := w.ranAgain(step, record.Done); name != "" {
		return name + " ran again"
	}
	switch {
	case step.When == settings.EveryBoot && record.Done.Boot != w.Boot:
		return "every boot"
	case step.When == settings.EveryUpdate && record.Request != w.Request:
		return "every update"
	}
	return ""
}

// ranAgain returns a step in rerunAfter that has run since this basis, or "".
func (w World) ranAgain(step settings.Step, since *checkpoint.Basis) string {
	for _, name := range step.RerunAfter {
		earlier := w.Records[name]
		seen, counted := since.After[name]
		if counted && seen != earlier.Runs {
			return name
		}
		// A name that is new in the list has no count yet, and adding it repeats nothing by itself.
		if !counted && earlier.RanIn > cmp.Or(since.Request, w.Records[step.Name].Request) {
			return name
		}
	}
	return ""
}
