//go:build integration

package windows

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/failure"
)

// windowsNode is a Windows VM with a kubelet's credential for the real cluster. No kubelet runs on it.
type windowsNode struct {
	*wine.VM
	cluster.Member
}

// newAKSNode has its kubeconfig where AKS keeps it, with the certificate in a file, and no Node yet.
func newAKSNode(t *testing.T) windowsNode {
	n := windowsNode{VM: wine.NewVM(t), Member: cluster.NewMember(t, "")}
	const pair = `c:\k\pki\kubelet-client-current.pem`
	n.WriteFile(pair, n.Kubelet.Certificate+n.Kubelet.Key)
	n.WriteFile(`C:\k\config`, strings.ReplaceAll(n.Kubelet.KubeconfigWith("client-certificate: "+pair+", client-key: "+pair), "\n", "\r\n"))
	return n
}

const acrossAReboot = `steps:
  - {name: first, shell: cmd, run: works}
  - {name: before, shell: cmd, run: mark, reboot: after}
  - {name: after, shell: cmd, run: mark && hold}`

func TestEachHoldLastsThroughAFailureAndARebootAndEndsWithTheLastStep(t *testing.T) {
	t.Parallel()
	for _, hold := range []string{"cordon", "taint", "condition"} {
		t.Run(hold, func(t *testing.T) {
			t.Parallel()
			n := newAKSNode(t)
			s := bed.Settings{Public: "kubernetes: {hold: " + hold + "}\n" + acrossAReboot}
			if hold == "taint" {
				s = cluster.Tainting(n.Cluster.ReleaseKubeconfig(t), acrossAReboot)
				n.Register(cluster.StartupTaint)
			} else {
				n.Register()
			}
			wantHeld := func() {
				t.Helper()
				n.WantHeld()
				if taints := n.State().Taints(); slices.Contains(taints, cluster.StartupTaint) != (hold == "taint") {
					t.Fatalf("the Node has the taints %q", taints)
				}
			}
			n.Break()
			bed.WantFailure(t, n.Deploy(s), failure.CommandFailed, "first")
			if n.WantNode(hold != "condition", "False"); n.State().Spec.Unschedulable != (hold == "cordon") {
				t.Fatalf("the Node is %+v", n.State())
			}

			n.Mend()
			n.HoldReboots()
			n.Send(s)
			n.AwaitRebootRequest()
			wantHeld() // the drain before a reboot cordons a node that has only the condition

			n.AllowReboots()
			n.AwaitMarks("before", "after")
			wantHeld()

			n.Release()
			bed.WantSuccess(t, n.Finish())
			if n.WantServing(); n.Reboots() != 1 {
				t.Errorf("it rebooted %d times", n.Reboots())
			}
		})
	}
}

func TestANodeIsRegisteredCordonedWithTheFlagsOfAKSAndRemovalReleasesIt(t *testing.T) {
	t.Parallel()
	n := newAKSNode(t)
	n.WriteFile(`C:\k\kubeclusterconfig.json`, "\ufeff"+`{"Kubernetes": {"Kubelet": {"NodeLabels": "agentpool=win",
		"ConfigArgs": ["--kubeconfig=c:\\k\\config", "--resolv-conf=\"\"", "--register-with-taints=os=windows:NoSchedule"]}}}`)
	n.Break()
	s := n.Deploy(bed.Settings{Public: "kubernetes: {}\nsteps: [{name: join, shell: cmd, run: works}]"})
	bed.WantFailure(t, s, failure.CommandFailed, "join")
	n.WantNode(true, "False")
	if state := n.State(); state.Metadata.Labels["agentpool"] != "win" || !slices.Contains(state.Taints(), "os=windows:NoSchedule") {
		t.Errorf("the Node is %+v", state)
	}

	n.Remove()
	if state := n.State(); state.Spec.Unschedulable {
		t.Errorf("after removal the Node is %+v", state)
	}
}

func TestAnUpdateWaitsForTheTurnOfALinuxNodeAndThenDrainsItsOwn(t *testing.T) {
	t.Parallel()
	windows, linux := windowsNode{VM: wine.NewVM(t), Member: cluster.NewMember(t, "")}, cluster.NewVM(t)
	windows.WriteFile(`C:\etc\kubernetes\kubelet.conf`, windows.Kubelet.Kubeconfig())
	windows.Register()
	namespace := "turns-" + strings.ToLower(rand.Text()[:8])
	example := bed.ReadText(t, filepath.Join(bed.Checkout(t), "examples/rollout/configmap.yaml"))
	linux.Cluster.Apply(t, strings.ReplaceAll(example, ": afterboot}", ": "+namespace+"}"))
	wantHolders := func(want ...string) {
		t.Helper()
		var object struct{ Data map[string]string }
		var turns struct{ Holders []struct{ Name string } }
		linux.Cluster.Call(t, http.MethodGet, "/api/v1/namespaces/"+namespace+"/configmaps/gpu-pool", "", &object)
		bed.Must(t, json.Unmarshal([]byte(object.Data["turns.json"]), &turns))
		var got []string
		for _, holder := range turns.Holders {
			got = append(got, holder.Name)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("want the holders %q, but the store has %s", want, object.Data["turns.json"])
		}
	}
	pool := func(steps string) bed.Settings {
		return bed.Settings{Public: fmt.Sprintf("kubernetes: {}\nrollout: {maxUnavailable: 1, configMap: %s/gpu-pool}\nsteps: [%s]", namespace, steps)}
	}
	bed.WantSuccess(t, linux.Deploy(pool("{name: first, run: 'true'}")))
	bed.WantSuccess(t, windows.Deploy(pool("{name: first, shell: cmd, run: works}")))
	pod := windows.AddPod(cluster.PodOptions{Controller: "ReplicaSet"})

	linux.Send(pool("{name: patch, run: 'mark; hold'}"))
	linux.AwaitMarks("patch")
	windows.Send(pool("{name: patch, shell: cmd, run: mark, reboot: after}, {name: last, shell: cmd, run: mark && hold}"))
	windows.Await(bed.WaitingFor(linux.Name))
	if windows.WantMarks(); !pod.Stays() || windows.State().Spec.Unschedulable {
		t.Fatal("the node was drained before its turn")
	}

	linux.Release()
	bed.WantSuccess(t, linux.Finish())
	bed.EventuallyAfter(t, time.Minute, func() error {
		if pod.Stays() {
			return errors.New("the pod has not been evicted")
		}
		return nil
	})
	windows.AwaitMarks("patch", "last")
	windows.WantNode(true, "True") // a drain cordons a serving node, and leaves its condition
	windows.WantPending()
	wantHolders(windows.Name)

	windows.Release()
	bed.WantSuccess(t, windows.Finish())
	windows.WantServing()
	wantHolders()
}
