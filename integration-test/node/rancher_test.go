//go:build integration

package node

import (
	"fmt"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
)

func TestKubernetesFindsTheKubeconfigOfRKE2AndK3s(t *testing.T) {
	t.Parallel()
	for _, distribution := range []string{"rke2", "k3s"} {
		t.Run(distribution, func(t *testing.T) {
			t.Parallel()
			n := cluster.NewOutsider(t)
			agent := "/var/lib/rancher/" + distribution + "/agent/"
			n.Write(agent+"client-kubelet.crt", n.Kubelet.Certificate)
			n.Write(agent+"client-kubelet.key", n.Kubelet.Key)
			n.Write(agent+"kubelet.kubeconfig",
				n.Kubelet.KubeconfigWith(fmt.Sprintf("client-certificate: %[1]sclient-kubelet.crt, client-key: %[1]sclient-kubelet.key", agent)))
			n.Register()

			n.Send(n.Holding("cordon", "steps: [{name: only, run: 'mark; hold'}]"))
			n.AwaitMarks("only")
			n.WantHeld()
			n.Release()
			bed.WantSuccess(t, n.Finish())
			n.WantServing()
		})
	}
}
