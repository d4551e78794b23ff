package kube

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/afterboot/afterboot/integration-test/bed/native"
	"github.com/afterboot/afterboot/internal/host"
)

const unitPath = "/etc/systemd/system/kubelet.service"

// disk maps host paths to their content.
type disk map[string]string

// config writes the files under a new root.
func (d disk) config(t *testing.T) Config {
	t.Helper()
	m := native.Machine(host.Env{"AFTERBOOT_ROOT=" + t.TempDir()})
	for path, content := range d {
		if err := os.MkdirAll(filepath.Dir(m.Path(path)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(m.Path(path), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Config{Kubelet: native.Pick[host.KubeletSetup](m, withUnit{m}), Path: m.Path, Getenv: m.Env().Get, Authorities: m.Authorities}
}

// withUnit lets the same files give the kubelet's command on Windows.
type withUnit struct{ host.Machine }

func (w withUnit) KubeletCommand() []string { return unitFiles(w.Path).KubeletCommand() }

func starting(args string) string { return "[Service]\nExecStart=/usr/bin/kubelet " + args + "\n" }

func TestTheRegistrationIsReadFromTheKubeletsUnit(t *testing.T) {
	const configured = "kind: KubeletConfiguration\nregisterWithTaints: [{key: file, effect: NoExecute}]\n"
	for name, c := range map[string]struct {
		disk   disk
		labels map[string]string
		spec   nodeSpec
	}{
		"nothing to register": {disk: disk{unitPath: starting("")}},
		"as AKS lays it out": {
			disk: disk{
				unitPath: "[Service]\nEnvironmentFile=/etc/default/kubelet\nExecStartPre=/bin/true\nExecStart=/usr/local/bin/kubelet \\\n" +
					"  --enable-server \\\n# --register-node=false \\\n  --node-labels=\"${KUBELET_NODE_LABELS}\" \\\n  $UNSET $KUBELET_FLAGS\n",
				"/etc/default/kubelet": "KUBELET_FLAGS=--cloud-provider=external --eviction-hard=nodefs.available<10% " +
					"--register-with-taints=sku=gpu:NoSchedule,spot:NoExecute\nKUBELET_NODE_LABELS=agentpool=gpu,example.com/empty=\n",
			},
			labels: map[string]string{"agentpool": "gpu", "example.com/empty": ""},
			spec: nodeSpec{Taints: []taint{
				{Key: "sku", Value: "gpu", Effect: noSchedule},
				{Key: "spot", Effect: noExecute},
				{Key: "node.cloudprovider.kubernetes.io/uninitialized", Value: "true", Effect: noSchedule},
			}},
		},
		"as kubeadm lays it out": {
			disk: disk{
				"/lib/systemd/system/kubelet.service": starting("--provider-id=replaced"),
				"/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": "[Service]\nEnvironment=\"CONFIG=--config=/config.yaml\" \"EXTRA=--node-labels=lost=yes\"\n" +
					"EnvironmentFile=-/flags.env\nEnvironmentFile=-/missing\nExecStart=\nExecStart=/usr/bin/kubelet $CONFIG $KUBEADM $EXTRA\n",
				"/flags.env":   "KUBEADM=\"--node-labels a=1 --v=2\"\nEXTRA='--node_labels=b=2'\n",
				"/config.yaml": configured + "providerID: azure:///vm\n",
			},
			labels: map[string]string{"a": "1", "b": "2"},
			spec:   nodeSpec{Taints: []taint{{Key: "file", Effect: noExecute}}, ProviderID: "azure:///vm"},
		},
		"a flag beats the file": {
			disk: disk{unitPath: starting("--config /c --register-with-taints flag:NoSchedule"), "/c": configured},
			spec: nodeSpec{Taints: []taint{{Key: "flag", Effect: noSchedule}}},
		},
		"a drop-in beats the file": {
			disk: disk{
				unitPath: starting("--config=/c --config-dir=/d"), "/c": configured, "/d/notes.txt": "{",
				"/d/1.conf": "{\n\t\"kind\": \"KubeletConfiguration\",\n\t\"registerWithTaints\": [{\"key\": \"json\", \"effect\": \"NoSchedule\"}]\n}",
			},
			spec: nodeSpec{Taints: []taint{{Key: "json", Effect: noSchedule}}},
		},
		"the administrator's drop-in hides the package's": {
			disk: disk{
				unitPath: starting("$ARGS"), unitPath + ".d/1.conf": "Environment=ARGS=--provider-id=etc",
				"/lib/systemd/system/kubelet.service.d/1.conf": "ExecStart=",
			},
			spec: nodeSpec{ProviderID: "etc"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, known := c.disk.config(t).findKubelet().registration()
			if !known {
				t.Fatal("it is not known")
			}
			if diff := cmp.Diff(&node{Metadata: metadata{Labels: c.labels}, Spec: c.spec}, got, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestARegistrationInAnyDoubtIsUnknown(t *testing.T) {
	for name, d := range map[string]disk{
		"no unit":                    {"/var/lib/kubelet/config.yaml": "kind: KubeletConfiguration"},
		"only a drop-in":             {unitPath + ".d/1.conf": starting("")},
		"a wrapper":                  {unitPath: "ExecStart=/opt/start-kubelet.sh"},
		"a masked unit":              {unitPath: "", "/lib/systemd/system/kubelet.service": starting("")},
		"a missing environment file": {unitPath: starting("$A") + "EnvironmentFile=/env"},
		"a pattern of such files":    {unitPath: starting("$A") + "EnvironmentFile=-/env.d/*"},
		"a value over several lines": {unitPath: starting("$A") + "EnvironmentFile=/env", "/env": "A=\"--v=2\n--node-labels=a=b\""},
		"an escape":                  {unitPath: starting(`--node-labels=a\x3db`)},
		"a specifier":                {unitPath: starting("--provider-id=vm://%H")},
		"a missing configuration":    {unitPath: starting("--config=/c")},
		"an empty configuration":     {unitPath: starting("--config=/c"), "/c": ""},
		"a missing drop-in folder":   {unitPath: starting("--config-dir=/d")},
		"a taint without an effect":  {unitPath: starting("--register-with-taints=a=b")},
		"no registration, by flag":   {unitPath: starting("--register-node=false")},
		"no registration, by file":   {unitPath: starting("--config=/c"), "/c": "kind: KubeletConfiguration\nregisterNode: false"},
		"a cordon of the kubelet's":  {unitPath: starting("--register-schedulable=false")},
		"variables from the manager": {unitPath: starting("$A") + "PassEnvironment=A"},
	} {
		if got, known := d.config(t).findKubelet().registration(); known {
			t.Errorf("with %s it is %+v", name, got)
		}
	}
}
