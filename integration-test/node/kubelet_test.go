//go:build integration

package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/failure"
)

func wantKubeletHeld(g nspawn.VM) {
	g.T.Helper()
	_, _ = g.Try("systemctl start kubelet") // as a provisioning script would; what counts is that it does not run
	if state := g.Kubelet("ActiveState"); state != "inactive" {
		g.T.Fatalf("the kubelet is %s", state)
	}
}

func TestKubeletIsHeldAcrossARebootAndStartedOnSuccess(t *testing.T) {
	t.Parallel()
	g := nspawn.BootKubeletVM(t)
	g.Enable(bed.Settings{Public: `
kubernetes: {hold: kubelet}
steps:
- {name: driver, run: 'mark; hold', reboot: after}
- {name: approved, wait: {}}
- {name: last, run: mark}`})
	g.AwaitMarks("driver")
	wantKubeletHeld(g)

	g.Release()
	g.AwaitBoot(2)
	g.Await(bed.StepWaits("approved"))
	wantKubeletHeld(g)

	g.Run("afterboot signal approved")
	bed.WantSuccess(t, g.Finish())
	g.AwaitMarks("driver", "last", "kubelet")
	g.Reboot()
	g.AwaitMarks("driver", "last", "kubelet", "kubelet")
}

func TestKubeletStaysHeldAfterAFailureUntilRemoval(t *testing.T) {
	t.Parallel()
	g := nspawn.BootKubeletVM(t)
	g.Enable(bed.Settings{Public: "kubernetes: {hold: kubelet}\nsteps: [{name: bad, run: 'mark; exit 1'}]"})
	bed.WantFailure(t, g.Finish(), failure.CommandFailed)
	g.Reboot()
	g.Finish()
	wantKubeletHeld(g)
	g.WantMarks("bad")

	g.Run("cd " + nspawn.HandlerDir + "; export ConfigSequenceNumber=0; bin/afterboot disable; bin/afterboot uninstall")
	g.AwaitMarks("bad", "kubelet")
	if dropIns := g.Kubelet("DropInPaths"); dropIns != "" {
		t.Errorf("removal left %s", dropIns)
	}
}

func TestKubeletThatRunsIsNeverStoppedAndItsNodeShowsProgress(t *testing.T) {
	t.Parallel()
	g := nspawn.BootKubeletVM(t)
	m := cluster.NewMember(t, g.Root)
	m.Join()
	m.Register()
	g.Run("systemctl start kubelet")
	g.AwaitMarks("kubelet")
	pid := g.Kubelet("MainPID")

	g.Enable(bed.Settings{Public: "kubernetes: {hold: kubelet}\nsteps: [{name: long, run: 'mark; hold'}]"})
	g.AwaitMarks("kubelet", "long")
	g.Await(bed.WaitingFor("the kubelet was running"))
	bed.Eventually(t, func() error { return m.NodeIs(false, "False") })
	g.Release()
	bed.WantSuccess(t, g.Finish())
	m.WantNode(false, "True")
	if now := g.Kubelet("MainPID"); now != pid {
		t.Errorf("the kubelet was process %s and is now %s", pid, now)
	}
}

func TestKubeletDeadlocksAreRefusedOrExplained(t *testing.T) {
	t.Parallel()
	const holding = "kubernetes: {hold: kubelet}\nsteps: [{name: stuck, run: mark, waitFor: [%s]}]"
	t.Run("certain", func(t *testing.T) {
		t.Parallel()
		s := bed.NewVM(t).Deploy(bed.Settings{Public: fmt.Sprintf(holding, cluster.KubeletPEM)})
		bed.WantFailure(t, s, failure.SettingsInvalid, "would wait for ever", "another hold")
	})
	t.Run("possible", func(t *testing.T) {
		t.Parallel()
		g := nspawn.BootKubeletVM(t)
		g.Enable(bed.Settings{Public: fmt.Sprintf(holding, cluster.KubeadmKubeconfig)})
		if s := g.Await(bed.WaitingFor("keeps the kubelet from starting")); !strings.Contains(s.Message, `step "stuck" waits for a kubeconfig`) {
			t.Errorf("the status is %s", bed.ShowStatus(s))
		}
	})
}
