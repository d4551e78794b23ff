//go:build integration

package integration

import (
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

// These tests are about a VM that starts on a copy of another's disk.

var formatsOnce = sections{public: `steps:
- {name: enrol, run: 'mark; touch data'}
- {name: mkfs, run: mark, when: once}
- {name: mount, run: mark, when: everyBoot}`}

func restoredVM(t *testing.T, s sections) vm {
	v := newVM(t)
	wantSuccess(t, v.deploy(s))
	bed.Must(t, v.machine.RestoreFromBackup())
	bed.Must(t, v.agent.PowerCut(t.Context()))
	return v
}

func TestABackupStopsBeforeAStepThatRanOnceUntilItsStateIsAdopted(t *testing.T) {
	t.Parallel()
	v := restoredVM(t, formatsOnce)
	wantFailure(t, v.finish(), failure.StateRestored, `Step "mkfs"`, "afterboot adopt", "afterboot clean")
	bed.WriteProgram(t, v.machine.Path("plan.yaml"), formatsOnce.public)
	v.wantCommand(1, "StateRestored", "plan", v.machine.Path("plan.yaml"))
	v.wantMarks("enrol", "mkfs", "mount")

	v.wantCommand(0, "Succeeded: 1 ran, 2 skipped", "adopt")
	wantSuccess(t, v.finish())
	v.wantMarks("enrol", "mkfs", "mount", "mount")
	v.wantInFolder("enrol", "data")
	v.wantCommand(1, "no other VM's state", "adopt")
}

func TestABackupStartsAfreshOnceItIsCleaned(t *testing.T) {
	t.Parallel()
	v := restoredVM(t, formatsOnce)
	wantFailure(t, v.finish(), failure.StateRestored)
	v.wantCommand(0, "", "clean")
	wantSuccess(t, v.deploy(formatsOnce))
	v.wantMarks("enrol", "mkfs", "mount", "enrol", "mkfs", "mount")
}

func TestABackupWithNoStepThatRanOnceRunsEveryStepAndKeepsTheirData(t *testing.T) {
	t.Parallel()
	v := restoredVM(t, sections{public: "steps: [{name: a, run: 'if [ -e data ]; then mark kept; fi; touch data'}]"})
	wantSuccess(t, v.finish())
	v.wantMarks("kept")
}

func TestABackupRemembersAChangeThatWasNotApplied(t *testing.T) {
	t.Parallel()
	v := restoredVM(t, sections{public: "steps: [{name: a, run: mark old}]"})
	v.finish()
	bed.Must(t, v.machine.RestoreFromBackup())
	wantSteps(t, v.deploy(sections{public: "steps: [{name: a, run: mark new, check: 'true'}]"}), "a: Skipped (its check passes): script changed")
	wantSuccess(t, v.deploy(sections{public: "steps: [{name: a, run: mark new}]"}))
	v.wantMarks("old", "old", "new")
}

func TestAnImageRunsEveryStep(t *testing.T) {
	t.Parallel()
	for how, capture := range map[string]func(vm){
		"with a new machine id": func(v vm) {
			bed.Must(v.t, v.machine.NewVMID())
			v.send(formatsOnce)
		},
		"after deprovisioning": func(v vm) {
			bed.Must(v.t, v.machine.RestoreFromBackup())
			bed.Must(v.t, os.RemoveAll(v.agent.LibDir()))
			bed.Must(v.t, os.Mkdir(v.agent.LibDir(), 0o700))
			bed.Must(v.t, v.agent.Tenant.WriteFiles(v.agent.LibDir()))
			v.agent.Handler = nil
			v.send(formatsOnce)
		},
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			wantSuccess(t, v.deploy(formatsOnce))
			bed.Must(t, v.machine.PowerCut())
			capture(v)
			wantSuccess(t, v.finish())
			v.wantMarks("enrol", "mkfs", "mount", "enrol", "mkfs", "mount")
		})
	}
}
