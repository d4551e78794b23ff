//go:build integration

package integration

import (
	"fmt"
	"testing"
)

func TestKubernetesFindsTheKubeconfigOfRKE2AndK3s(t *testing.T) {
	t.Parallel()
	for _, distribution := range []string{"rke2", "k3s"} {
		t.Run(distribution, func(t *testing.T) {
			t.Parallel()
			n := newOutsider(t)
			agent := "/var/lib/rancher/" + distribution + "/agent/"
			n.write(agent+"client-kubelet.crt", n.Kubelet.Certificate)
			n.write(agent+"client-kubelet.key", n.Kubelet.Key)
			n.write(agent+"kubelet.kubeconfig",
				n.Kubelet.KubeconfigWith(fmt.Sprintf("client-certificate: %[1]sclient-kubelet.crt, client-key: %[1]sclient-kubelet.key", agent)))
			n.Register()

			n.send(n.holding("cordon", "steps: [{name: only, run: 'mark; hold'}]"))
			n.awaitMarks("only")
			n.wantHeld()
			n.release()
			wantSuccess(t, n.finish())
			n.wantServing()
		})
	}
}
