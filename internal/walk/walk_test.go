// Package walk visits every state that the machines in plan and lifecycle can reach, and holds rules in each.
//
// A small model of the runner and its world drives the real machines. Read walk_test.go and mixed_test.go for the scenarios,
// events_test.go for what can happen, and rules_test.go for what must hold.
package walk

import (
	"flag"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/settings"
)

var deep = flag.Bool("deep", false, "let more events meet in each scenario")

func TestEveryReachableStateKeepsTheRules(t *testing.T) {
	gc := debug.SetGCPercent(400) // most states are garbage at once
	t.Cleanup(func() { debug.SetGCPercent(gc) })
	var states, transitions atomic.Int64
	t.Cleanup(func() { t.Logf("%d states and %d transitions in all", states.Load(), transitions.Load()) })
	for _, s := range walks() {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			s.complete()
			walk := search{scenario: &s}
			if err := walk.run(); err != nil {
				t.Fatal(err)
			}
			t.Logf("%d states, %d transitions", len(walk.nodes), walk.transitions)
			states.Add(int64(len(walk.nodes)))
			transitions.Add(int64(walk.transitions))
		})
	}
}

// walks returns the scenarios, or with -deep each of them once for each of its further sets of events.
func walks() (all []scenario) {
	scenarios := slices.Concat(shapesOfAStep(), reboots(), listsOfSteps(), requests(), rollouts(), owners(), mixedFleets())
	if !*deep {
		return scenarios
	}
	for _, s := range scenarios {
		for _, more := range s.deeper {
			deeper := s
			deeper.events |= more
			all = append(all, deeper)
		}
	}
	return all
}

// life is what happens in most scenarios, and the others are what -deep adds to it.
var (
	life    = setOf(update, boot, scriptFails)
	mishaps = []eventSet{setOf(crash, deadline), setOf(rerun)}
	pauses  = []eventSet{setOf(enableAgain, disable)}
)

var (
	a       = shape{Name: "a"}
	b       = shape{Name: "b"}
	bootA   = shape{Name: "a", When: settings.EveryBoot}
	bootB   = shape{Name: "b", When: settings.EveryBoot}
	guarded = list(shape{Name: "a", Check: "check"})
)

func shapesOfAStep() []scenario {
	once := list(shape{Name: "a", When: settings.Once, Verify: "verify"})
	files := list(shape{Name: "a", Files: []settings.File{{URI: "one"}}})
	return []scenario{{
		name: "a script", versions: list(a).andEdited(),
		events: life | setOf(crash, deadline), deeper: []eventSet{setOf(fetchFails), setOf(disable, enableAgain)},
	}, {
		name: "a rerun", versions: list(a).andEdited(),
		events: life | setOf(rerun), deeper: []eventSet{setOf(apply, enableAgain)},
	}, {
		name: "retries", versions: list(shape{Name: "a", Retries: 1, Verify: "verify"}).alone(),
		events: life | setOf(probeFails, deadline), deeper: mishaps,
	}, {
		name: "once", versions: once.andEdited(),
		events: life | setOf(probeFails), deeper: mishaps,
	}, {
		name: "once, with a new revision", versions: []version{once, once.with(newRevision)},
		events: setOf(update, scriptFails), deeper: mishaps,
	}, {
		name: "everyUpdate", versions: list(shape{Name: "a", When: settings.EveryUpdate}).alone(),
		events: life | setOf(scriptAsksForReboot), deeper: mishaps,
	}, {
		name: "everyBoot", versions: list(bootA).andEdited(),
		events: life, deeper: mishaps,
	}, {
		name: "a rerun of a boot step", versions: list(bootA).alone(),
		events: life | setOf(rerun), deeper: []eventSet{setOf(crash, fetchFails)},
	}, {
		name: "files", versions: []version{files, files.with(newFiles)},
		events: life | setOf(fetchFails), deeper: []eventSet{setOf(crash, deadline)},
	}, {
		name: "check", versions: guarded.andEdited(),
		events: life | setOf(probeFails), deeper: mishaps,
	}, {
		name: "check, with a new revision", versions: []version{guarded, guarded.with(newRevision)},
		events: setOf(update, scriptFails, probeFails), deeper: mishaps,
	}, {
		name: "check, verify and waitFor", versions: list(shape{Name: "a", Check: "check", Verify: "verify", WaitFor: []string{"/run/x"}}).alone(),
		events: life | setOf(probeFails, probeTimesOut, pathIsMissing, deadline), deeper: []eventSet{setOf(crash, fetchFails)},
	}, {
		name: "onInterrupt", versions: list(shape{Name: "a", OnInterrupt: settings.InterruptFail}).alone(),
		events: life | setOf(crash), deeper: mishaps,
	}, {
		name: "a wait", versions: list(a).with(asWait).alone(),
		events: life | setOf(deadline, disable, enableAgain), deeper: mishaps,
	}, {
		name: "Custom Script", versions: list(a).with(asCustomScript).alone(),
		events: life | setOf(deadline, scriptAsksForReboot), deeper: mishaps,
	}}
}

