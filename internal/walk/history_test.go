package walk

import (
	"slices"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/settings"
)

// This file keeps what an onlooker has seen: what was asked for, what scripts did, and what Azure was told.
// It never reads a step's record, so the rules do not take the machines' word for anything.

const (
	mostSteps = 3
	noVersion = -1
)

type history struct {
	steps [mostSteps]stepHistory
	// statuses has the latest status under each sequence number that still matters.
	statuses []status
	// inForce is the version that has taken over last, and latest the one that is to be in force in the end.
	inForce, latest int
	closure         closure
	// stoppedAt is the step at which the status has said that the request failed.
	stoppedAt string
	disabled  bool
	// gaveUp says that the runner has stopped for a fault, and that no enable or boot has come since.
	gaveUp bool
	// hadItsTurn is the latest goal of Azure's that has taken over, or that `apply` has come after.
	hadItsTurn goal
	// fetched is what an early start has fetched, until the agent enables it.
	fetched goal
	// joinedInPass says that it has done so during the present pass.
	joinedInPass bool
	// reportable says that the step in reportSuccessAfter has been done in this request.
	reportable bool
}

// closure is what the status has said of the end of the request in force.
type closure int

const (
	open closure = iota
	// untilBoot is a failure that the docs say a boot takes back.
	untilBoot
	closed
)

// status is what Azure was told.
type status struct {
	goal  goal
	state report.State
	code  failure.Code
	rows  [mostSteps]row
}

// row is what a final status says of a step.
type row int

const (
	rowUnfinished row = iota
	rowWell
	rowFailed
)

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
func inputsOf(step plan.Step) string {
	if len(step.Files) > 0 {
		return step.Run + step.Files[0].URI
	}
	return step.Run
}

func (h *stepHistory) hasDoneWork() bool {
	return h.ending == endedWell || h.ending == endedByOwnReboot
}

func (h *stepHistory) isDoubted() bool { return slices.Contains(h.probes[:], fails) }

func (h *stepHistory) isProven(step plan.Step) bool {
	checked := step.Check == "" || h.probes[check] == passes
	verified := step.Verify == "" || h.probes[verify] == passes
	return checked && verified
}

func (h *stepHistory) hasNewRevision(step plan.Step) bool {
	return h.ending != neverRan && h.revision != step.Revision
}

func (v *vm) scriptStarted(step plan.Step) {
	v.judgeStart(step)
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
	if h.isDueAnew(step) {
		h.failures = 0
	}
	*h = stepHistory{
		ending: running, inputs: inputsOf(step), revision: step.Revision,
		workedWith: h.workedWith, failures: h.failures, demand: h.demand,
		startedInBoot: true, startedInRequest: true,
		startedSinceClosure: v.history.closure != open,
	}
	h.tried(step)
}

func (h *stepHistory) tried(step plan.Step) {
	h.triedInBoot = step.When == settings.EveryBoot
	h.triedInRequest = h.triedInBoot
}

// isDueAnew reports whether something has happened that runs a step whatever became of its last run.
func (h *stepHistory) isDueAnew(step plan.Step) bool {
	newBoot := step.When == settings.EveryBoot && !h.startedInBoot
	return h.asked || h.outdated || newBoot
}

func (v *vm) scriptEnded(step plan.Step, how ending) {
	h := v.past(step)
	h.ending = how
	switch how {
	case failed:
		h.failures++
	case halfDone:
		h.needsBoot = true
	case endedByOwnReboot:
		h.needsBoot = true
		v.workWasDone(step)
	default:
	}
}

func (v *vm) scriptEndedWell(step plan.Step, rebootRequired bool) {
	h := v.past(step)
	h.ending = endedWell
	h.needsBoot = alwaysReboots(step) || rebootRequired
	if h.needsBoot {
		h.demand = unasked
	}
	v.workWasDone(step)
	v.noteCompletion(step)
}

func alwaysReboots(step plan.Step) bool {
	return step.Reboot == settings.RebootAfter || step.Reboot == settings.RebootItself
}

func (v *vm) workWasDone(step plan.Step) {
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
	h.demand = unasked
	h.failures = 0
	if step.When == settings.EveryBoot {
		h.workedWith = h.inputs
	}
}

