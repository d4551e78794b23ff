//go:build integration

package early

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// painting has a step that blocks, one that depends on the colour, and one for every update.
func painting(colour string) bed.Settings {
	return bed.Settings{
		Protected: `secrets: {TOKEN: open-sesame}`,
		Public: `
steps:
- {name: base, run: 'test "$TOKEN" = open-sesame; mark; hold; echo base is ready', secrets: [TOKEN]}
- {name: paint, run: mark ` + colour + `}
- {name: report, run: mark, when: everyUpdate}`,
	}
}

func TestEnableBeforeAnEarlyRunDoesTheWholeJobOnce(t *testing.T) {
	t.Parallel()
	t.Run("while early start waits for the platform", func(t *testing.T) {
		t.Parallel()
		v := newEarlyVM(t)
		v.Send(painting("red"))
		v.Platform.Break(wireserver.GoalState, wireserver.Fault{Status: http.StatusTooManyRequests, RetryAfter: "600", Times: 1})
		v.early()
		v.awaitLog("waiting for the platform")
		v.Release()
		v.joinAndSucceed("base", "red", "report")
	})
	t.Run("before the command", func(t *testing.T) {
		t.Parallel()
		v := newEarlyVM(t)
		v.Send(painting("red"))
		v.join()
		v.AwaitMarks("base")
		v.early()
		v.Release()
		bed.WantSuccess(t, v.Finish())
		v.early()
		bed.WantSuccess(t, v.Finish())
		v.WantMarks("base", "red", "report")
	})
}

func TestEnableWithTheSameSettingsJoinsAnEarlyRun(t *testing.T) {
	t.Parallel()
	wantJoined := func(v *earlyVM) {
		v.T.Helper()
		s := v.Finish()
		bed.WantSuccess(v.T, s)
		bed.WantSteps(v.T, s, "base: Succeeded", "paint: Succeeded", "report: Succeeded")
		if !bed.ContainsAll(s.Substatus[0].Message, "first run", "base is ready") {
			v.T.Errorf("the early step shows no reason or no output: %s", bed.ShowStatus(s))
		}
		v.WantMarks("base", "red", "report")
		if complaints := v.Agent.Complaints(); len(complaints) > 0 {
			v.T.Errorf("the agent complained: %q", complaints)
		}
	}
	t.Run("during it", func(t *testing.T) {
		t.Parallel()
		v := newEarlyVM(t)
		v.sendFast(painting("red"))
		v.early()
		v.AwaitMarks("base")
		v.join()
		v.Await(bed.StepsAre("base: Running", "paint: Pending", "report: Pending"))
		v.Release()
		wantJoined(v)
	})
	t.Run("after it, and encrypted anew", func(t *testing.T) {
		t.Parallel()
		v := afterEarlyRun(t, painting("red"))
		v.WantMarks("base", "red", "report")
		v.Goal.Settings = painting("red").File(t, v.Platform.Tenant)
		v.join()
		wantJoined(v)
	})
}

func TestEnableWithNewerSettingsTakesOverFromAnEarlyRun(t *testing.T) {
	t.Parallel()
	t.Run("during it", func(t *testing.T) {
		t.Parallel()
		v := newEarlyVM(t)
		v.Send(painting("red"))
		v.early()
		v.AwaitMarks("base")
		v.Send(painting("blue"))
		v.join()
		v.Release()
		bed.WantSuccess(t, v.Finish())
		v.WantMarks("base", "blue", "report")
	})
	t.Run("after it", func(t *testing.T) {
		t.Parallel()
		v := afterEarlyRun(t, painting("red"))
		v.Send(painting("blue"))
		v.join()
		s := v.Finish()
		bed.WantSuccess(t, s)
		bed.WantSteps(t, s, "base: Skipped (unchanged)", "paint: Succeeded", "report: Succeeded")
		v.WantMarks("base", "red", "report", "blue", "report")
	})
}

