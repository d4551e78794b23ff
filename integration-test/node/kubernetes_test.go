//go:build integration

package node

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

func TestKubernetesKeepsAPodPendingThroughStepsARebootAndAWait(t *testing.T) {
	t.Parallel()
	for hold, taints := range map[string][]string{"cordon": nil, "taint": {cluster.StartupTaint}} {
		t.Run(hold, func(t *testing.T) {
			t.Parallel()
			const other = "spot:PreferNoSchedule"
			n := cluster.NewVM(t, append(taints, other)...)
			n.Send(n.Holding(hold, `
steps:
- {name: driver, run: 'mark; hold', reboot: after}
- {name: approved, wait: {}}
- {name: last, run: mark}`))
			n.AwaitMarks("driver")
			n.WantHeld()
			n.AwaitEvent("Normal", "driver")

			n.Release()
			n.AwaitPowerRequest()
			n.WantHeld()
			bed.Must(t, n.Agent.Reboot(t.Context()))
			n.Await(bed.StepWaits("approved"))
			n.WantHeld()
			bed.Eventually(t, func() error {
				if c := n.State().Condition("AfterbootReady"); !strings.Contains(c.Message, "approved") {
					return fmt.Errorf("the condition does not name the wait: %+v", c)
				}
				return nil
			})

			n.Answer("approved")
			s := n.Await(sim.Final)
			n.WantServing()
			bed.WantSuccess(t, s)
			n.WantMarks("driver", "last")
			if got := n.State().Taints(); !slices.Equal(got, []string{other}) || strings.Contains(s.Message, "Warning") {
				t.Errorf("the taints are %q and the status is %s", got, bed.ShowStatus(s))
			}
		})
	}
}

func TestKubernetesLeavesSomeoneElsesCordonAndSaysSo(t *testing.T) {
	t.Parallel()
	n := cluster.NewVM(t)
	n.Kubectl("cordon")
	s := n.Deploy(n.Holding("cordon", "steps: [{name: only, run: mark}]"))
	if s.State == status.Error || !strings.Contains(s.Message, "cordoned by someone else") {
		t.Errorf("the status is %s", bed.ShowStatus(s))
	}
	n.WantNode(true, "True")
	n.WantPending()
}

func TestKubernetesHoldOutlastsEveryKindOfFailure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step string
		act  func(cluster.VM)
		code failure.Code
	}{
		"a failed step": {"{name: bad, run: exit 1}", func(cluster.VM) {}, failure.CommandFailed},
		"a timeout":     {"{name: bad, wait: {}, timeout: 1s}", func(cluster.VM) {}, failure.TimedOut},
		"a rejection": {"{name: bad, wait: {}}", func(n cluster.VM) {
			n.Await(bed.StepWaits("bad"))
			n.Answer("bad", "--fail", "not in the inventory")
		}, failure.Rejected},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := cluster.NewVM(t)
			n.Send(n.Holding("cordon", "steps: ["+c.step+"]"))
			c.act(n)
			bed.WantFailure(t, n.Finish(), c.code, `"bad"`)
			n.WantHeld()
			n.AwaitEvent("Warning " + c.code.String())

			bed.Must(t, n.Agent.Reboot(t.Context()))
			bed.WantFailure(t, n.Finish(), c.code)
			n.WantHeld()

			bed.WantSuccess(t, n.Deploy(n.Holding("cordon", "steps: [{name: mended, run: mark}]")))
			n.WantServing()
		})
	}
}

func TestKubernetesHoldOutlastsAKilledRunner(t *testing.T) {
	t.Parallel()
	n := cluster.NewVM(t)
	n.Send(n.Holding("cordon", "steps: [{name: long, run: 'mark; hold'}]"))
	n.AwaitMarks("long")
	pids, err := n.Machine.Processes()
	bed.Must(t, err)
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGKILL) // a sleep may have ended
	}
	n.Release()
	n.AwaitIdle(0)
	n.WantHeld()

	bed.Must(t, n.Agent.Enable(t.Context()))
	bed.WantSuccess(t, n.Finish())
	n.WantServing()
}