func (v *vm) probeEnded(step plan.Step, which probe, why *failure.Error) {
	h := v.past(step)
	h.tried(step)
	if why != nil {
		h.probes[which] = fails
		h.guarded = false
		return
	}
	h.probes[which] = passes
	if which == check {
		v.checkPassed(step)
	}
	v.noteCompletion(step)
}

// checkPassed follows the table under "Guarding a step" in docs/reruns.md.
func (v *vm) checkPassed(step plan.Step) {
	h := v.past(step)
	h.guarded = true
	switch {
	case h.ending == neverRan:
		h.ending = endedWell
		h.inputs = inputsOf(step)
		h.revision = step.Revision
		h.outdated = false
	case h.hasDoneWork(), h.ending == halfDone, h.demand == certain:
	default:
		h.ending = endedWell
		h.needsBoot = h.startedInBoot && alwaysReboots(step) && h.demand == unasked
		v.workWasDone(step)
	}
}

func (v *vm) stepWasHindered(step plan.Step) {
	h := v.past(step)
	h.hindered = true
	h.tried(step)
}

// holdWasRefused excuses the boot steps if the refusal alone has taken a pass's whole deadline.
func (v *vm) holdWasRefused() {
	for _, step := range v.settings().steps {
		if v.runner.deadline == passed {
			v.past(step).tried(step)
		}
	}
}

func (v *vm) stepWasFetched(step plan.Step) { v.past(step).hindered = false }

func (v *vm) filesWereReplaced(step plan.Step) { v.past(step).filesReplaced = true }

func (v *vm) ownRebootWasMissed(name string) {
	h := &v.history.steps[v.indexOf(name)]
	h.ending = failed
	h.needsBoot = false
}

func (v *vm) machineBooted() {
	v.history.gaveUp = false
	for i := range v.history.steps {
		h := &v.history.steps[i]
		h.needsBoot = false
		h.startedInBoot = false
		h.triedInBoot = false
	}
	if v.history.closure == untilBoot {
		v.reopened()
	}
}

func (v *vm) reopened() {
	v.history.closure = open
	v.history.stoppedAt = ""
	for i := range v.history.steps {
		v.history.steps[i].startedSinceClosure = false
	}
}

func (v *vm) rerunAccepted(name string) {
	v.history.steps[v.indexOf(name)].asked = true
	v.reopened()
}

func (v *vm) agentEnabled(g goal) {
	h := &v.history
	h.disabled = false
	h.gaveUp = false
	switch {
	case g == h.fetched:
		h.fetched = goal{}
		v.agentJoined()
		if g != h.hadItsTurn {
			v.settingsCame(g.version)
		}
	case g == v.azure.enabled && g != v.azure.platform, g != v.azure.enabled && g == h.hadItsTurn:
		h.latest = noVersion // numbers that go back may be stale, or may have restarted
	case g != v.azure.enabled:
		h.hadItsTurn = goal{}
		v.settingsCame(g.version)
	}
}

// agentJoined follows the enable of settings that an early start has fetched.
func (v *vm) agentJoined() {
	if v.queue.Current == nil || v.queue.Current.Early == nil {
		return
	}
	v.history.joinedInPass = v.runner.at == atStep
	if v.history.closure != open {
		v.forgetHindrances()
		v.reopened()
	}
}

// forgetHindrances owes a step that could not start another try, since the agent's environment may open a way that was shut.
func (v *vm) forgetHindrances() {
	for i := range v.history.steps {
		if h := &v.history.steps[i]; h.ending == neverRan {
			h.hindered = false
		}
	}
}

func (v *vm) settingsFetched(g goal) {
	v.history.disabled = false
	v.history.fetched = g
	v.settingsCame(g.version)
}

func (v *vm) personApplied(version int) {
	v.history.disabled = false
	v.history.gaveUp = false
	if v.azure.enabled == v.azure.platform {
		v.history.hadItsTurn = v.azure.enabled
	}
	v.settingsCame(version)
}

func (v *vm) settingsCame(version int) {
	switch {
	case v.versions[version].invalid:
	case v.versions[version].listIsLost:
		v.history.latest = noVersion
	default:
		v.history.latest = version
	}
}

// requestLapsed says that a request which waited has failed for want of its certificate, or for a fault.
func (v *vm) requestLapsed() {
	v.history.latest = noVersion
}

