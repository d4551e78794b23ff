//go:build integration

package integration

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

func newGPUJob(t *testing.T) (*job, member) {
	j := newJob(t, "gpu-driver")
	j.addStandIns("gpu-driver")
	return j, j.joinTainted()
}

func TestTheGPUJobOutlastsPowerCutsAndNeverRebootsAServingNode(t *testing.T) {
	t.Parallel()
	j, node := newGPUJob(t)
	for _, step := range []string{"kernel", "driver", "cards"} {
		j.WriteFile("/probe/cut-"+step, "")
	}
	j.send(j.render())
	j.awaitMarks("kernel", "kernel", "driver", "driver", "cards")
	bed.Eventually(t, func() error { return node.nodeIs(true, "False") })
	node.wantHeld()
	j.release()
	s := j.finish()
	wantSuccess(t, s)
	wantInOrder(t, showStatus(s), "2 of 2 cards run driver 550.127.08")
	marks := []string{"kernel", "kernel", "driver", "driver", "cards", "cards"}
	j.wantMarks(marks...)
	node.wantServing()
	const boots = 1 + 2 + 3 // the reboots and the cuts
	if j.Boots() != boots {
		t.Fatalf("the guest booted %d times, want %d", j.Boots(), boots)
	}

	j.edit("settings.yaml", "550.127.08", "570.10")
	j.send(j.render())
	j.await(waitingFor("deferred to kured"))
	if j.Run("test -e /run/reboot-required"); j.Boots() != boots {
		t.Fatal("an update rebooted a serving node")
	}
	node.wantServing()
	j.Reboot() // as kured would
	s = j.finish()
	wantSuccess(t, s)
	wantSteps(t, s, "kernel: Skipped", "driver: Succeeded", "cards: Succeeded")
	j.wantMarks(append(marks, "driver", "cards")...)

	j.WriteFile("/probe/card-lost", "")
	if said, err := j.Try("afterboot rerun cards"); err == nil || !containsAll(said, "1 of 2 cards run driver 570.10") {
		t.Errorf("a lost card went unnoticed: %s", said)
	}
}

func TestTheGPUJobStopsAskingForRebootsAndBuildsNoDriverThatCannotLoad(t *testing.T) {
	t.Parallel()
	j, node := newGPUJob(t)
	j.WriteFile("/probe/nouveau", "") // whatever the blacklist says
	wantFailure(t, j.deploy(), failure.TooManyReboots, `"driver"`)
	j.wantMarks("kernel", "initramfs", "initramfs", "initramfs")

	j.WriteFile("/probe/secure-boot", "")
	wantInOrder(t, showStatus(j.deploy()), "CommandFailed", "Secure Boot is on")
	j.WriteFile("/probe/newer-kernel", "6.14.0-1012-azure")
	j.edit("settings.yaml", "retryDelay: 30s", "retryDelay: 100ms")
	s := j.deploy()
	wantSteps(t, s, "kernel: Failed", "driver: Pending", "cards: Pending")
	wantInOrder(t, showStatus(s), "has booted 6.14.0-1012-azure, and should have booted 6.8.0")
	node.wantHeld()
}
