package walk

import (
	"strings"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

// This file keeps what an onlooker has seen of each step: its scripts and its probes.

type stepHistory struct {
	// ending is how its latest run ended. Inputs and revision are that run's.
	ending           ending
	inputs, revision string
	// complete says that this run has also had its reboot and its proof. WorkedWith has the inputs of the latest that did.
	complete   bool
	workedWith string
	needsBoot  bool
	probes     [2]finding
	// failures counts its script's failures since it last became due.
	failures int
	demand   demand

	startedInBoot, startedInRequest, startedSinceClosure bool
	// These are kept for boot steps, and include a try that came to no script.
	triedInBoot, triedInRequest bool
	// asked says that `afterboot rerun` awaits a run, and outdated that a step in rerunAfter has done work since the last.
	asked, outdated bool
	filesReplaced   bool
	// hindered says that it has failed for a reason besides its script.
	hindered bool
	// guarded says that its check has passed in this request.
	guarded bool

	// factsMoved says that a fact or an output that it uses has changed since its last start in this request.
	factsMoved bool
	// written is what its latest run has put out, and output what the latest that ended well has.
	written, output string
	// leftOut says that the status has last said that it does not apply, and lapsed that it has said so since its last run.
	leftOut, lapsed bool
	// leftOutInService says that settings which had succeeded have left it out. A stalled update's own word does not count.
	leftOutInService bool
	// drifted says that an inspection has found it amiss, and owesProbe that one has yet to look.
	drifted, owesProbe bool
	// isUntouched says that its runs since it last did work have all failed without a change. wasUntouched leaves out the one that is running.
	isUntouched, wasUntouched bool
	// triedInRepair says that its latest try was a repair's.
	triedInRepair bool
	// onDisk has what a staged record can take back, as of the latest write to the disk.
	onDisk struct{ drifted, hindered, leftOut, lapsed, reached bool }
	// standsBy says that it has been made ready for a termination. dueForEvent says that the latest came after that,
	// and endedForEvent that its script has come to an end for it.
	standsBy, dueForEvent, endedForEvent bool
	// reached says that the update has got as far as this onTerminate step, and stoodBy that the earlier settings had.
	reached, stoodBy bool
	undo             undoHistory
}

type ending int

const (
	neverRan ending = iota
	running
	cutOff
	failed
	// halfDone is exit code 194.
	halfDone
	endedByOwnReboot
	endedWell
)

type probe int

const (
	check probe = iota
	verify
)

var probeNames = [...]string{"check", "verify"}

type finding int

const (
	notAsked finding = iota
	passes
	fails
	timesOut
)

// demand says whether a run was asked for by name, so that no check stands in for it.
type demand int

const (
	unasked demand = iota
	// perhaps is where the docs let the check decide again, or do not say.
	perhaps
	certain
)

func (v *vm) past(step plan.Step) *stepHistory { return &v.history.steps[v.indexOf(step.Name)] }

// inputsOf returns what the docs count in a step's fingerprint, besides its revision.
func (v *vm) inputsOf(step plan.Step) string {
	if isFilled(step) {
		return writtenInputs(step) + v.factOf(step)
	}
	return writtenInputs(step)
}

func writtenInputs(step plan.Step) string {
	if len(step.Files) > 0 {
		return step.Run + step.Files[0].URI
	}
	return step.Run
}

// hasWorkedAsWritten leaves the step's facts aside.
func (h *stepHistory) hasWorkedAsWritten(step plan.Step) bool {
	return strings.TrimSuffix(strings.TrimSuffix(h.workedWith, small), large) == writtenInputs(step)
}

func (h *stepHistory) hasDoneWork() bool {
	return h.ending == endedWell || h.ending == endedByOwnReboot
}

func (h *stepHistory) isDoubted() bool { return h.probes[check] >= fails || h.probes[verify] >= fails }

func (h *stepHistory) isProven(step plan.Step) bool {
	checked := !hasCheck(step) || h.probes[check] == passes
	verified := step.Verify == "" || h.probes[verify] == passes
	return checked && verified
}

func (h *stepHistory) hasNewRevision(step plan.Step) bool {
	return h.ending != neverRan && h.revision != step.Revision
}

func (v *vm) scriptStarted(step plan.Step, part plan.Part) {
	if step.IsUndo() {
		v.undoStarted(step)
		return
	}
	v.judgeStart(step)
	v.setLeftOut(step, false)
	h := v.past(step)
	disproved := h.hasDoneWork() && h.isDoubted() && !h.complete
	settingsAsk := h.hasNewRevision(step) || (h.outdated && h.ending != neverRan)
	switch {
	case settingsAsk:
		h.demand = certain
	case h.asked && h.hasDoneWork() && !disproved:
		h.demand = perhaps
	case h.probes[check] == fails && !disproved && h.demand == perhaps: // it has decided
		h.demand = unasked
	case h.hasDoneWork():
		h.demand = min(h.demand, perhaps)
	}
	if h.mayStartOver(step) || isForTermination(step) {
		h.failures = 0
	}
	inputs := v.inputsOf(step)
	if part == plan.SecondPart && isFilled(step) { // the work has begun with the facts of its first part
		inputs = h.inputs
	}
	*h = stepHistory{
		ending: running, inputs: inputs, factsMoved: inputs != v.inputsOf(step), revision: step.Revision,
		workedWith: h.workedWith, failures: h.failures, demand: h.demand, output: h.output, undo: h.undo,
		wasUntouched: step.Kind.ChecksItself && (h.isUntouched || h.ending == neverRan || h.complete),
		standsBy:     h.standsBy, dueForEvent: h.dueForEvent, reached: h.reached, stoodBy: h.stoodBy,
		startedInBoot: true, startedInRequest: true,
		startedSinceClosure: v.history.closure != open,
	}
	v.tried(step)
	h.undo.ranAs(step)
}

func (v *vm) tried(step plan.Step) {
	h := v.past(step)
	h.triedInRepair = v.history.repairing && v.history.closure == open
	h.triedInBoot = step.When == settings.EveryBoot
	h.triedInRequest = h.triedInBoot
}

// isDueAnew reports whether something has happened that runs a step whatever became of its last run.
func (h *stepHistory) isDueAnew(step plan.Step) bool {
	newBoot := step.When == settings.EveryBoot && !h.startedInBoot
	return h.asked || h.outdated || newBoot
}

// mayStartOver reports whether a step that has failed is allowed new tries.
func (h *stepHistory) mayStartOver(step plan.Step) bool { return h.isDueAnew(step) || h.factsMoved }

func (v *vm) scriptEnded(step plan.Step, how ending) {
	h := v.past(step)
	h.ending = how
	if how != cutOff {
		v.endedInErrand(step)
	}
	switch how {
	case failed:
		if !step.IsOfPredecessor() && !v.isOvertaken() { // neither uses up the retries of what comes next
			h.failures++
		}
	case halfDone:
		if v.runner.errand != nil && !v.isOvertaken() { // which has no time for a reboot
			h.failures++
		}
		h.needsBoot = true
		v.hasWorked(step, certain)
	case endedByOwnReboot:
		h.needsBoot = true
		v.hasWorked(step, certain)
		v.workWasDone(step)
	default:
	}
}

func (v *vm) scriptChangedNothing(step plan.Step) {
	v.scriptEnded(step, failed)
	h := v.past(step)
	h.isUntouched = h.wasUntouched
}

func (v *vm) scriptEndedWell(step plan.Step, rebootRequired bool) {
	h := v.past(step)
	if step.IsUndo() {
		*h = stepHistory{}
		return
	}
	h.ending = endedWell
	v.hasWorked(step, certain)
	v.endedInErrand(step)
	h.needsBoot = alwaysReboots(step) || (rebootRequired && !isForTermination(step))
	if h.needsBoot {
		h.demand = unasked
	}
	v.workWasDone(step)
	v.noteCompletion(step)
}

func alwaysReboots(step plan.Step) bool {
	return step.Reboot == settings.RebootAfter || step.Reboot == settings.RebootLater || step.Reboot == settings.RebootItself
}

func (v *vm) workWasDone(step plan.Step) {
	v.hasWorked(step, perhaps)
	v.outputStands(step)
	for _, name := range v.followers[step.Name] {
		v.history.steps[v.indexOf(name)].outdated = true
	}
}

func (v *vm) noteCompletion(step plan.Step) {
	h := v.past(step)
	if !h.hasDoneWork() || h.needsBoot || !h.isProven(step) {
		return
	}
	h.complete = true
	if h.undo.worked == perhaps { // the probes have vouched for a script that did not end well
		h.undo.worked = certain
	}
	h.demand = unasked
	h.failures = 0
	if step.When == settings.EveryBoot || (v.mindsPredecessors && producerFor(step) != "") {
		h.workedWith = h.inputs
	}
}

func (v *vm) probeEnded(step plan.Step, which probe, why *failure.Error) {
	if v.isInspected(step) {
		v.inspectionProbed(step, which, why)
		return
	}
	h := v.past(step)
	v.tried(step)
	h.owesProbe = false
	if why != nil {
		h.probes[which] = fails
		if why == timedOut {
			h.probes[which] = timesOut
		}
		h.guarded = false
		return
	}
	h.probes[which] = passes
	h.drifted = h.drifted && !isLastProbe(step, which)
	isFoundInPlace := isLastProbe(step, which) && (which == check || h.guarded)
	h.lapsed = h.lapsed && !isFoundInPlace
	if which == check {
		v.checkPassed(step)
	}
	v.noteCompletion(step)
}

// checkPassed follows the table under "Guarding a step" in docs/reruns.md.
func (v *vm) checkPassed(step plan.Step) {
	h := v.past(step)
	h.guarded = true
	h.undo.ranAs(step)
	if step.Kind.ChecksItself {
		v.foundInPlace(step)
	}
	switch {
	case h.ending == neverRan, h.isUntouched:
		h.isUntouched = false
		h.ending = endedWell
		h.inputs = v.inputsOf(step)
		h.revision = step.Revision
		h.outdated = false
	case h.hasDoneWork(), h.ending == halfDone, h.demand == certain:
	default:
		h.ending = endedWell
		h.needsBoot = h.startedInBoot && alwaysReboots(step) && h.demand == unasked
		v.workWasDone(step)
	}
}

// foundInPlace is for a kind that checks itself. Its check answers whatever has asked for it.
func (v *vm) foundInPlace(step plan.Step) {
	h := v.past(step)
	h.inputs = v.inputsOf(step)
	h.revision = step.Revision
	h.asked = false
	h.outdated = false
	h.demand = unasked
}

func (v *vm) stepWasHindered(step plan.Step) {
	h := v.past(step)
	h.owesProbe = false
	if v.isInspected(step) {
		return
	}
	h.drifted = false
	h.hindered = true
	v.tried(step)
}

// holdWasRefused excuses the boot steps if the refusal alone has taken a pass's whole deadline.
func (v *vm) holdWasRefused() {
	for _, step := range v.settings().steps {
		if v.runner.deadline == passed {
			v.tried(step)
		}
	}
}

func (v *vm) stepWasFetched(step plan.Step) {
	h := v.past(step)
	h.hindered = false
	h.standsBy = isForTermination(step)
}

func (v *vm) filesWereReplaced(step plan.Step) { v.past(step).filesReplaced = true }

func (v *vm) ownRebootWasMissed(name string) {
	h := &v.history.steps[v.indexOf(name)]
	h.ending = failed
	h.needsBoot = false
}

// loseProof is for work that awaits its proof while the settings change, since their probes are for other work.
// A script that was seen to end stands without them. One that its own reboot cut off does not.
func (v *vm) loseProof(step plan.Step) {
	h := v.past(step)
	changed := h.inputs != v.inputsOf(step) || h.revision != step.Revision
	if !changed || h.isProven(step) || h.isDoubted() {
		return
	}
	if h.ending == endedByOwnReboot {
		h.probes[verify] = fails
	} else if h.ending == endedWell && step.When == settings.Once {
		h.probes = [...]finding{passes, passes}
	}
}
