package walk

import (
	"slices"

	"github.com/afterboot/afterboot/internal/fact"
	"github.com/afterboot/afterboot/internal/lifecycle"
	"github.com/afterboot/afterboot/internal/plan"
	"github.com/afterboot/afterboot/settings"
)

// This file has the scenarios of a list that serves a mixed fleet for years.

func mixedFleets() []scenario {
	return slices.Concat(factsAndOutputs(), selfChecks(), laterReboots(), undos(), drifts(), terminations(), removals())
}

// ifLarge returns a step that applies only while a fact is large.
func ifLarge(step shape, name fact.Name) shape {
	step.If = settings.Condition{name: {large}}
	step.Facts = []fact.Name{name}
	return step
}

// filled returns a step that has a fact in braces.
func filled(step shape, name fact.Name) shape {
	step.Env = map[string]string{"VALUE": "{{ " + string(name) + " }}"}
	step.Facts = []fact.Name{name}
	return step
}

var (
	afterA  = shape{Name: "b", RerunAfter: []string{"a"}}
	laterA  = shape{Name: "a", Reboot: settings.RebootLater}
	undoneA = shape{Name: "a", Undo: "undo"}
	undoneB = shape{Name: "b", Undo: "undo"}
	c       = shape{Name: "c"}
)

func factsAndOutputs() []scenario {
	output := fact.Output("a", outputKey)
	return []scenario{{
		name: "facts: a condition", versions: list(ifLarge(a, fact.VMSize)).alone(),
		events: life | setOf(resize, factsAreAway), deeper: mishaps,
		reaches: []sight{leftOut, lapsed, reopened},
	}, {
		name: "facts: in braces", versions: list(filled(a, fact.VMSize)).alone(),
		events: life | setOf(resize, factsAreAway), deeper: mishaps,
		reaches: []sight{reopened},
	}, {
		name: "facts: a boot step", versions: list(ifLarge(bootA, fact.VMSize)).alone(),
		events: life | setOf(resize), deeper: []eventSet{setOf(rerun, factsAreAway)},
	}, {
		name: "facts: a reboot in between", versions: list(ifLarge(shape{Name: "a", Reboot: settings.RebootAfter}, fact.VMSize), filled(b, fact.VMSize)).alone(),
		events: setOf(boot, resize), deeper: []eventSet{setOf(scriptFails, rebootFails), setOf(update)},
	}, {
		name: "facts: a follower", versions: list(ifLarge(a, fact.VMSize), afterA).alone(),
		events: setOf(boot, resize, scriptFails), deeper: []eventSet{setOf(update, crash)},
	}, {
		name: "facts: a step that may fail", versions: list(filled(shape{Name: "a", ContinueOnError: true}, fact.VMSize), ifLarge(b, fact.VMSize)).alone(),
		events: setOf(boot, resize, scriptFails, factsAreAway), deeper: []eventSet{setOf(update)},
	}, {
		name: "facts: once", versions: list(ifLarge(shape{Name: "a", When: settings.Once}, fact.VMSize)).alone(),
		events: life | setOf(resize), deeper: mishaps,
	}, {
		name: "facts: everyUpdate", versions: list(ifLarge(shape{Name: "a", When: settings.EveryUpdate}, fact.VMSize)).alone(),
		events: life | setOf(resize), deeper: mishaps,
	}, {
		name: "facts: a check", versions: list(filled(shape{Name: "a", Check: "check"}, fact.VMSize)).alone(),
		events: setOf(boot, resize, scriptFails, probeFails), deeper: []eventSet{setOf(update)},
	}, {
		name: "facts: exit code 194", versions: list(filled(a, fact.VMSize)).alone(),
		events: setOf(boot, resize, scriptAsksForReboot), deeper: []eventSet{setOf(update, rebootFails)},
	}, {
		name: "facts: a turn", versions: list(ifLarge(bootA, fact.VMSize)).rolling().andEdited(),
		events: setOf(update, resize, fleetChanges), deeper: []eventSet{setOf(scriptFails)},
	}, {
		name: "facts: a boot in an update", versions: list(ifLarge(bootA, fact.VMSize)).rolling().alone(),
		events: setOf(update, boot, resize), deeper: []eventSet{setOf(fleetChanges)},
	}, {
		name: "facts: in braces, in a stalled update", versions: []version{list(filled(bootA, fact.VMSize)).rolling(), list(b).rolling()}, inOrder: true,
		events:  setOf(update, boot, resize, fleetChanges),
		reaches: []sight{parkedRequest},
	}, {
		name: "outputs: a stalled update", versions: []version{list(bootA, filled(b, output)).rolling(), list(c).rolling()}, inOrder: true,
		events:  setOf(update, boot, outputDiffers, fleetChanges),
		reaches: []sight{parkedRequest},
	}, {
		name: "outputs: in braces", versions: list(a, filled(b, output)).alone(),
		events: setOf(rerun, scriptFails, outputDiffers), deeper: []eventSet{setOf(update, crash)},
		reaches: []sight{outputs},
	}, {
		name: "outputs: of a boot step, in a condition", versions: list(bootA, ifLarge(b, output)).alone(),
		events: setOf(boot, scriptFails, outputDiffers), deeper: []eventSet{setOf(update, crash)},
		reaches: []sight{outputs, leftOut, reopened},
	}, {
		name: "outputs: of a boot step, for a step that reboots", versions: list(bootA, filled(shape{Name: "b", Reboot: settings.RebootAfter}, output)).alone(),
		events: setOf(boot, outputDiffers), deeper: []eventSet{setOf(scriptFails)},
		reaches: []sight{reopened},
	}, {
		name: "outputs: of a step that is left out", versions: list(ifLarge(a, fact.VMSize), ifLarge(b, output)).alone(),
		events: setOf(boot, resize, outputDiffers), deeper: []eventSet{setOf(update), setOf(scriptFails)},
		reaches: []sight{outputs, lapsed},
	}, {
		name: "outputs: behind a check", versions: list(shape{Name: "a", Check: "check"}, filled(b, output)).alone(),
		events: setOf(update, crash, probeFails, outputDiffers), deeper: []eventSet{setOf(scriptFails)},
		reaches: []sight{outputs},
	}}
}

