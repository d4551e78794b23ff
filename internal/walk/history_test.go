package walk

import (
	"slices"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/internal/report"
)

// This file keeps what an onlooker has seen: what was asked for, and what Azure was told.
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
	// disabled lasts from the agent's disable until Azure sends settings again.
	disabled bool
	// gaveUp says that the runner has stopped for a fault, and that no enable or boot has come since.
	gaveUp bool
	// hadItsTurn is the latest goal of Azure's that has taken over, or that `apply` has come after.
	hadItsTurn goal
	// fetched is what an early start has fetched, until the agent enables it.
	fetched goal
	// joinedInPass says that it has done so during the present pass.
	joinedInPass bool
	// outOfTime says that the runner has saved the time spent after the deadline, and that no pass has ended since.
	outOfTime bool
	// reportable says that the step in reportSuccessAfter has been done in this request.
	reportable bool
	// retried counts how often a carrier has had the version in force take over again.
	retried int
	// wasDeployed says that what a carrier has put in force has succeeded.
	wasDeployed bool
	// hasSucceeded says that some request has.
	hasSucceeded bool
	// succeededWith is the version of the latest that has, if the scenario minds predecessors. isAsItSucceeded says that no update has acted since.
	succeededWith   int
	isAsItSucceeded bool
	// inspection is what has been asked for about drift, until a pass has seen to it. Repairing lasts until a success, an update or a rerun.
	inspection lifecycle.Inspection
	repairing  bool
	// hasBeenInEffect says that the request in force has succeeded at some time, and verdict is the failure that it has last ended with.
	// Both are kept only if the scenario looks for drift.
	hasBeenInEffect bool
	verdict         *failure.Error
	// earlier is the version whose onTerminate steps stand until an update reaches them or ends.
	earlier int
	// halt is what stops the list's work. errandIsCutShort says that the deadline or a fault has ended its errand.
	halt             halt
	errandIsCutShort bool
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

func (v *vm) machineBooted() {
	v.history.gaveUp = false
	v.terminationEnded()
	for i := range v.history.steps {
		h := &v.history.steps[i]
		if h.needsBoot && h.ending == endedWell && v.events.has(scriptNeedsReboot) { // as no other boot step reboots
			h.workedWith = h.inputs
		}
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
	v.history.verdict = nil
	v.history.inspection = lifecycle.NoInspection
	for i := range v.history.steps {
		v.history.steps[i].startedSinceClosure = false
		v.history.steps[i].owesProbe = false
	}
}

func (v *vm) rerunAccepted(name string) {
	v.history.steps[v.indexOf(name)].asked = true
	v.history.repairing = false
	v.reopened()
}

func (v *vm) agentEnabled(g goal) {
	h := &v.history
	h.disabled = false
	h.gaveUp = false
	if !v.versions[g.version].invalid {
		v.removalCalledOff()
	}
	switch {
	case g == h.fetched:
		h.fetched = goal{}
		v.agentJoined()
		if g != h.hadItsTurn {
			v.settingsCame(g.version)
		}
	case g != v.azure.platform, g != v.azure.enabled && v.isKnown(g):
		// An enable that goes back to earlier settings may be stale, or its number may have restarted.
		h.latest = noVersion
		h.hadItsTurn = goal{}
	case g != v.azure.enabled:
		h.hadItsTurn = goal{}
		v.settingsCame(g.version)
	}
}

func (v *vm) isKnown(g goal) bool {
	return slices.ContainsFunc(v.queue.Records(), func(r *lifecycle.Record) bool { return goalOf(r) == g })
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
	v.removalCalledOff()
	v.history.gaveUp = false
	// Settings that cannot be used take no turn from usable ones that wait.
	follows := v.versions[version].listIsLost && v.queue.Waiting != nil && v.queue.Waiting.Usable
	if v.azure.enabled == v.azure.platform && !follows {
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
	if v.queue.IsHalted() && v.queue.Errand.State == lifecycle.ErrandDue {
		v.history.errandIsCutShort = true
	}
	if v.queue.Waiting != nil {
		v.requestLapsed()
	}
}

func (v *vm) settingsTookOver(g goal) {
	v.judgeTakeover(g)
	v.countRetry(g)
	v.updateBegan()
	h := &v.history
	h.inForce = g.version
	h.hasBeenInEffect = false
	h.reportable = false
	h.repairing = false
	h.outOfTime = false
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
		step.factsMoved = false
		step.drifted = false
		step.triedInRepair = false
	}
	for _, step := range v.versions[g.version].steps {
		v.loseProof(step)
		v.past(step).undo.listedAs(step)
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
	replaced := func(s status) bool { return s.goal.sequence == told.goal.sequence }
	statuses := slices.DeleteFunc(slices.Clone(v.history.statuses), replaced)
	statuses = append(statuses, told)
	slices.SortFunc(statuses, func(a, b status) int { return a.goal.sequence - b.goal.sequence })
	v.history.statuses = slices.DeleteFunc(statuses, func(s status) bool { return !v.stillMatters(s) })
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
	r := v.queue.Current
	if v.history.closure == open && r.Scope() != plan.AllSteps && r.Parking == nil && !r.InInterlude() {
		v.breaks(comesToRest, "it has not gone on with a request that it should")
	}
	v.history.joinedInPass = false
	for i := range v.history.steps {
		if h := &v.history.steps[i]; h.ending == endedByOwnReboot && h.needsBoot {
			h.ending = cutOff
			h.needsBoot = false
		}
	}
}

// passEnded reads from the status whether the request is over. docs/status.md says which failures are not the end.
func (v *vm) passEnded(view report.Report, why *failure.Error) {
	h := &v.history
	h.outOfTime = false
	if view.State == report.Succeeded {
		h.wasDeployed = v.events.has(carrierCalls)
		h.hasBeenInEffect = v.inspects
		h.verdict = nil
	}
	if view.State.Final() && !v.queue.Current.Stalled {
		v.updateEnded()
	}
	if h.joinedInPass {
		v.forgetHindrances()
	}
	if h.closure != open && !v.queue.Current.UnderWay() {
		v.inspectionEnded(why)
		return
	}
	if !view.State.Final() || h.closure != open {
		return
	}
	v.undosAreKnown(view)
	if v.inspects {
		h.verdict = view.Failure
	}
	if view.State == report.Succeeded {
		v.judgeSuccess()
		h.repairing = false
		h.closure = closed
		h.hasSucceeded = v.settings().takesTurns // which is all that it matters for
		if v.mindsPredecessors {
			h.succeededWith = h.inForce
			h.isAsItSucceeded = true
			for i := range h.steps {
				h.steps[i].leftOutInService = h.steps[i].leftOut
			}
		}
		return
	}
	at := v.indexOf(view.Failure.Step)
	rebootCodes := []failure.Code{failure.TooManyReboots, failure.RebootFailed, failure.RebootDeferred}
	wantsReboot := at >= 0 && h.steps[at].needsBoot && slices.Contains(rebootCodes, view.Failure.Code)
	asksTooOften := wantsReboot && h.steps[at].ending == halfDone && view.Failure.Code == failure.TooManyReboots
	switch {
	case v.runner.hold.Lifting && v.cluster.server == unreachable: // it goes on when the API server is back
	case v.runner.hold.Lifting, wantsReboot && !asksTooOften:
		h.closure = untilBoot
	default:
		h.closure = closed
		h.stoppedAt = view.Failure.Step
	}
}
