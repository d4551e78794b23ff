//go:build integration

package jobs

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/failure"
)

func newGPUJob(t *testing.T) (*job, cluster.Member) {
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
	j.AwaitMarks("kernel", "kernel", "driver", "driver", "cards")
	bed.Eventually(t, func() error { return node.NodeIs(true, "False") })
	node.WantHeld()
	j.Release()
	s := j.finish()
	bed.WantSuccess(t, s)
	bed.WantInOrder(t, bed.ShowStatus(s), "2 of 2 cards run driver 550.127.08")
	marks := []string{"kernel", "kernel", "driver", "driver", "cards", "cards"}
	j.WantMarks(marks...)
	node.WantServing()
	const boots = 1 + 2 + 3 // the reboots and the cuts
	if j.Boots() != boots {
		t.Fatalf("the guest booted %d times, want %d", j.Boots(), boots)
	}

	j.edit("settings.yaml", "550.127.08", "570.10")
	j.send(j.render())
	j.await(bed.WaitingFor("deferred to kured"))
	if j.Run("test -e /run/reboot-required"); j.Boots() != boots {
		t.Fatal("an update rebooted a serving node")
	}
	node.WantServing()
	j.Reboot() // as kured would
	s = j.finish()
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "kernel: Skipped", "driver: Succeeded", "cards: Succeeded")
	j.WantMarks(append(marks, "driver", "cards")...)

	j.WriteFile("/probe/card-lost", "")
	if said, err := j.Try("afterboot rerun cards"); err == nil || !bed.ContainsAll(said, "1 of 2 cards run driver 570.10") {
		t.Errorf("a lost card went unnoticed: %s", said)
	}
}

func TestTheGPUJobStopsAskingForRebootsAndBuildsNoDriverThatCannotLoad(t *testing.T) {
	t.Parallel()
	j, node := newGPUJob(t)
	j.WriteFile("/probe/nouveau", "") // whatever the blacklist says
	bed.WantFailure(t, j.deploy(), failure.TooManyReboots, `"driver"`)
	j.WantMarks("kernel", "initramfs", "initramfs", "initramfs")

	j.WriteFile("/probe/secure-boot", "")
	bed.WantInOrder(t, bed.ShowStatus(j.deploy()), "CommandFailed", "Secure Boot is on")
	j.WriteFile("/probe/newer-kernel", "6.14.0-1012-azure")
	j.edit("settings.yaml", "retryDelay: 30s", "retryDelay: 100ms")
	s := j.deploy()
	bed.WantSteps(t, s, "kernel: Failed", "driver: Pending", "cards: Pending")
	bed.WantInOrder(t, bed.ShowStatus(s), "has booted 6.14.0-1012-azure, and should have booted 6.8.0")
	node.WantHeld()
}
