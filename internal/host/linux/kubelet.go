//go:build linux

package linux

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/linux/unit"
)

const kubeletService = "kubelet.service"

// A condition, unlike a dependency, blocks nobody: `systemctl start kubelet` returns at once and boot goes on.
const kubeletDropIn = `# Written by Afterboot, which removes it once its last step has succeeded. See: afterboot status
[Unit]
ConditionPathExists=!/
`

// Kubeconfigs returns where AKS, kubeadm, RKE2 and k3s keep the kubelet's.
func (*machine) Kubeconfigs() []string {
	return []string{
		"/var/lib/kubelet/kubeconfig",
		"/etc/kubernetes/kubelet.conf",
		"/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		"/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
	}
}

// CheckKubeconfig takes any, as only root can make the folders of those places.
func (*machine) CheckKubeconfig(string) error { return nil }

func (m *machine) kubeletHold() string {
	return m.Path(filepath.Join(unitDir, kubeletService+".d", "90-afterboot-hold.conf"))
}

func (m *machine) HoldKubelet() (running bool, err error) {
	if !m.hasSystemd() {
		return false, fmt.Errorf("%w: it does not run systemd", host.ErrNoServiceManager)
	}
	if err := durable.MkdirAll(filepath.Dir(m.kubeletHold()), 0o755); err != nil {
		return false, err
	}
	if err := durable.WriteFile(m.kubeletHold(), []byte(kubeletDropIn), 0o644); err != nil {
		return false, err
	}
	if err := m.reloadUnits(); err != nil {
		return false, err
	}
	state, _ := m.systemctl("is-active", kubeletService)
	return state == "active", nil
}

func (m *machine) KubeletHeld() bool { return durable.Exists(m.kubeletHold()) }

func (m *machine) ReleaseKubelet() (installed bool, err error) {
	if err := durable.Remove(m.kubeletHold()); err != nil {
		return false, err
	}
	_ = os.Remove(filepath.Dir(m.kubeletHold())) // unless others have drop-ins there
	if err := m.reloadUnits(); err != nil || !m.hasSystemd() {
		return false, err
	}
	if state, _ := m.systemctl("show", "--property=LoadState", kubeletService); state == "LoadState=not-found" {
		return false, nil
	}
	_, err = m.systemctl("start", "--no-block", kubeletService)
	return true, err
}

func (m *machine) KubeletCommand() []string { return unit.Command(kubeletService, m.Path) }