func TestKubernetesIsWaitedForWhileTheStepsGoOn(t *testing.T) {
	t.Parallel()
	n, gate := cluster.NewOutsider(t), cluster.NewGate(t)
	n.Kubelet.Address = gate.Address
	n.Send(n.Holding("cordon", "steps: [{name: first, run: mark}, {name: second, run: 'mark; hold'}]"))
	n.AwaitMarks("first", "second")

	n.Await(bed.WaitingFor("no kubeconfig yet", cluster.KubeadmKubeconfig))
	n.WriteKubeconfig()
	n.Await(bed.WaitingFor(cluster.KubeletPEM, "not there yet"))
	n.WriteCertificate()
	n.Await(bed.WaitingFor("cannot reach the API server at " + gate.Address))
	gate.Open.Store(true)
	n.Await(bed.WaitingFor(n.Name, "not registered yet"))
	n.Register()
	n.Await(bed.WaitingFor("The node is held"))
	n.WantHeld()

	gate.Open.Store(false)
	n.Release()
	n.Await(bed.WaitingFor("cannot reach the API server"))
	n.WantHeld()
	gate.Open.Store(true)
	bed.WantSuccess(t, n.Finish())
	n.WantServing()
}

func TestKubernetesThatNeverComesFailsAtTheDeadline(t *testing.T) {
	t.Parallel()
	n := cluster.NewOutsider(t)
	n.Send(n.Holding("cordon", "deadline: 5s\nsteps: [{name: only, run: mark}]"))
	bed.WantFailure(t, n.Await(sim.Final), failure.KubernetesUnavailable, "no kubeconfig yet", "kubernetes.kubeconfig")
}

func TestKubernetesHoldsANodeThatRegistersAfterAStepHasFailed(t *testing.T) {
	t.Parallel()
	n := cluster.NewOutsider(t)
	n.Join()
	n.Send(n.Holding("cordon", "steps: [{name: bad, run: exit 1}]"))
	n.Await(sim.Final)
	n.Register()
	bed.WantFailure(t, n.Finish(), failure.CommandFailed)
	n.WantHeld()
}

func TestKubernetesRefusalFailsBeforeTheFirstStep(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		credential func(cluster.VM) string
		code       failure.Code
		phrases    []string
	}{
		"a reader":      {func(n cluster.VM) string { return n.Grant("get", "nodes") }, failure.KubernetesDenied, []string{"-helper", "patch nodes", "ClusterRole"}},
		"a kubelet":     {func(n cluster.VM) string { return n.Kubelet.Kubeconfig() }, failure.KubernetesDenied, []string{"patch nodes", "may never change a taint"}},
		"no kubeconfig": {func(cluster.VM) string { return "only-a-token" }, failure.HoldFailed, []string{`"SECOND" is not a kubeconfig`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := cluster.NewVM(t, cluster.StartupTaint)
			bed.WantFailure(t, n.Deploy(cluster.Tainting(c.credential(n), "steps: [{name: only, run: mark}]")), c.code, c.phrases...)
			n.WantMarks()
			n.WantPending()
		})
	}
}

