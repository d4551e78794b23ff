//go:build integration

package pool

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

// Node is a guest with a kubelet, and its Node in the cluster.
type Node struct {
	nspawn.VM
	*cluster.Node

	pool  *Pool
	agent agent
}

// The guests share the tests' network, so pods use the host's, and the kubelet opens no port.
// Their cgroups have no controllers, so nothing is limited or measured.
const (
	containerdConfig = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + image + `"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
containerd.snapshotter = "native"
`
	kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: ` + staticPods + `
enableServer: false
healthzPort: 0
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {}
imageGCHighThresholdPercent: 100
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
resolvConf: ""
`
	networkConfig = `{"cniVersion": "0.3.1", "name": "loopback", "type": "loopback"}`
	staticPods    = "/etc/kubernetes/manifests"
)

const (
	// containerdUnit kills its shims with it, since a shutdown would wait 90 s for them.
	containerdUnit = `[Service]
Type=notify
ExecStart=/usr/bin/containerd
Delegate=yes
KillMode=mixed
StandardOutput=append:/var/log/containerd.log

[Install]
WantedBy=multi-user.target
`
	kubeletUnit = `[Unit]
After=containerd.service
StartLimitIntervalSec=0

[Service]
ExecStartPre=ln -sf /dev/console /dev/kmsg
ExecStart=/usr/bin/kubelet --config=/etc/kubernetes/kubelet.yaml --kubeconfig=` + cluster.KubeadmKubeconfig + ` --node-labels=pool=%s
Restart=always
RestartSec=10
StandardOutput=append:/var/log/kubelet.log

[Install]
WantedBy=multi-user.target
`
)

// kubeletSysctls are what a kubelet sets unless it finds them so. They are the whole machine's, and
// read-only in a guest, so the kubelet is shown plain files in their place.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// bootNode calls prepare before the guest is switched on.
func (p *Pool) bootNode(prepare func(*Node)) *Node {
	vm := nspawn.NewVM(p.t)
	member := cluster.NewMember(p.t, vm.Root)
	member.Join()
	n := &Node{VM: vm, Node: member.Node, pool: p}
	n.Options = []string{"--system-call-filter=add_key keyctl bpf"}
	n.setIdentity()
	n.installKubelet()
	n.installWitness()
	prepare(n)
	n.Boot()
	n.Run(`systemctl enable --now containerd witness
		ctr --namespace k8s.io images import --snapshotter native ` + imageArchive + `
		systemctl enable --now kubelet`)
	return n
}

// setIdentity tells the guest apart from the others, which have the same image and the same hardware.
func (n *Node) setIdentity() {
	const hardwareID = "/sys/class/dmi/id/product_uuid"
	id := uuid.NewString()
	n.WriteFile("/etc/machine-id", strings.ReplaceAll(id, "-", "")+"\n")
	if bed.Exists(hardwareID) {
		n.WriteFile("/probe/product_uuid", id+"\n")
		n.show(n.Root+"/probe/product_uuid", hardwareID)
	}
	n.WriteFile("/etc/hostname", n.Name+"\n")
	n.WriteFile("/etc/hosts", "127.0.0.1 localhost\n")
}

func (n *Node) installKubelet() {
	runtime := bed.Component(n.T, "containers")
	for _, program := range []string{"containerd", "containerd-shim-runc-v2", "ctr", "runc"} {
		n.show(filepath.Join(runtime, "usr/bin", program), "/usr/bin/"+program)
	}
	n.show(filepath.Join(runtime, "usr/lib/cni"), "/opt/cni/bin")
	n.show(filepath.Join(bed.Component(n.T, "kubernetes"), "bin/kubelet"), "/usr/bin/kubelet")
	var binds []string // not BindReadOnlyPaths, which would hide the volumes that the kubelet mounts
	for name, value := range kubeletSysctls {
		n.WriteFile("/probe/sysctls/"+name, value+"\n")
		binds = append(binds, fmt.Sprintf("ExecStartPre=mount --bind /probe/sysctls/%s /proc/sys/%[1]s", name))
	}
	n.WriteFile(nspawn.UnitsDir+"kubelet.service.d/sysctls.conf", "[Service]\n"+strings.Join(binds, "\n"))
	n.WriteFile("/etc/containerd/config.toml", containerdConfig)
	n.WriteFile("/etc/cni/net.d/loopback.conf", networkConfig)
	n.WriteFile("/etc/kubernetes/kubelet.yaml", kubeletConfig)
	n.WriteFile(nspawn.UnitsDir+"containerd.service", containerdUnit)
	n.WriteFile(nspawn.UnitsDir+"kubelet.service", fmt.Sprintf(kubeletUnit, n.pool.Name))
	bed.Must(n.T, os.Mkdir(n.Root+staticPods, 0o755))
	writeImage(n.T, n.Root+imageArchive)
	n.T.Cleanup(func() {
		if n.T.Failed() {
			log, _ := os.ReadFile(n.Root + "/var/log/kubelet.log")
			n.T.Logf("the end of the kubelet's log on %s:\n%s", n.Name, log[max(0, len(log)-2000):])
		}
	})
}

// show lets the guest read one of the machine's files.
func (n *Node) show(source, target string) {
	n.Options = append(n.Options, "--bind-ro="+source+":"+target)
}

// AwaitReady waits until the kubelet is Ready and the scheduler may use the Node.
func (n *Node) AwaitReady() {
	n.T.Helper()
	bed.Eventually(n.T, func() error {
		s, err := n.Read()
		if err != nil {
			return err
		}
		if s.Condition("Ready").Status != "True" || s.Spec.Unschedulable || len(s.Spec.Taints) > 0 {
			return fmt.Errorf("the Node is %+v", s)
		}
		return nil
	})
}

// MakeControlPlane gives the Node the label and the taint that kubeadm would.
func (n *Node) MakeControlPlane() {
	const role = "node-role.kubernetes.io/control-plane"
	n.pool.Kubectl("label", "node", n.Name, role+"=")
	n.pool.Kubectl("taint", "node", n.Name, role+":NoSchedule")
}

// WantServing waits until the Node is schedulable and Ready, and has AfterbootHealthy with this status.
func (n *Node) WantServing(healthy string) {
	n.T.Helper()
	n.AwaitCondition("AfterbootHealthy", healthy)
	n.AwaitReady()
}

// AwaitCondition waits until the Node has a condition with this status, and returns it.
func (n *Node) AwaitCondition(kind, status string) cluster.Condition {
	n.T.Helper()
	var c cluster.Condition
	bed.EventuallyAfter(n.T, kubeletGrace, func() error {
		c = n.State().Condition(kind)
		if c.Status != status {
			return fmt.Errorf("want %s=%s on %s, got %+v", kind, status, n.Name, c)
		}
		return nil
	})
	return c
}

// kubeletGrace is how long the controller manager lets a kubelet be silent.
const kubeletGrace = 50 * time.Second