func (v *vm) runnerGaveUp() {
	v.history.gaveUp = true
	if v.queue.Waiting != nil {
		v.requestLapsed()
	}
}

func (v *vm) settingsTookOver(g goal) {
	v.judgeTakeover(g)
	h := &v.history
	h.inForce = g.version
	h.reportable = false
	if g.sequence != 0 {
		h.hadItsTurn = g
	}
	v.reopened()
	for i := range h.steps {
		step := &h.steps[i]
		step.startedInRequest = false
		step.triedInRequest = false
		step.asked = false
		step.hindered = false
		step.guarded = false
		step.failures = 0
	}
	for _, step := range v.versions[g.version].steps {
		v.past(step).loseProof(step)
	}
}

// loseProof is for work that awaits its proof while the settings change, since their probes are for other work.
// A script that was seen to end stands without them. One that its own reboot cut off does not.
func (h *stepHistory) loseProof(step plan.Step) {
	changed := h.inputs != inputsOf(step) || h.revision != step.Revision
	if !changed || h.isProven(step) || h.isDoubted() {
		return
	}
	if h.ending == endedByOwnReboot {
		h.probes[verify] = fails
	} else if h.ending == endedWell && step.When == settings.Once {
		h.probes = [...]finding{passes, passes}
	}
}

// deliver writes a request's status. One from `apply` or an early start has no file, but a person can read it.
func (v *vm) deliver(record *lifecycle.Record) {
	view := v.view(record)
	v.note("  the status of request", record.ID, "is", view.State, view.Failure)
	if record == v.queue.Current {
		v.judgeEarlySuccess(view)
	}
	if record.Agent == nil {
		return
	}
	told := statusOf(record, view, record == v.queue.Current)
	others := slices.DeleteFunc(slices.Clone(v.history.statuses), func(s status) bool {
		return s.goal.sequence == told.goal.sequence || !v.stillMatters(s)
	})
	v.history.statuses = append(others, told)
	slices.SortFunc(v.history.statuses, func(a, b status) int { return a.goal.sequence - b.goal.sequence })
	v.history.statuses = slices.DeleteFunc(v.history.statuses, func(s status) bool { return !v.stillMatters(s) })
}

func (v *vm) stillMatters(s status) bool {
	inForce := v.queue.Current != nil && goalOf(v.queue.Current) == s.goal
	return !s.state.Final() || inForce || s.goal.sequence == v.azure.enabled.sequence
}

func statusOf(record *lifecycle.Record, view report.Report, withRows bool) status {
	s := status{goal: goalOf(record), state: report.Running}
	if !view.State.Final() {
		return s
	}
	s.state = view.State
	if view.Failure != nil {
		s.code = view.Failure.Code
	}
	for i, step := range view.Steps {
		switch {
		case !withRows:
		case step.State == report.Failed:
			s.rows[i] = rowFailed
		case step.State.Final():
			s.rows[i] = rowWell
		}
	}
	return s
}

// passBegan shows that a shutdown which has cut a script off came to no reboot.
func (v *vm) passBegan() {
	v.history.joinedInPass = false
	for i := range v.history.steps {
		if h := &v.history.steps[i]; h.ending == endedByOwnReboot && h.needsBoot {
			h.ending = cutOff
			h.needsBoot = false
		}
	}
}

// passEnded reads from the status whether the request is over. docs/status.md says which failures are not the end.
func (v *vm) passEnded(view report.Report) {
	h := &v.history
	if h.joinedInPass {
		v.forgetHindrances()
	}
	if !view.State.Final() || h.closure != open {
		return
	}
	if view.State == report.Succeeded {
		v.judgeSuccess()
		h.closure = closed
		return
	}
	at := v.indexOf(view.Failure.Step)
	rebootCodes := []failure.Code{failure.TooManyReboots, failure.RebootFailed, failure.RebootDeferred}
	wantsReboot := at >= 0 && h.steps[at].needsBoot && slices.Contains(rebootCodes, view.Failure.Code)
	switch {
	case v.runner.hold.Lifting && v.cluster.server == unreachable: // it goes on when the API server is back
	case v.runner.hold.Lifting, wantsReboot:
		h.closure = untilBoot
	default:
		h.closure = closed
		h.stoppedAt = view.Failure.Step
	}
}
