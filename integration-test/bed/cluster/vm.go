//go:build integration

package cluster

import (
	"fmt"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// VM is a simulated VM that belongs to the real cluster.
type VM struct {
	bed.VM
	Member
}

// NewOutsider has neither a kubeconfig nor a Node yet.
func NewOutsider(t *testing.T) VM {
	v := bed.NewVM(t)
	return VM{VM: v, Member: NewMember(t, v.Machine.Root)}
}

// NewVM has the kubelet's credential, and a Node with these taints.
func NewVM(t *testing.T, taints ...string) VM {
	n := NewOutsider(t)
	n.Join()
	n.Register(taints...)
	return n
}

// Holding returns settings with this hold, and for a taint the example's credential.
func (n VM) Holding(hold, rest string) bed.Settings {
	if hold != "taint" {
		return bed.Settings{Public: "kubernetes: {hold: " + hold + "}\n" + rest}
	}
	return Tainting(n.Cluster.ReleaseKubeconfig(n.T), rest)
}

// Tainting returns settings that hold by a taint, with this kubeconfig as the credential.
func Tainting(kubeconfig, rest string) bed.Settings {
	return bed.Settings{
		Public:    "kubernetes: {hold: taint, kubeconfigSecret: SECOND}\n" + rest,
		Protected: fmt.Sprintf("secrets: {SECOND: %q}", kubeconfig),
	}
}

// Answer runs `afterboot signal`, which must succeed.
func (n VM) Answer(args ...string) {
	n.T.Helper()
	command := n.Machine.Command(n.T.Context(), n.Machine.Path("usr/local/bin/afterboot"), append([]string{"signal"}, args...)...)
	if output, err := command.CombinedOutput(); err != nil {
		n.T.Fatalf("afterboot signal: %v: %s", err, output)
	}
}
