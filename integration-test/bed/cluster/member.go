//go:build integration

package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/settings"
)

// What kubeadm and the examples give a node.
const (
	KubeadmKubeconfig = "/etc/kubernetes/kubelet.conf"
	KubeletPEM        = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	StartupTaint      = settings.DefaultTaint + ":NoSchedule"
)

// Member is a machine's side of the shared cluster: its Node, and the files that a kubelet keeps under root.
type Member struct {
	*Node
	TB      testing.TB
	Cluster *Cluster
	Root    string
}

// NewMember names a Node, and does not register it.
func NewMember(tb testing.TB, root string) Member {
	c := Shared(tb)
	return Member{Node: c.NewNode(tb), TB: tb, Cluster: c, Root: root}
}

func (m Member) Write(path, content string) {
	bed.Must(m.TB, os.MkdirAll(filepath.Dir(m.Root+path), 0o755))
	bed.Must(m.TB, os.WriteFile(m.Root+path, []byte(content), 0o600))
}

// Join leaves the kubelet's credential as kubeadm does.
func (m Member) Join() {
	m.WriteKubeconfig()
	m.WriteCertificate()
}

// WriteKubeconfig leaves a kubeconfig that names KubeletPEM.
func (m Member) WriteKubeconfig() {
	m.Write(KubeadmKubeconfig, m.Kubelet.KubeconfigWith("client-certificate: "+KubeletPEM+", client-key: "+KubeletPEM))
}

// WriteCertificate leaves the kubelet's certificate and key.
func (m Member) WriteCertificate() { m.Write(KubeletPEM, m.Kubelet.Certificate+m.Kubelet.Key) }

// Kubectl runs a command on the Node.
func (m Member) Kubectl(args ...string) string {
	m.TB.Helper()
	return m.Cluster.Kubectl(m.TB, append(args, m.Name)...)
}

// Grant returns the kubeconfig of a new user who may do one thing.
func (m Member) Grant(verb, resource string) string {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	name := m.Name + "-helper"
	m.Cluster.Call(m.TB, http.MethodPost, rbac+"clusterroles",
		fmt.Sprintf(`{"metadata": {"name": %q}, "rules": [{"apiGroups": [""], "verbs": [%q], "resources": [%q]}]}`, name, verb, resource), nil)
	m.Cluster.Call(m.TB, http.MethodPost, rbac+"clusterrolebindings",
		fmt.Sprintf(`{"metadata": {"name": %[1]q}, "roleRef": {"kind": "ClusterRole", "name": %[1]q}, "subjects": [{"kind": "User", "name": %[1]q}]}`, name), nil)
	bed.Eventually(m.TB, func() error {
		var review struct{ Status struct{ Allowed bool } }
		m.Cluster.Call(m.TB, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews",
			fmt.Sprintf(`{"spec": {"user": %q, "resourceAttributes": {"verb": %q, "resource": %q}}}`, name, verb, resource), &review)
		if !review.Status.Allowed {
			return errors.New("the role is not in force")
		}
		return nil
	})
	return m.Cluster.User(m.TB, name).Kubeconfig()
}

// RehearseAsExample tries a patch of the Node under the name of the example's service account.
func (m Member) RehearseAsExample(patch string) error {
	return m.Cluster.User(m.TB, "system:serviceaccount:kube-system:afterboot").Call(m.TB, http.MethodPatch, m.Path+"?dryRun=All", patch)
}

// AwaitPolicy waits for the example's admission policy, which the API server takes a moment to load.
func (m Member) AwaitPolicy() {
	bed.Eventually(m.TB, func() error {
		if err := m.RehearseAsExample(`{"spec": {"unschedulable": true}}`); !strings.Contains(fmt.Sprint(err), "Afterboot may") {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})
}

// NodeIs checks whether the Node is cordoned or has Afterboot's taint, and the status of AfterbootReady.
func (m Member) NodeIs(blocked bool, ready string) error {
	s := m.State()
	if (s.Spec.Unschedulable || slices.Contains(s.Taints(), StartupTaint)) != blocked || s.Condition("AfterbootReady").Status != ready {
		return fmt.Errorf("want blocked %t and AfterbootReady %q, but the Node is %+v", blocked, ready, s)
	}
	return nil
}

// WantNode ends the test unless NodeIs agrees.
func (m Member) WantNode(blocked bool, ready string) {
	m.TB.Helper()
	bed.Must(m.TB, m.NodeIs(blocked, ready))
}

// WantHeld checks that the Node is held, and that the scheduler leaves a pod pending.
func (m Member) WantHeld() {
	m.TB.Helper()
	m.WantNode(true, "False")
	m.WantPending()
}

// WantServing checks that the Node is released, and that the scheduler binds a pod to it.
func (m Member) WantServing() {
	m.TB.Helper()
	m.WantNode(false, "True")
	m.WantBound()
}

// AwaitEvent waits for an Event whose "Type Reason: message" has every phrase.
func (m Member) AwaitEvent(phrases ...string) {
	m.TB.Helper()
	bed.Eventually(m.TB, func() error {
		if events := m.Events(); !slices.ContainsFunc(events, func(e string) bool { return bed.ContainsAll(e, phrases...) }) {
			return fmt.Errorf("no event has %q: %q", phrases, events)
		}
		return nil
	})
}
