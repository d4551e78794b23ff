//go:build integration

package node

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/node/kube"
	"github.com/afterboot/afterboot/settings"
)

// These tests call package kube itself, for what the real API server says of pods and of a Node's past.

var replica = cluster.PodOptions{Controller: "ReplicaSet"}

func tolerating(tolerations string) cluster.PodOptions {
	return cluster.PodOptions{Controller: "ReplicaSet", Tolerations: "[" + tolerations + "]"}
}

func wantPods(t *testing.T, got []kube.Pod, err error, want ...cluster.Pod) {
	t.Helper()
	bed.Must(t, err)
	isListed := func(p cluster.Pod) bool {
		return slices.ContainsFunc(got, func(listed kube.Pod) bool { return listed.Name == p.Name })
	}
	if len(got) != len(want) || slices.ContainsFunc(want, func(p cluster.Pod) bool { return !isListed(p) }) {
		t.Fatalf("the pods are %v, want %v", got, want)
	}
}

func TestKubeListsOrdinaryPodsAndThoseThatBeatTheHold(t *testing.T) {
	t.Parallel()
	for hold, key := range map[settings.Hold]string{
		settings.HoldCordon: "node.kubernetes.io/unschedulable", settings.HoldTaint: settings.DefaultTaint, settings.HoldCondition: "readiness.k8s.io/afterboot",
	} {
		t.Run(string(hold), func(t *testing.T) {
			k := newKubeClient(t, hold)
			if hold == settings.HoldCordon {
				k.Register("gpu:NoSchedule")
			} else {
				k.Register("gpu:NoSchedule", key+":NoSchedule")
			}
			k.hold()
			k.AddPod(cluster.PodOptions{Controller: "DaemonSet"})
			k.AddPod(cluster.PodOptions{Static: true})
			k.AddPod(cluster.PodOptions{Controller: "Job", Finished: true})
			intruders := []cluster.Pod{
				k.AddPod(cluster.PodOptions{}),
				k.AddPod(tolerating(`{"key": "gpu", "operator": "Exists"}`)),
				k.AddPod(tolerating(`{"operator": "Exists", "effect": "NoExecute"}`)),
				k.AddPod(tolerating(`{"key": "` + key + `", "value": "other"}`)),
			}
			welcome := []cluster.Pod{
				k.AddPod(tolerating(`{"operator": "Exists"}`)),
				k.AddPod(tolerating(`{"key": "` + key + `", "effect": "NoSchedule"}`)),
			}
			pods, err := k.node().Pods(t.Context())
			wantPods(t, pods, err, slices.Concat(intruders, welcome)...)
			pods, err = k.node().Intruders(t.Context())
			wantPods(t, pods, err, intruders...)
		})
	}
}

func TestKubeTellsAnObjectionToAnEvictionFromAFault(t *testing.T) {
	t.Parallel()
	k := newKubeClient(t, settings.HoldCordon)
	k.Register()
	free, gone, guarded, twice := k.AddPod(replica), k.AddPod(replica), k.AddPod(replica), k.AddPod(replica)
	twice.Protect()
	twice.Protect()
	want := map[string]string{guarded.Name: guarded.Protect().Name, twice.Name: "more than one PodDisruptionBudget"}
	pods, err := k.node().Pods(t.Context())
	wantPods(t, pods, err, free, gone, guarded, twice)
	gone.Delete()

	bed.Eventually(t, func() error { // NodeRestriction takes a moment to learn of a pod, and until then does not find it
		answers, err := k.node().Evict(t.Context(), pods)
		for _, answer := range answers {
			said, phrase := string(answer.Objection), want[answer.Pod.Name]
			if (said == "") != (phrase == "") || !strings.Contains(said, phrase) {
				return fmt.Errorf("the objection for %s is %q, want %q", answer.Pod, said, phrase)
			}
		}
		if err == nil && free.Stays() {
			return errors.New("the pod with no budget stays")
		}
		return err
	})
	pods, err = k.node().Pods(t.Context())
	wantPods(t, pods, err, guarded, twice)
}

func TestKubeSeesWhetherANodeWasBornHeld(t *testing.T) {
	t.Parallel()
	const rule = "readiness.k8s.io/afterboot:NoSchedule"
	nothing := func(*kubeClient) {}
	for name, c := range map[string]struct {
		hold    settings.Hold
		taints  []string
		history func(*kubeClient)
		marked  bool
	}{
		"a control plane":        {settings.HoldCordon, []string{"node-role.kubernetes.io/control-plane:NoSchedule"}, nothing, false},
		"the startup taint":      {settings.HoldTaint, []string{cluster.StartupTaint}, nothing, true},
		"Afterboot's cordon":     {settings.HoldCordon, nil, func(k *kubeClient) { k.hold() }, true},
		"someone else's cordon":  {settings.HoldCordon, nil, func(k *kubeClient) { k.hold(); k.Kubectl("uncordon"); k.Kubectl("cordon") }, false},
		"a readiness rule":       {settings.HoldCondition, []string{rule}, nothing, true},
		"another readiness rule": {settings.HoldCondition, []string{rule}, (*kubeClient).release, false},
	} {
		t.Run(name, func(t *testing.T) {
			k := newKubeClient(t, c.hold)
			k.Register(c.taints...)
			c.history(k)
			k.Age(time.Hour)
			sight, err := k.node().Look(t.Context())
			if bed.Must(t, err); sight.Marked != c.marked || sight.Age.Truncate(10*time.Minute) != time.Hour || !sight.Ready {
				t.Errorf("the Node is seen as %+v", sight)
			}
		})
	}
}

func TestKubeReadsTheKubeletsHeartbeat(t *testing.T) {
	t.Parallel()
	k := newKubeClient(t, settings.HoldCordon)
	k.Register()
	const renewed = "2026-03-01T12:00:00.000000Z"
	for _, want := range []string{"", renewed} {
		if want != "" {
			bed.Must(t, k.Kubelet.Call(t, http.MethodPost, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases",
				`{"metadata": {"name": "`+k.Name+`"}, "spec": {"renewTime": "`+renewed+`"}}`))
		}
		if got, err := k.node().Heartbeat(t.Context()); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestKubeWritesHealthOnlyWhenItChangesAndRemovesIt(t *testing.T) {
	t.Parallel()
	k := newKubeClient(t, settings.HoldCordon)
	k.Register()
	k.release()
	failed := kube.Health{Reason: "CommandFailed", Message: "It broke."}
	version := func() string { return k.Kubectl("get", "--output=jsonpath={.metadata.resourceVersion}", "node") }
	bed.Must(t, k.node().ShowHealth(t.Context(), failed))
	k.Age(time.Hour) // so that a second write would differ in its time
	before := version()
	bed.Must(t, k.node().ShowHealth(t.Context(), failed))
	if c := k.State().Condition("AfterbootHealthy"); c.Status != "False" || c.Message != failed.Message || version() != before {
		t.Errorf("the condition is %+v, and the Node went from version %s to %s", c, before, version())
	}
	k.WantNode(false, "True")

	bed.Must(t, k.node().Remove(t.Context(), kube.Shared{}))
	if c := k.State().Condition("AfterbootHealthy"); c != (cluster.Condition{}) {
		t.Errorf("removal left %+v", c)
	}
}