func TestKubernetesUpdateNeitherHoldsNorRebootsAServingNode(t *testing.T) {
	t.Parallel()
	n := cluster.NewVM(t)
	bed.WantSuccess(t, n.Deploy(n.Holding("cordon", "steps: [{name: first, run: mark}]")))
	released := n.State().Condition("AfterbootReady")

	n.Send(n.Holding("cordon", "steps: [{name: patch, run: 'mark; hold', reboot: after}, {name: bad, run: exit 1}]"))
	n.AwaitMarks("first", "patch")
	n.WantServing()
	n.AwaitEvent("patch")
	n.Release()
	n.Await(bed.WaitingFor("deferred"))
	if flag, request := bed.Exists(n.Machine.Path("run/reboot-required")), n.Machine.PowerRequest(); !flag || request != "" {
		t.Fatalf("reboot-required exists: %t; the machine was asked to %q", flag, request)
	}

	bed.Must(t, n.Agent.Reboot(t.Context()))
	bed.WantFailure(t, n.Finish(), failure.CommandFailed, `"bad"`)
	n.AwaitEvent("Warning CommandFailed")
	n.WantServing()
	if now := n.State().Condition("AfterbootReady"); now != released {
		t.Errorf("the condition went from %+v to %+v", released, now)
	}
}

func TestKubernetesUpdateHoldsAndRebootsIfTheSettingsAsk(t *testing.T) {
	t.Parallel()
	n := cluster.NewVM(t)
	bed.WantSuccess(t, n.Deploy(n.Holding("cordon", "steps: [{name: first, run: mark}]")))

	n.Send(bed.Settings{Public: `
kubernetes: {holdOnUpdate: true}
reboots: allow
steps: [{name: patch, run: mark, reboot: after}, {name: boot, run: 'mark; hold; rm "$AFTERBOOT_ROOT/probe/released"', when: everyBoot}]`})
	n.AwaitPowerRequest()
	n.WantHeld()
	bed.Must(t, n.Agent.Reboot(t.Context()))
	n.Release()
	bed.WantSuccess(t, n.Finish())
	n.WantServing()

	// A boot is no update.
	bed.Must(t, n.Agent.Reboot(t.Context()))
	n.AwaitMarks("first", "patch", "boot", "boot")
	n.WantServing()
}

func TestKubernetesHoldIsLiftedWhateverBecomesOfTheSettings(t *testing.T) {
	t.Parallel()
	const succeed = "steps: [{name: mended, run: mark}]"
	remove := func(n cluster.VM) { bed.Must(n.T, n.Agent.Remove(n.T.Context())) }
	for name, c := range map[string]struct {
		hold  string
		then  func(cluster.VM)
		ready string
	}{
		"cordon, then removal":    {"cordon", remove, ""},
		"taint, then removal":     {"taint", remove, ""},
		"condition, then removal": {"condition", remove, "True"},
		"cordon, then none":       {"cordon", func(n cluster.VM) { bed.WantSuccess(n.T, n.Deploy(bed.Settings{Public: succeed})) }, ""},
		"taint, then none": {"taint", func(n cluster.VM) {
			bed.WantSuccess(n.T, n.Deploy(bed.Settings{Public: succeed, Protected: n.Holding("taint", "").Protected}))
		}, ""},
		"cordon, then condition": {"cordon", func(n cluster.VM) { bed.WantSuccess(n.T, n.Deploy(n.Holding("condition", succeed))) }, "True"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := cluster.NewVM(t)
			bed.WantFailure(t, n.Deploy(n.Holding(c.hold, "steps: [{name: bad, run: exit 1}]")), failure.CommandFailed)
			n.WantNode(c.hold != "condition", "False")
			c.then(n)
			n.WantNode(false, c.ready)
			n.WantBound()
		})
	}
}

func TestKubernetesTaintWhoseCredentialIsGoneStaysAndIsNamed(t *testing.T) {
	t.Parallel()
	n := cluster.NewVM(t, cluster.StartupTaint)
	bed.WantFailure(t, n.Deploy(n.Holding("taint", "steps: [{name: bad, run: exit 1}]")), failure.CommandFailed)
	if s := n.Deploy(bed.Settings{Public: "steps: [{name: mended, run: mark}]"}); !bed.ContainsAll(s.Message, "taint", "by hand", `"SECOND" is missing`) {
		t.Errorf("the status is %s", bed.ShowStatus(s))
	}
	n.WantHeld()
}