func selfChecks() []scenario {
	write := list(a).with(asWrite)
	return []scenario{{
		name: "write: a follower", versions: list(a, afterA).with(asWrite).andEdited(),
		events: setOf(update, crash, probeFails), deeper: []eventSet{setOf(scriptFails), setOf(boot)},
	}, {
		name: "write: a failure that changes nothing", versions: list(shape{Name: "a", Retries: 1}, afterA).with(asWrite).alone(),
		events: setOf(update, scriptFails, scriptFailsUntouched, probeFails), deeper: []eventSet{setOf(crash)},
		reaches: []sight{harmless},
	}, {
		name: "write: asked for by name", versions: []version{write, write.with(newRevision)},
		events: setOf(update, rerun, scriptFails, probeFails), deeper: []eventSet{setOf(crash, deadline)},
	}}
}

func laterReboots() []scenario {
	laterB := shape{Name: "b", Reboot: settings.RebootLater}
	return []scenario{{
		name: "later: two steps", versions: list(laterA, laterB).alone(),
		events: life | setOf(rebootFails), deeper: mishaps,
		reaches: []sight{laterReboot, sharedReboot},
	}, {
		name: "later: a follower", versions: list(laterA, b, shape{Name: "c", RerunAfter: []string{"a"}}).alone(),
		events: life | setOf(rebootFails), deeper: []eventSet{setOf(crash)},
	}, {
		name: "later: a rerun", versions: list(laterA, afterA).alone(),
		events: setOf(boot, rerun), deeper: []eventSet{setOf(scriptFails, rebootFails)},
	}, {
		name: "later: updates in between", versions: append(list(laterA, b).andEdited(), list(b)),
		events: setOf(update, scriptFails), deeper: []eventSet{setOf(boot, rebootFails)},
	}, {
		name: "later: another reboot comes first", versions: list(laterA, shape{Name: "b", Reboot: settings.RebootAfter}).alone(),
		events: life, deeper: []eventSet{setOf(scriptAsksForReboot, rebootFails)},
		reaches: []sight{sharedReboot},
	}, {
		name: "later: a check", versions: list(shape{Name: "a", Reboot: settings.RebootLater, Check: "check"}, b).alone(),
		events: setOf(update, crash, probeFails), deeper: []eventSet{setOf(scriptFails, fetchFails)},
	}, {
		name: "later: reportSuccessAfter", versions: list(laterA, b).reportingEarly().alone(),
		events: life | setOf(rebootFails), deeper: []eventSet{setOf(crash, deadline)},
	}, {
		name: "later: deferred", versions: list(laterA, b).deferring().alone(),
		events: life | setOf(deadline, rebootFails), deeper: pauses,
	}, {
		name: "later: at a boot", versions: list(filled(laterA, fact.VMSize), bootB).alone(),
		events: setOf(boot, resize), deeper: []eventSet{setOf(scriptFails, rebootFails)},
	}, {
		name: "later: a turn and a drain", versions: list(laterA, b).holding().rolling().andEdited(),
		events: setOf(update, fleetChanges, drainIsBlocked), deeper: []eventSet{setOf(boot), setOf(scriptFails)},
		reaches: []sight{laterReboot, parkedRequest},
	}}
}

