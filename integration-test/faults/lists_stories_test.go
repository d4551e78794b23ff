//go:build integration

package faults

import (
	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/internal/sim"
)

// This file has the stories of two lists, whose steps have the same names.
//
// The order of their workers' points varies. But a record's or a command's point has its list in its name,
// and is counted among its like, so it means the same in each telling. No check rests on the order between lists.

func (c *trial) awaitTeam(accept func(report.Report) bool) {
	c.t.Helper()
	c.eventually(func() error { return c.teamIs(accept) })
}

func (c *trial) wantTeamRan(want ...string) {
	c.t.Helper()
	bed.Must(c.t, ranAsPromised(c.marksOfTeam(), ofTeam(want), cutOff(c.trace())))
}

// endKills is end for a story that goes on, and whose checks from now on allow for no kill.
func (c *trial) endKills() {
	c.end()
	c.disarm()
	c.tend()
}

func (c *trial) wantNoTraceOf(paths ...string) {
	c.t.Helper()
	for _, path := range paths {
		if bed.Exists(c.Machine.Path(path)) {
			c.t.Errorf("the removal left /%s, with %q", path, bed.FilesUnder(c.t, c.Machine.Path(path)))
		}
	}
}

// The list that waits may not reboot at all after its own one, so it fails if it is charged for the other's, or for a kill's.
func rebootBesideAWaitStory(c *trial) {
	c.prepare(bed.Settings{Public: shell("steps: [{name: kernel, run: mark; hold; NOTE_BOOT, reboot: after}, {name: after, run: if SAME_BOOT_AS_kernel; then exit 1; fi; mark}]")})
	c.awaitMark("kernel")
	c.applyForTeam("maxReboots: 1\nsteps: [{name: gate, wait: {}}, {name: kernel, run: MARK, reboot: after}]")
	c.awaitTeam(waitsForAnswer)
	c.begin()
	c.Release()
	bed.WantSuccess(c.t, c.await(sim.Final))
	c.awaitTeam(waitsForAnswer)
	c.endKills()
	c.wantTeamRan()

	c.signalTeam()
	bed.WantSuccess(c.t, c.finish())
	c.awaitTeam(hasSucceeded)
	c.wantRan("kernel", "after")
	c.wantTeamRan("kernel")
}

// Only `afterboot remove` has points here, and its kill must not touch the step that runs beside it.
func teamLeavesStory(c *trial) {
	c.spareCopies()
	c.applyForTeam("steps: [{name: first, run: MARK}, {name: gate, wait: {}}]")
	c.awaitTeam(waitsForAnswer)
	c.send(bed.Settings{Public: "steps: [{name: first, run: mark; hold}, {name: last, run: mark}]"})
	c.awaitMark("first")
	c.begin()
	c.removeTeam()
	c.endKills()
	c.Release()
	bed.WantSuccess(c.t, c.finish())
	c.wantRan("first", "last")
	c.wantTeamRan("first")
	c.wantNoTraceOf(teamStateDir)
}

func extensionLeavesStory(c *trial) {
	c.prepare(bed.Settings{Public: "steps: [{name: first, run: mark}, {name: gate, wait: {}}]"})
	c.await(bed.StepWaits("gate"))
	c.applyForTeam("steps: [{name: first, run: MARK; hold}, {name: last, run: MARK}]")
	c.awaitMark(teamMark + "first")
	c.begin()
	c.remove()
	c.endKills()
	c.Release()
	c.awaitTeam(hasSucceeded)
	c.eventually(c.idle)
	c.wantRan("first")
	c.wantTeamRan("first", "last")
	c.wantNoTraceOf(bed.CheckpointDir)
}

func teamArrivesStory(c *trial) {
	c.prepare(bed.Settings{Public: "steps: [{name: first, run: mark}, {name: gate, wait: {}}, {name: last, run: mark}]"})
	c.await(bed.StepWaits("gate"))
	c.begin()
	c.applyForTeam("steps: [{name: first, run: MARK}]")
	c.awaitTeam(hasSucceeded)
	c.endKills()
	c.wantRan("first")
	bed.Must(c.t, c.afterboot(c.t.Context(), "signal", "gate"))
	bed.WantSuccess(c.t, c.finish())
	c.wantRan("first", "last")
	c.wantTeamRan("first")
}

// startBoth begins a story when the default list is in its first step, and the second list is next in line.
func (c *trial) startBoth(defaults, teams string) {
	c.t.Helper()
	c.prepare(bed.Settings{Public: shell(defaults)})
	c.awaitMark("first")
	c.applyForTeam(shell(teams))
	c.awaitTeam(waitsForCommand)
	c.begin()
	c.Release()
}

func interleavedStory(c *trial) {
	c.startBoth(
		"steps: [{name: first, run: mark; hold}, {name: second, run: mark}, {name: third, run: mark}]",
		"steps: [{name: first, run: MARK}, {name: second, run: MARK; exit 7}, {name: third, run: MARK}]",
	)
	bed.WantSuccess(c.t, c.finish())
	r, err := c.teamsReport()
	bed.Must(c.t, err)
	bed.WantFailure(c.t, r.Status(), failure.CommandFailed, `"second"`, "7")
	c.wantRan("first", "second", "third")
	c.wantTeamRan("first", "second")
}

// The first reboot finds the second list between two steps, or owed one of its own.
func bothRebootStory(c *trial) {
	c.startBoth(`
maxReboots: 1
steps:
- {name: first, run: mark; hold; NOTE_BOOT, reboot: after}
- {name: last, run: if SAME_BOOT_AS_first; then exit 1; fi; mark}`, `
maxReboots: 1
steps:
- {name: first, run: MARK}
- {name: second, run: NOTE_BOOT; MARK, reboot: after}
- {name: last, run: if SAME_BOOT_AS_second; then exit 1; fi; MARK}`)
	bed.WantSuccess(c.t, c.finish())
	c.awaitTeam(hasSucceeded)
	c.wantRan("first", "last")
	c.wantTeamRan("first", "second", "last")
}