func TestAnEarlyCustomScriptCommandRunsOncePerSequenceNumber(t *testing.T) {
	t.Parallel()
	command := bed.Settings{Protected: `commandToExecute: 'mark number$ConfigSequenceNumber; hold; echo done'`}
	for name, c := range map[string]struct {
		during, newer bool
		marks         []string
	}{
		"enable during it":            {during: true, marks: []string{"number0"}},
		"enable after it":             {marks: []string{"number0"}},
		"a newer number comes during": {during: true, newer: true, marks: []string{"number0", "number1"}},
		"a newer number comes after":  {newer: true, marks: []string{"number0", "number1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newEarlyVM(t)
			v.sendFast(command)
			v.early()
			v.AwaitMarks("number0")
			if !c.during {
				v.Release()
				v.AwaitIdle(0)
			}
			if c.newer {
				v.Send(command)
			}
			v.join()
			v.Release()
			if s := v.Finish(); s.State != status.Success || s.Message != "Enable succeeded: \n[stdout]\ndone\n\n[stderr]\n" {
				t.Errorf("the status is %s", bed.ShowStatus(s))
			}
			v.WantMarks(c.marks...)
		})
	}
}

func TestEnableReportsWhatWentWrongInAnEarlyRun(t *testing.T) {
	t.Parallel()
	t.Run("a script that failed does not run again", func(t *testing.T) {
		t.Parallel()
		v := afterEarlyRun(t, bed.Settings{Public: "steps: [{name: broken, run: 'mark; exit 7'}]"})
		v.WantMarks("broken")
		v.join()
		bed.WantFailure(t, v.Finish(), failure.CommandFailed, `Step "broken" failed`, "7")
		v.WantMarks("broken")
	})
	t.Run("a step that failed before its script is tried again", func(t *testing.T) {
		t.Parallel()
		store := bed.NewBlobStore(t, nil)
		v := afterEarlyRun(t, bed.Settings{Public: store.Settings + `steps: [{name: first, run: mark}, {name: fetched, run: ./job.sh, files: ["` + store.URL + `job.sh?sig=anything"]}]`})
		v.WantMarks("first")
		store.PutJob("#!/bin/sh\nmark job\n")
		v.joinAndSucceed("first", "job")
	})
	t.Run("invalid settings", func(t *testing.T) {
		t.Parallel()
		v := afterEarlyRun(t, bed.Settings{Public: "steps: [{name: typo, run: mark, colour: once}]"})
		v.join()
		bed.WantFailure(t, v.Finish(), failure.SettingsInvalid, "colour")
		v.WantMarks()
	})
}

func TestWhatAnEarlierBootLeftNeverMakesEnableSkipOrHang(t *testing.T) {
	t.Parallel()
	t.Run("an order", func(t *testing.T) {
		t.Parallel()
		v := newOfflineEarlyVM(t)
		v.Send(bed.Marking("ran"))
		v.early()
		v.awaitLog("waiting for the platform")
		bed.Must(t, v.Machine.PowerCut())
		v.Platform.Listen()
		v.run("run") // as afterboot.service does at boot
		if requests := v.Platform.Requests(); len(requests) > 0 {
			t.Errorf("the order outlived its boot: %v", requests)
		}
		v.joinAndSucceed("ran")
	})
	cutOff := func(t *testing.T) *earlyVM {
		v := newEarlyVM(t)
		v.Send(bed.Settings{Protected: "steps: [{name: done, run: mark}, {name: cut, run: 'mark try$AFTERBOOT_ATTEMPT; hold'}]"})
		v.early()
		v.AwaitMarks("done", "try1")
		bed.Must(t, v.Machine.PowerCut())
		v.Release()
		return v
	}
	t.Run("half a run", func(t *testing.T) {
		t.Parallel()
		v := cutOff(t)
		v.joinAndSucceed("done", "try1", "try2")
	})
	t.Run("half a run whose settings cannot be fetched again", func(t *testing.T) {
		t.Parallel()
		v := cutOff(t)
		v.Platform.Break(wireserver.GoalState, wireserver.Fault{Status: http.StatusTooManyRequests, RetryAfter: "600", Times: 1})
		asked := len(v.Platform.Requests(wireserver.GoalState))
		v.early()
		v.awaitRequests(wireserver.GoalState, asked+1)
		v.joinAndSucceed("done", "try1", "try2")
	})
	t.Run("half a run whose settings have been replaced", func(t *testing.T) {
		t.Parallel()
		v := cutOff(t)
		v.Send(bed.Settings{Protected: "steps: [{name: done, run: mark}, {name: other, run: mark}]"})
		v.earlyToItsEnd()
		v.WantMarks("done", "try1", "other")
		v.joinAndSucceed("done", "try1", "other")
	})
	t.Run("a whole run, in a captured image", func(t *testing.T) {
		t.Parallel()
		v := afterEarlyRun(t, bed.Marking("ran"))
		bed.Must(t, v.Machine.PowerCut())
		bed.Must(t, v.Machine.NewVMID())
		v.earlyToItsEnd()
		v.WantMarks("ran", "ran")
		v.joinAndSucceed("ran", "ran")
	})
}