func undos() []scenario {
	comesAndGoes := []version{list(undoneA), list(b)}
	return []scenario{{
		name: "undo: leave and return", versions: comesAndGoes,
		events: life | setOf(crash), deeper: []eventSet{setOf(rerun), setOf(deadline, fetchFails)},
		reaches: []sight{undoBegun, undoDone},
	}, {
		name: "undo: exit code 194", versions: comesAndGoes,
		events: setOf(update, boot, scriptAsksForReboot), deeper: []eventSet{setOf(scriptFails, rebootFails)},
	}, {
		name: "undo: two steps", versions: []version{list(undoneA, undoneB), list(undoneB), list(c)},
		events: setOf(update), deeper: []eventSet{setOf(scriptFails)},
	}, {
		name: "undo: added, edited and dropped", versions: []version{list(undoneA), list(shape{Name: "a", Undo: "edited"}), list(a), list(b)},
		events: setOf(update, crash), deeper: []eventSet{setOf(scriptFails)},
	}, {
		name: "undo: a condition", versions: []version{list(ifLarge(undoneA, fact.VMSize)), list(b)},
		events: setOf(update, boot, resize), deeper: []eventSet{setOf(scriptFails)},
		reaches: []sight{leftOut, undoDone},
	}, {
		name:     "undo: edited while left out or failed",
		versions: []version{list(ifLarge(undoneA, fact.VMSize)), list(ifLarge(shape{Name: "a", Undo: "edited"}, fact.VMSize)), list(b)},
		events:   setOf(update, resize, factsAreAway), deeper: []eventSet{setOf(scriptFails)},
		reaches: []sight{lapsed, undoDone},
	}, {
		name: "undo: a reboot that is owed", versions: []version{list(shape{Name: "a", Undo: "undo", Reboot: settings.RebootLater}), list(b)},
		events: setOf(update, boot, rebootFails), deeper: []eventSet{setOf(scriptFails)},
	}, {
		name: "undo: a check", versions: []version{list(shape{Name: "a", Undo: "undo", Check: "check"}), list(b)},
		events: setOf(update, crash, probeFails), deeper: []eventSet{setOf(scriptFails)},
	}, {
		name: "undo: a boot step, in a turn", versions: []version{list(shape{Name: "a", Undo: "undo", When: settings.EveryBoot}).rolling(), list(b).rolling()},
		events: setOf(update, boot), deeper: []eventSet{setOf(fleetChanges), setOf(scriptFails)},
	}, {
		name: "undo: a turn", versions: []version{list(undoneA).rolling(), list(b).rolling()},
		events: setOf(update, fleetChanges, scriptFails), deeper: []eventSet{setOf(boot)},
		reaches: []sight{undoDone, parkedRequest},
	}}
}