func reboots() []scenario {
	after := list(shape{Name: "a", Reboot: settings.RebootAfter})
	itself := shape{Name: "a", Reboot: settings.RebootItself}
	return []scenario{{
		name: "unannounced reboots", versions: list(a).alone(),
		events: life | setOf(scriptCrashesMachine, shutdownInScript), deeper: mishaps,
	}, {
		name: "reboot after", versions: after.andEdited(),
		events: life | setOf(rebootFails), deeper: mishaps,
	}, {
		name: "a reboot whose step is removed", versions: []version{after, list(b)},
		events: setOf(update, boot, rebootFails), deeper: mishaps,
	}, {
		name: "a deferred reboot", versions: []version{after.deferring(), list(b).deferring()},
		events: setOf(update, boot, deadline, rebootFails), deeper: pauses,
	}, {
		name: "a reboot and a check", versions: list(shape{Name: "a", Reboot: settings.RebootAfter, Check: "check"}).alone(),
		events: life | setOf(rebootFails, probeFails), deeper: mishaps,
	}, {
		name: "reboot ifRequired", versions: list(shape{Name: "a", Reboot: settings.RebootIfRequired, Verify: "verify"}).alone(),
		events: life | setOf(rebootIsRequired, probeFails), deeper: mishaps,
	}, {
		name: "reboot itself", versions: list(itself).alone(),
		events: life | setOf(rebootFails, shutdownInScript, shutdownCalledOff, deadline), deeper: mishaps,
	}, {
		name: "reboot itself, with a verify", versions: list(itself).with(withVerify).andEdited(),
		events: setOf(update, boot, shutdownInScript, probeFails), deeper: []eventSet{setOf(scriptFails, rebootFails), setOf(deadline)},
	}, {
		name: "reboot itself, after a boot step", versions: list(bootA, shape{Name: "b", Reboot: settings.RebootItself}).alone(),
		events: setOf(boot, deadline, shutdownInScript), deeper: []eventSet{setOf(scriptFails, rebootFails)},
	}, {
		name: "exit code 194", versions: guarded.alone(),
		events: life | setOf(scriptAsksForReboot, rebootFails, probeFails), deeper: mishaps,
	}, {
		name: "exit code 194, with an edit", versions: list(a).andEdited(),
		events: setOf(update, boot, scriptAsksForReboot), deeper: []eventSet{setOf(scriptFails, rebootFails)},
	}, {
		name: "a boot step that exits with 194", versions: list(bootA).alone(),
		events: life | setOf(scriptAsksForReboot, rebootFails), deeper: mishaps,
	}, {
		name: "exit code 3010", versions: guarded.alone(),
		events: life | setOf(scriptNeedsReboot, probeFails), deeper: mishaps,
	}, {
		name: "exit code 3010, in a boot step and an edited step", versions: list(bootA, b).andEdited(),
		events: setOf(update, boot, scriptNeedsReboot), deeper: []eventSet{setOf(scriptFails, rebootFails)},
	}}
}

