package kube

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/afterboot/afterboot/integration-test/bed/mutate"
	"github.com/afterboot/afterboot/internal/host/linux/unit"
)

// FuzzRegistration takes a unit, its environment file and the kubelet's configuration, with | between them.
// A Node may come only of a unit that starts a kubelet, and its taints only of what the files say.
func FuzzRegistration(f *testing.F) {
	const unit = "[Service]\nEnvironment=\"A=--node-labels=a=b\"\nEnvironmentFile=-/env\nExecStart=/bin/kubelet $A \\\n --config=/config ${B}|"
	const config = "|kind: KubeletConfiguration\nregisterWithTaints: [{key: gpu, effect: NoSchedule}]\n"
	mutate.Add(f, 200, unit+"# none\nB="+config, unit+"B='--register-with-taints=spot=yes:NoExecute'"+config)
	dir := f.TempDir()
	path := func(name string) string { return filepath.Join(dir, strings.ReplaceAll(name, "/", "_")) }
	if err := os.Mkdir(path("/etc/systemd/system"), 0o700); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		parts := append(strings.SplitN(string(data), "|", 3), "", "")
		for i, file := range []string{filepath.Join(path("/etc/systemd/system"), "kubelet.service"), path("/env"), path("/config")} {
			if err := os.WriteFile(file, []byte(parts[i]), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		locate := func(name string) string { return path("/" + strings.TrimPrefix(name, "/")) }
		n, known := Config{Path: locate, Kubelet: unitFiles(locate)}.findKubelet().registration()
		if !known {
			if parts[0]+"|" == unit && "|"+parts[2] == config && parts[1] == "# none\nB=" {
				t.Error("the seed is in doubt")
			}
			return
		}
		if !strings.Contains(parts[0], "ExecStart") {
			t.Errorf("got %+v", n)
		}
		for _, taint := range n.Spec.Taints {
			for _, c := range taint.Key {
				if c != utf8.RuneError && !strings.ContainsRune(string(data)+" node.cloudprovider.kubernetes.io/uninitialized", c) && !strings.ContainsAny(parts[2], `\!`) {
					t.Errorf("the files do not hold %q", taint.Key)
				}
			}
		}
	})
}

// unitFiles is a kubelet whose unit is where the function puts it.
type unitFiles func(string) string

func (u unitFiles) KubeletCommand() []string   { return unit.Command("kubelet.service", u) }
func (unitFiles) Kubeconfigs() []string        { return nil }
func (unitFiles) CheckKubeconfig(string) error { return nil }