func drifts() []scenario {
	verified := shape{Name: "a", Verify: "verify"}
	rebooting := list(shape{Name: "a", Verify: "verify", Reboot: settings.RebootAfter}).timed(lifecycle.RepairDrift)
	return []scenario{{
		name: "drift: by hand", versions: list(verified).alone(),
		events: setOf(update, driftCheck, scriptFails, probeFails, probeTimesOut), deeper: mishaps,
		reaches: []sight{inspectionTo(lifecycle.ReportDrift), inspectionTo(lifecycle.RepairDrift), drift, unchecked, repair, failedRepair},
	}, {
		name: "drift: a timer that reports", versions: []version{guarded.holding().timed(lifecycle.ReportDrift), guarded.holding()},
		events: setOf(update, boot, timerFires, probeFails), deeper: []eventSet{setOf(fetchFails), setOf(disable, enableAgain)},
		reaches: []sight{drift},
	}, {
		name: "drift: a file and its follower", versions: list(a, afterA).with(asWrite).timed(lifecycle.RepairDrift).alone(),
		events: setOf(timerFires, crash, scriptFails, probeFails), deeper: []eventSet{setOf(update, boot)},
		reaches: []sight{failedRepair},
	}, {
		name: "drift: once", versions: list(shape{Name: "a", When: settings.Once, Verify: "verify"}).alone(),
		events: setOf(driftCheck, rerun, probeFails), deeper: []eventSet{setOf(update, boot)},
		reaches: []sight{drift},
	}, {
		name: "drift: a boot step", versions: list(shape{Name: "a", When: settings.EveryBoot, Verify: "verify"}).alone(),
		events: setOf(driftCheck, boot, probeFails), deeper: []eventSet{setOf(scriptFails)},
		reaches: []sight{drift},
	}, {
		name: "drift: beside a boot step that fails", versions: list(verified, bootB).alone(),
		events: setOf(driftCheck, boot, scriptFails, probeFails),
	}, {
		name: "drift: facts", versions: list(filled(verified, fact.VMSize)).alone(),
		events: setOf(driftCheck, boot, resize, probeFails), deeper: []eventSet{setOf(factsAreAway), setOf(scriptFails)},
	}, {
		name: "drift: a step that may fail", versions: list(shape{Name: "a", Verify: "verify", ContinueOnError: true}, shape{Name: "b", Verify: "verify"}).alone(),
		events: setOf(driftCheck, probeFails), deeper: []eventSet{setOf(crash, deadline)},
	}, {
		name: "drift: a script that reboots", versions: list(shape{Name: "a", Verify: "verify", Reboot: settings.RebootItself}).alone(),
		events: setOf(driftCheck, boot, probeFails), deeper: []eventSet{setOf(rerun)},
	}, {
		name: "drift: a reboot without a turn", versions: rebooting.alone(),
		events: setOf(timerFires, boot, deadline, probeFails, rebootFails), deeper: []eventSet{setOf(update, scriptFails)},
		reaches: []sight{blockedRepair},
	}, {
		name: "drift: a reboot in a turn", versions: rebooting.holding().rolling().alone(),
		events: setOf(timerFires, boot, fleetChanges, probeFails), deeper: []eventSet{setOf(scriptFails, drainIsBlocked)},
		reaches: []sight{repairsReboot, parkedRequest},
	}}
}

