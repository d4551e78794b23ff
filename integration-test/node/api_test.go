//go:build integration

package node

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/internal/retry"
	"github.com/afterboot/afterboot/settings"
)

// These tests call package kube itself, for the finer points of the real API server.

type kubeClient struct {
	cluster.Member
	config kube.Config
}

// newKubeClient has the kubelet's credential, and for a taint the example's too. Its Node is not registered.
func newKubeClient(t *testing.T, hold settings.Hold) *kubeClient {
	k := &kubeClient{Member: cluster.NewMember(t, t.TempDir())}
	k.config = kube.Config{
		Settings: settings.Kubernetes{Hold: hold, Taint: settings.DefaultTaint},
		VM:       "this-vm",
		Path:     func(path string) string { return filepath.Join(k.Root, path) },
		Kubelet:  linux.New(host.Env{"AFTERBOOT_ROOT=" + k.Root}),
		Getenv:   func(string) string { return "" },
	}
	if hold == settings.HoldTaint {
		k.useSecret(k.Cluster.ReleaseKubeconfig(t))
	}
	k.Join()
	return k
}

func (k *kubeClient) useSecret(kubeconfig string) {
	k.config.Settings.KubeconfigSecret, k.config.Credential = "SECOND", kubeconfig
}

func (k *kubeClient) node() *kube.Node { return kube.New(k.config) }

func (k *kubeClient) hold() (warning string) {
	k.TB.Helper()
	warning, err := k.node().Hold(k.TB.Context())
	bed.Must(k.TB, err)
	return warning
}

func (k *kubeClient) release() {
	k.TB.Helper()
	bed.Must(k.TB, k.node().Release(k.TB.Context(), kube.Shared{}))
}

func (k *kubeClient) wantHoldToFail(code failure.Code, phrases ...string) {
	k.TB.Helper()
	_, err := k.node().Hold(k.TB.Context())
	if !failure.Has(err, code) || retry.MayPass(err) != (code == failure.KubernetesUnavailable) {
		k.TB.Fatalf("want %s, as an obstacle only if it may pass; got %#v", code, err)
	}
	if got := failure.From(err); !bed.ContainsAll(got.Cause+" "+got.Advice, phrases...) {
		k.TB.Fatalf("want %s with %q, got %#v", code, phrases, err)
	}
}

func TestKubeHoldReleaseAndRemoveCanBeRepeated(t *testing.T) {
	t.Parallel()
	for hold, afterRemoval := range map[settings.Hold]string{
		settings.HoldCordon: "", settings.HoldTaint: "", settings.HoldKubelet: "", settings.HoldCondition: "True",
	} {
		t.Run(string(hold), func(t *testing.T) {
			k := newKubeClient(t, hold)
			bed.Must(t, k.node().Remove(t.Context(), kube.Shared{})) // there is no Node yet
			k.Register()
			blocks := hold == settings.HoldCordon || hold == settings.HoldTaint
			for range 2 {
				k.hold()
				k.WantNode(blocks, "False")
			}
			for range 2 {
				k.release()
				k.WantNode(false, "True")
			}
			if warning := k.hold(); warning != "" {
				t.Errorf("holding a released node again warns that %s", warning)
			}
			k.WantNode(blocks, "False")
			for range 2 {
				bed.Must(t, k.node().Remove(t.Context(), kube.Shared{}))
				k.WantNode(false, afterRemoval)
			}
			if s := k.State(); len(s.Metadata.Annotations) > 0 || s.Condition("Ready").Status != "True" {
				t.Errorf("the Node is not as it was: %+v", s)
			}
		})
	}
}

func TestKubeNeverUndoesACordonThatItCanTellIsSomeoneElses(t *testing.T) {
	t.Parallel()
	for name, history := range map[string]func(*kubeClient){
		"before ours": func(k *kubeClient) { k.Kubectl("cordon") },
		"after they undid ours": func(k *kubeClient) {
			k.hold()
			k.Kubectl("uncordon")
			k.Kubectl("cordon")
		},
		"applied on top of ours": func(k *kubeClient) {
			k.hold()
			k.Write("/node.yaml", "{apiVersion: v1, kind: Node, metadata: {name: "+k.Name+"}, spec: {unschedulable: true}}")
			k.Cluster.Kubectl(k.TB, "apply", "--server-side", "--filename", k.Root+"/node.yaml")
		},
		"by another VM": func(k *kubeClient) {
			other := *k
			other.config.VM = "another-vm"
			other.hold()
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKubeClient(t, settings.HoldCordon)
			k.Register()
			history(k)
			k.release()
			k.WantNode(true, "True")
			if warning := k.hold(); !strings.Contains(warning, "someone else") {
				t.Errorf("the warning is %q", warning)
			}
			bed.Must(t, k.node().Remove(t.Context(), kube.Shared{}))
			k.WantNode(true, "")
		})
	}
}