func listsOfSteps() []scenario {
	follower := shape{Name: "b", RerunAfter: []string{"a"}}
	optional := shape{Name: "a", ContinueOnError: true}
	return []scenario{{
		name: "a boot step after a step", versions: list(a, bootB).andEdited(),
		events: life, deeper: pauses,
	}, {
		name: "a boot step after a reboot", versions: list(shape{Name: "a", Reboot: settings.RebootAfter}, bootB).alone(),
		events: life | setOf(rebootFails), deeper: mishaps,
	}, {
		name: "two boot steps", versions: list(bootA, bootB).alone(),
		events: setOf(boot, deadline), deeper: []eventSet{setOf(scriptFails)},
	}, {
		name: "a boot step that may fail", versions: list(shape{Name: "a", When: settings.EveryBoot, ContinueOnError: true}, b).alone(),
		events: life, deeper: []eventSet{setOf(deadline, allowanceEnds), setOf(rerun)},
	}, {
		name: "rerunAfter", versions: list(a, follower).andEdited(),
		events: setOf(update, crash, scriptFails), deeper: pauses,
	}, {
		name: "a rerun with a follower", versions: list(a, follower).alone(),
		events: setOf(rerun, scriptFails), deeper: []eventSet{setOf(crash, fetchFails)},
	}, {
		name: "a rerun before a boot step", versions: list(a, bootB).alone(),
		events: setOf(rerun, boot), deeper: []eventSet{setOf(scriptFails)},
	}, {
		name: "rerunAfter a boot step", versions: list(bootA, follower).alone(),
		events: life, deeper: []eventSet{setOf(crash)},
	}, {
		name: "reportSuccessAfter", versions: list(optional, b).reportingEarly().alone(),
		events: life | setOf(deadline, allowanceEnds), deeper: pauses,
	}, {
		name: "reportSuccessAfter a boot step", versions: list(bootA, b).reportingEarly().alone(),
		events: life, deeper: []eventSet{setOf(crash, deadline)},
	}, {
		name: "a hold", versions: list(a).holding().alone(),
		events: life | setOf(clusterChanges), deeper: mishaps,
	}, {
		name: "a hold and a boot step", versions: list(bootA).holding().alone(),
		events: setOf(update, boot, clusterChanges), deeper: []eventSet{setOf(deadline), setOf(scriptFails)},
	}}
}

func requests() []scenario {
	return []scenario{{
		name: "refusals", versions: []version{list(bootA), {invalid: true}, {listIsLost: true}},
		events: setOf(update, boot, enableAgain), deeper: []eventSet{setOf(apply, disable), setOf(crash, crashAfterStatus, scriptFails)},
	}, {
		name: "the agent and apply", versions: list(a).andEdited(),
		events: setOf(update, apply, enableAgain, crash, crashAfterStatus), deeper: []eventSet{setOf(disable, scriptFails)},
	}, {
		name: "a number that restarts", versions: append(list(a).andEdited(), version{invalid: true}),
		events: setOf(updateUnderSameNumber, apply, enableAgain), deeper: []eventSet{setOf(update, crash)},
	}, {
		name: "a missing certificate", versions: list(a).alone(),
		events: setOf(update, apply, boot, enableAgain, certificateIsMissing), deeper: []eventSet{setOf(scriptFails, disable)},
	}, {
		name: "a boot without the certificate", versions: list(bootA).alone(),
		events: setOf(update, boot, enableAgain, certificateIsMissing), deeper: []eventSet{setOf(apply), setOf(scriptFails)},
	}, {
		name: "faults of the machine", versions: list(bootA).alone(),
		events: setOf(update, boot, enableAgain, fault), deeper: []eventSet{setOf(apply), setOf(scriptFails, rerun)},
	}, {
		name: "a pause", versions: list(bootA).alone(),
		events: life | setOf(enableAgain, disable), deeper: []eventSet{setOf(apply, rerun)},
	}, {
		name: "a pause, an apply and a list", versions: []version{list(a), {listIsLost: true}},
		events: setOf(update, apply, disable), deeper: []eventSet{setOf(enableAgain, boot)},
	}, {
		name: "an early start", versions: list(a).alone(),
		events: setOf(update, earlyStart, enableAgain, fetchFails), deeper: []eventSet{setOf(apply, scriptFails), setOf(disable, crash)},
	}}
}

