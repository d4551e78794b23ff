//go:build windows

package windows

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"

	"github.com/afterboot/afterboot/internal/text"
)

const (
	aksFolder      = `C:\k`
	kubeletFolder  = `C:\var\lib\kubelet`
	kubeletService = `SYSTEM\CurrentControlSet\Services\kubelet`
)

func (*machine) HoldKubelet() (running bool, err error) {
	return false, fmt.Errorf("%w: a Windows node's provisioning fails unless its kubelet starts", errors.ErrUnsupported)
}

func (*machine) KubeletHeld() bool { return false }

// ReleaseKubelet has no hold to undo, and leaves the kubelet to the scripts that prepare its network and start it.
func (*machine) ReleaseKubelet() (installed bool, err error) {
	return kubeletServiceCommand() != nil, nil
}

// Kubeconfigs returns where kubeadm, RKE2 and AKS keep the kubelet's.
// AKS comes last, since other installers keep an administrator's kubeconfig in its place.
func (*machine) Kubeconfigs() []string {
	return []string{`C:\etc\kubernetes\kubelet.conf`, `C:\var\lib\rancher\rke2\agent\kubelet.kubeconfig`, aksFolder + `\config`}
}

// CheckKubeconfig matters because any user may make a folder in the root of a drive.
func (m *machine) CheckKubeconfig(path string) error {
	file, err := m.openTrusted(path)
	if err != nil {
		return err
	}
	return file.Close()
}

func (m *machine) KubeletCommand() []string {
	if command := m.aksKubeletCommand(); command != nil {
		return command
	}
	return kubeletServiceCommand()
}

// aksKubeletCommand reads the file from which AKS's script takes the kubelet's flags. That script adds only paths to them.
func (m *machine) aksKubeletCommand() []string {
	file, err := m.openTrusted(aksFolder + `\kubeclusterconfig.json`)
	if err != nil {
		return nil
	}
	defer file.Close()
	var config struct {
		Kubernetes struct {
			Kubelet struct {
				NodeLabels string
				ConfigArgs []string
			}
		}
	}
	content, err := io.ReadAll(file)
	if err == nil {
		content, err = text.ToUTF8(content)
	}
	kubelet := &config.Kubernetes.Kubelet
	if err != nil || json.Unmarshal(content, &config) != nil || len(kubelet.ConfigArgs) == 0 {
		return nil
	}
	return splitCommand(aksFolder + `\kubelet.exe ` + strings.Join(kubelet.ConfigArgs, " ") + " --node-labels=" + kubelet.NodeLabels)
}

// kubeletServiceCommand returns what the service starts, which may be a wrapper. It is nil if there is no such service.
func kubeletServiceCommand() []string {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, kubeletService, registry.QUERY_VALUE)
	if err != nil {
		return nil
	}
	defer key.Close()
	line, _, err := key.GetStringValue("ImagePath")
	if err == nil {
		line, err = registry.ExpandString(line)
	}
	if err != nil {
		return nil
	}
	return splitCommand(line)
}

func splitCommand(line string) []string {
	command, _ := windows.DecomposeCommandLine(line) // it is nil for a line with a NUL
	return command
}

// RunsPods cannot see which pod a container belongs to, so it goes by the kubelet's folders too. Those outlast a reboot.
func (m *machine) RunsPods() bool {
	// The first is containerd's, one for each pod. The second runs in each of Docker's containers.
	isContainer := func(p process) bool { return p.runs("containerd-shim-runhcs-v1.exe") || p.runs("CExecSvc.exe") }
	return slices.ContainsFunc(processes(), isContainer) && !m.hasOnlyStaticPods()
}

// hasOnlyStaticPods is false in doubt. The API server gives a pod a UUID, and a static pod's id is a hash with no dashes.
func (m *machine) hasOnlyStaticPods() bool {
	pods, err := os.ReadDir(m.Path(filepath.Join(kubeletFolder, "pods")))
	return err == nil && !slices.ContainsFunc(pods, func(pod os.DirEntry) bool {
		return strings.Contains(pod.Name(), "-") && uuid.Validate(pod.Name()) == nil
	})
}