func TestKubeKeepsTaintsThatOthersWriteMeanwhile(t *testing.T) {
	t.Parallel()
	k := newKubeClient(t, settings.HoldTaint)
	k.Register("gpu:NoExecute")
	if warning := k.hold(); !strings.Contains(warning, "pods may have landed") {
		t.Errorf("the warning is %q", warning)
	}

	want := []string{"gpu:NoExecute"}
	var others sync.WaitGroup
	others.Go(func() {
		for i := range 10 {
			other := k.config
			other.Settings.Taint = fmt.Sprint("other-", i)
			other.Credential = k.Cluster.User(t, "operator", "system:masters").Kubeconfig()
			for _, err := kube.New(other).Hold(t.Context()); err != nil; _, err = kube.New(other).Hold(t.Context()) {
				if !failure.Has(err, failure.KubernetesUnavailable) {
					t.Error(err)
					return
				}
			}
			want = append(want, other.Settings.Taint+":NoSchedule")
		}
	})
	for range 10 {
		bed.Eventually(t, func() error { _, err := k.node().Hold(t.Context()); return err })
		bed.Eventually(t, func() error { return k.node().Release(t.Context(), kube.Shared{}) })
	}
	others.Wait()
	if got := k.State().Taints(); !slices.Equal(got, want) {
		t.Errorf("the taints are %q, want %q", got, want)
	}
}

func TestKubeCreatesTheNodeOnlyWithAllThatTheKubeletWouldRegister(t *testing.T) {
	t.Parallel()
	k := newKubeClient(t, settings.HoldCordon)
	k.wantHoldToFail(failure.KubernetesUnavailable, k.Name, "not registered")
	k.Write("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet --config=/kubelet.yaml --cloud-provider=external --node-labels=pool=gpu\n")
	k.wantHoldToFail(failure.KubernetesUnavailable, "not registered")
	k.Write("/kubelet.yaml", "{kind: KubeletConfiguration, providerID: 'azure:///vm', registerWithTaints: [{key: sku, value: gpu, effect: NoSchedule}]}")

	k.hold()
	s := k.State()
	if want := []string{"sku=gpu:NoSchedule", "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"}; !s.Spec.Unschedulable ||
		!slices.Equal(s.Taints(), want) || s.Metadata.Labels["pool"] != "gpu" || s.Spec.ProviderID != "azure:///vm" {
		t.Fatalf("the Node is %+v", s)
	}
	k.release()
	k.WantNode(false, "True")
}

func TestKubeNamesWhatIsRefusedBeforeItMatters(t *testing.T) {
	t.Parallel()
	t.Run("a kubelet's credential for a taint", func(t *testing.T) {
		k := newKubeClient(t, settings.HoldTaint)
		k.useSecret(k.Kubelet.Kubeconfig())
		k.Register(cluster.StartupTaint)
		k.wantHoldToFail(failure.KubernetesDenied, "system:node:"+k.Name, "patch nodes", "may never change a taint")
	})
	t.Run("a reader, before there is a Node", func(t *testing.T) {
		k := newKubeClient(t, settings.HoldTaint)
		k.useSecret(k.Grant("get", "nodes"))
		k.wantHoldToFail(failure.KubernetesDenied, k.Name+"-helper", "patch nodes", "ClusterRole")
	})
	t.Run("the condition, without the kubelet's credential", func(t *testing.T) {
		k := newKubeClient(t, settings.HoldCondition)
		k.config.Settings.Kubeconfig, k.config.Settings.NodeName = "/nowhere", k.Name
		k.useSecret(k.Grant("get", "nodes"))
		k.wantHoldToFail(failure.KubernetesDenied, "patch nodes/status")
	})
	t.Run("an unknown token", func(t *testing.T) {
		k := newKubeClient(t, settings.HoldTaint)
		k.useSecret(k.Kubelet.KubeconfigWith("token: expired"))
		k.wantHoldToFail(failure.KubernetesDenied, `secret "SECOND"`, "does not accept", "get nodes")
	})
	t.Run("the wrong name", func(t *testing.T) {
		k := newKubeClient(t, settings.HoldCordon)
		k.config.Settings.NodeName = "misspelt"
		k.wantHoldToFail(failure.KubernetesDenied, "get nodes", "kubernetes.nodeName")
	})
	t.Run("a taint that the example's policy does not cover", func(t *testing.T) {
		k := newKubeClient(t, settings.HoldTaint)
		k.config.Settings.Taint = "custom"
		k.Register("custom:NoSchedule")
		k.AwaitPolicy()
		k.wantHoldToFail(failure.HoldFailed, "only remove its own taint", "admission")
	})
}

