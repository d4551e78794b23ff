//go:build integration

package upgrade

import (
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

// These tests are about a VM that starts on a copy of another's disk.

var formatsOnce = bed.Settings{Public: `steps:
- {name: enrol, run: 'mark; touch data'}
- {name: mkfs, run: mark, when: once}
- {name: mount, run: mark, when: everyBoot}`}

func restoredVM(t *testing.T, s bed.Settings) bed.VM {
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(s))
	bed.Must(t, v.Machine.RestoreFromBackup())
	bed.Must(t, v.Agent.PowerCut(t.Context()))
	return v
}

func TestABackupStopsBeforeAStepThatRanOnceUntilItsStateIsAdopted(t *testing.T) {
	t.Parallel()
	v := restoredVM(t, formatsOnce)
	bed.WantFailure(t, v.Finish(), failure.StateRestored, `Step "mkfs"`, "afterboot adopt", "afterboot clean")
	bed.WriteProgram(t, v.Machine.Path("plan.yaml"), formatsOnce.Public)
	v.WantCommand(1, "StateRestored", "plan", v.Machine.Path("plan.yaml"))
	v.WantMarks("enrol", "mkfs", "mount")

	v.WantCommand(0, "Succeeded: 1 ran, 2 skipped", "adopt")
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("enrol", "mkfs", "mount", "mount")
	v.WantInFolder("enrol", "data")
	v.WantCommand(1, "no other VM's state", "adopt")
}

func TestABackupStartsAfreshOnceItIsCleaned(t *testing.T) {
	t.Parallel()
	v := restoredVM(t, formatsOnce)
	bed.WantFailure(t, v.Finish(), failure.StateRestored)
	v.WantCommand(0, "", "clean")
	bed.WantSuccess(t, v.Deploy(formatsOnce))
	v.WantMarks("enrol", "mkfs", "mount", "enrol", "mkfs", "mount")
}

func TestABackupWithNoStepThatRanOnceRunsEveryStepAndKeepsTheirData(t *testing.T) {
	t.Parallel()
	v := restoredVM(t, bed.Settings{Public: "steps: [{name: a, run: 'if [ -e data ]; then mark kept; fi; touch data'}]"})
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("kept")
}

func TestABackupRemembersAChangeThatWasNotApplied(t *testing.T) {
	t.Parallel()
	v := restoredVM(t, bed.Settings{Public: "steps: [{name: a, run: mark old}]"})
	v.Finish()
	bed.Must(t, v.Machine.RestoreFromBackup())
	bed.WantSteps(t, v.Deploy(bed.Settings{Public: "steps: [{name: a, run: mark new, check: 'true'}]"}), "a: Skipped (its check passes): script changed")
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps: [{name: a, run: mark new}]"}))
	v.WantMarks("old", "old", "new")
}

func TestAnImageRunsEveryStep(t *testing.T) {
	t.Parallel()
	for how, capture := range map[string]func(bed.VM){
		"with a new machine id": func(v bed.VM) {
			bed.Must(v.T, v.Machine.NewVMID())
			v.Send(formatsOnce)
		},
		"after deprovisioning": func(v bed.VM) {
			bed.Must(v.T, v.Machine.RestoreFromBackup())
			bed.Must(v.T, os.RemoveAll(v.Agent.LibDir()))
			bed.Must(v.T, os.Mkdir(v.Agent.LibDir(), 0o700))
			bed.Must(v.T, v.Agent.Tenant.WriteFiles(v.Agent.LibDir()))
			v.Agent.Handler = nil
			v.Send(formatsOnce)
		},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			bed.WantSuccess(t, v.Deploy(formatsOnce))
			bed.Must(t, v.Machine.PowerCut())
			capture(v)
			bed.WantSuccess(t, v.Finish())
			v.WantMarks("enrol", "mkfs", "mount", "enrol", "mkfs", "mount")
		})
	}
}