func owners() []scenario {
	after := shape{Name: "a", Reboot: settings.RebootAfter}
	return []scenario{{
		name: "another list's commands", versions: list(bootA).alone(),
		events: life | setOf(heldUp, azureRunsOut), deeper: mishaps,
	}, {
		name: "another list, and a reboot", versions: list(after).alone(),
		events: life | setOf(heldUp, azureRunsOut), deeper: []eventSet{setOf(crash, rebootFails), setOf(deadline)},
	}, {
		name: "a carrier that comes back", versions: list(after).andEdited(),
		events: setOf(carrierCalls, boot, crash, scriptFails), deeper: []eventSet{setOf(rerun), setOf(heldUp, azureRunsOut, rebootFails)},
	}, {
		name: "a carrier that comes back to a boot step", versions: list(bootA).alone(),
		events: setOf(carrierCalls, boot, scriptFails), deeper: []eventSet{setOf(crash, rerun)},
	}}
}

func rollouts() []scenario {
	after := shape{Name: "a", Reboot: settings.RebootAfter}
	return []scenario{{
		name: "turns", versions: list(a).rolling().andEdited(),
		events: life | setOf(fleetChanges, crash), deeper: []eventSet{setOf(rerun), setOf(azureRunsOut, deadline), setOf(disable, enableAgain)},
	}, {
		name: "a turn and a boot step", versions: list(a, bootB).rolling().andEdited(),
		events: setOf(update, boot), deeper: []eventSet{setOf(fleetChanges), setOf(scriptFails), setOf(crash, deadline)},
	}, {
		name: "a turn for a boot step", versions: list(bootA).rolling().andEdited(),
		events: setOf(update, boot, fleetChanges), deeper: []eventSet{setOf(scriptFails), setOf(crash)},
	}, {
		name: "a turn that removes a boot step", versions: []version{list(bootB).rolling(), list(a).rolling()},
		events: setOf(update, boot, fleetChanges), deeper: []eventSet{setOf(fetchFails), setOf(scriptFails), setOf(crash)},
	}, {
		name: "a turn, a drain and a reboot", versions: list(after).holding().rolling().andEdited(),
		events: setOf(update, boot, fleetChanges, drainIsBlocked), deeper: []eventSet{setOf(scriptFails), setOf(crash, rebootFails), setOf(fetchFails)},
	}, {
		name: "a drain for exit code 194", versions: list(a).holding().rolling().andEdited(),
		events: setOf(update, boot, scriptAsksForReboot, drainIsBlocked), deeper: []eventSet{setOf(fleetChanges)},
	}, {
		name: "a drain for a script that reboots", versions: list(shape{Name: "a", Reboot: settings.RebootItself}).holding().rolling().andEdited(),
		events: setOf(update, drainIsBlocked), deeper: []eventSet{setOf(boot, fleetChanges)},
	}, {
		name: "a node and settings of no use", versions: []version{list(bootA).holding(), {invalid: true, holdsNode: true}},
		events: life, deeper: []eventSet{setOf(crash), setOf(clusterChanges)},
	}, {
		name: "a node and a late certificate", versions: list(a).holding().alone(),
		events: setOf(update, certificateIsMissing), deeper: []eventSet{setOf(boot, crash)},
	}, {
		name: "a node that takes no turns", versions: list(after).holding().andEdited(),
		events: setOf(update, boot), deeper: []eventSet{setOf(deadline, rebootFails)},
	}}
}