func TestKubeTaintsWithTheSecondCredentialAloneUntilTheKubeletHasOne(t *testing.T) {
	t.Parallel()
	k := newKubeClient(t, settings.HoldTaint)
	k.config.Settings.NodeName = k.Name
	k.config.Credential = base64.StdEncoding.EncodeToString([]byte(k.config.Credential))
	bed.Must(t, os.Remove(k.Root+cluster.KubeadmKubeconfig))
	k.Register()
	k.hold()
	k.WantNode(true, "")
	k.Join()
	k.hold()
	k.WantNode(true, "False")
}

func TestKubeTellsOfProgressButNeverTakesReadinessBack(t *testing.T) {
	t.Parallel()
	k := newKubeClient(t, settings.HoldCordon)
	k.Register()
	k.hold()
	const longAgo = "2020-01-01T00:00:00Z"
	k.Cluster.Call(t, http.MethodPatch, k.Path+"/status", `{"status": {"conditions": [{"type": "AfterbootReady", "lastTransitionTime": "`+longAgo+`"}]}}`, nil)

	bed.Must(t, k.node().Tell(t.Context(), kube.Progress{Reason: "CommandFailed", Message: "It broke.", Failed: true, Held: true}))
	bed.Must(t, k.node().Tell(t.Context(), kube.Progress{Reason: "Aside", Message: strings.Repeat("é", 100_000)}))
	k.hold()
	want := cluster.Condition{Type: "AfterbootReady", Status: "False", Reason: "CommandFailed", Message: "It broke.", LastTransitionTime: longAgo}
	if got := k.State().Condition("AfterbootReady"); got != want {
		t.Errorf("the condition is %+v, want %+v", got, want)
	}

	k.release()
	bed.Must(t, k.node().Tell(t.Context(), kube.Progress{Reason: "Late", Message: "Overtaken.", Held: true}))
	k.WantNode(false, "True")
	_, events, _ := strings.Cut(strings.Join(strings.Fields(k.Kubectl("describe", "node")), " "), "Events:")
	if !bed.ContainsAll(events, "Warning CommandFailed", "afterboot It broke.", "Normal Aside", "Normal Late") {
		t.Errorf("kubectl describe shows the events %s", events)
	}
}

func TestKubeExamplePolicyLetsTheSecondCredentialChangeOnlyItsTaint(t *testing.T) {
	t.Parallel()
	m := cluster.NewMember(t, t.TempDir())
	m.Register("gpu:NoSchedule")
	m.AwaitPolicy()
	const gpu = `{"key": "gpu", "effect": "NoSchedule"}`
	for patch, allowed := range map[string]bool{
		`{"spec": {"taints": [` + gpu + `, {"key": "` + settings.DefaultTaint + `", "effect": "NoSchedule"}]}}`: true,
		`{"spec": {"taints": [` + gpu + `, {"key": "` + settings.DefaultTaint + `", "effect": "NoExecute"}]}}`:  false,
		`{"spec": {"taints": []}}`:                  false,
		`{"spec": {"unschedulable": true}}`:         false,
		`{"metadata": {"labels": {"a": "b"}}}`:      false,
		`{"metadata": {"annotations": {"a": "b"}}}`: false,
	} {
		if err := m.RehearseAsExample(patch); allowed && err != nil || !allowed && !strings.Contains(fmt.Sprint(err), "Afterboot may") {
			t.Errorf("%s gave %v", patch, err)
		}
	}
}