func TestEarlyStartNeverTakesAMachineBack(t *testing.T) {
	t.Parallel()
	t.Run("to a lower sequence number", func(t *testing.T) {
		t.Parallel()
		v := newEarlyVM(t)
		v.Send(bed.Marking("stale"))
		stale := v.Goal
		v.sendFast(bed.Marking("current"))
		v.earlyToItsEnd()
		bed.Must(t, v.Machine.Reboot())
		v.Platform.Set(stale)
		v.earlyToItsEnd()
		v.WantMarks("current")
	})
	t.Run("from apply", func(t *testing.T) {
		t.Parallel()
		v := newEarlyVM(t)
		v.Send(bed.Marking("platform"))
		bed.Must(t, os.WriteFile(v.ProbeFile("local.yaml"), []byte("steps: [{name: local, run: mark}]"), 0o644))
		v.run("apply", v.ProbeFile("local.yaml"))
		v.earlyToItsEnd()
		v.WantMarks("local")
	})
}

func TestAnEarlyRunRebootsOnlyOnceProvisioningIsSafe(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, step string) *earlyVM {
		v := newEarlyVM(t)
		v.Send(bed.Settings{Protected: "steps: [" + step + ", {name: last, run: mark}]"})
		v.early()
		bed.Eventually(t, func() error {
			shown, _ := v.Machine.Command(t.Context(), v.binary, "status").CombinedOutput() // it exits 3
			if !strings.Contains(string(shown), "until cloud-init has finished") {
				return fmt.Errorf("the status is %s", shown)
			}
			return nil
		})
		if request := v.Machine.PowerRequest(); request != "" {
			t.Fatalf("it asked for a %s in the middle of provisioning", request)
		}
		return v
	}
	t.Run("when cloud-init has finished", func(t *testing.T) {
		t.Parallel()
		v := start(t, "{name: kernel, run: mark, reboot: after}")
		v.WantMarks("kernel")
		v.finishCloudInit()
		v.awaitReboot()
		v.early()
		v.AwaitMarks("kernel", "last")
		v.joinAndSucceed("kernel", "last")
	})
	t.Run("when enable has joined", func(t *testing.T) {
		t.Parallel()
		v := start(t, "{name: itself, run: 'mark; reboot; sleep infinity', reboot: itself}")
		v.WantMarks()
		v.join()
		v.AwaitMarks("itself")
		v.Agent.Stop()
		v.awaitReboot()
		v.Agent.Restart()
		v.WantCommands("enable 1.0.0")
		bed.WantSuccess(t, v.Finish())
		v.WantMarks("itself", "last")
	})
}

func TestJoiningAnEarlyRunGivesItNoMoreReboots(t *testing.T) {
	t.Parallel()
	v := newEarlyVM(t)
	v.Send(bed.Settings{Public: "maxReboots: 1\nsteps: [{name: a, run: mark, reboot: after}, {name: b, run: mark, reboot: after}]"})
	v.finishCloudInit()
	v.early()
	v.awaitReboot()
	v.finishCloudInit()
	v.earlyToItsEnd()
	v.join()
	bed.WantFailure(t, v.Finish(), failure.TooManyReboots)
	v.WantMarks("a", "b")
}