func terminations() []scenario {
	last := shape{Name: "b", When: settings.OnTerminate}
	notices := setOf(terminationNotice, terminationGoes)
	return []scenario{{
		name: "termination: a step", versions: list(last).alone(),
		events: notices | setOf(boot, scriptFails), deeper: []eventSet{setOf(crash, deadline), setOf(rerun), setOf(disable, enableAgain)},
		reaches: []sight{
			leftOut, attemptIn(plan.Termination), failedErrand,
			errandIn(plan.Termination, lifecycle.ErrandDue), errandIn(plan.Termination, lifecycle.ErrandDone), errandIn(plan.Termination, lifecycle.ErrandOver),
		},
	}, {
		name: "termination: other work", versions: list(bootA, last).alone(),
		events: notices | setOf(boot), deeper: []eventSet{setOf(scriptFails)},
	}, {
		name: "termination: an update in its turn", versions: list(a, last).rolling().andEdited(),
		events: setOf(terminationNotice, update), deeper: []eventSet{setOf(terminationGoes), setOf(fleetChanges)},
	}, {
		name:     "termination: a parked update",
		versions: []version{list(last).with(newScript).rolling(), list(a, last).rolling(), list(a).rolling()},
		events:   setOf(terminationNotice, update, fleetChanges), deeper: []eventSet{setOf(scriptFails)},
		reaches: []sight{earlierTermination},
	}, {
		name: "termination: an update that has reached the step", versions: list(last).andEdited(),
		events: setOf(terminationNotice, update, crash), deeper: []eventSet{setOf(terminationGoes)},
	}, {
		name: "termination: a fault", versions: list(last).alone(),
		events: notices | setOf(fault), deeper: []eventSet{setOf(boot)},
		reaches: []sight{failedErrand},
	}, {
		name: "termination: an inspection", versions: list(shape{Name: "a", Verify: "verify"}, last).timed(lifecycle.RepairDrift).alone(),
		events: notices | setOf(timerFires, probeFails), deeper: []eventSet{setOf(boot)},
	}, {
		name: "termination: a verify", versions: list(shape{Name: "b", When: settings.OnTerminate, Verify: "verify"}).alone(),
		events: notices | setOf(boot), deeper: []eventSet{setOf(update)},
	}, {
		name: "termination: a condition", versions: list(ifLarge(last, fact.VMSize)).alone(),
		events: notices | setOf(boot, resize), deeper: []eventSet{setOf(factsAreAway)},
	}, {
		name: "termination: a reboot that is owed", versions: list(shape{Name: "a", Reboot: settings.RebootAfter}, last).alone(),
		events: notices | setOf(rebootFails, scriptNeedsReboot), deeper: []eventSet{setOf(boot, scriptAsksForReboot)},
	}}
}

func removals() []scenario {
	return []scenario{{
		name: "removal: called off", versions: list(undoneA).alone(),
		events: setOf(update, enableAgain, removal, scriptFails, crash), deeper: []eventSet{setOf(boot, disable), setOf(scriptAsksForReboot)},
		reaches: []sight{attemptIn(plan.Removal), failedErrand, errandIn(plan.Removal, lifecycle.ErrandDue), errandIn(plan.Removal, lifecycle.ErrandDone)},
	}, {
		name: "removal: the last chance", versions: list(undoneA, undoneB).alone(),
		events: setOf(removal, uninstall, scriptFails), deeper: []eventSet{setOf(crash, deadline), setOf(disable, enableAgain)},
		reaches: []sight{undoDone, failedErrand},
	}, {
		name: "removal: in an update", versions: []version{list(undoneA), list(b)},
		events: setOf(update, removal), deeper: []eventSet{setOf(scriptFails, enableAgain)},
	}, {
		name: "removal: in a turn", versions: []version{list(undoneA).rolling(), list(b).rolling()},
		events: setOf(update, removal, fleetChanges), deeper: []eventSet{setOf(enableAgain)},
	}, {
		name: "removal: a reboot that is owed", versions: list(shape{Name: "a", Undo: "undo", Reboot: settings.RebootLater}, b).alone(),
		events: setOf(removal, enableAgain, scriptFails), deeper: []eventSet{setOf(boot)},
	}, {
		name: "removal: in a termination", versions: list(undoneA, shape{Name: "b", When: settings.OnTerminate}).alone(),
		events: setOf(removal, terminationNotice, terminationGoes), deeper: []eventSet{setOf(boot)},
	}}
}
