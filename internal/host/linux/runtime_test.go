//go:build linux

package linux_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/linux"
	"github.com/afterboot/afterboot/settings"
)

func TestTheRuntimeIsTheOneThatTheMachinesContainersUse(t *testing.T) {
	for _, c := range []struct {
		installed   string
		node        bool
		asked, want settings.Runtime
	}{
		{installed: "ctr docker podman", want: settings.Docker},
		{installed: "ctr docker kubelet", want: settings.Containerd},
		{installed: "ctr docker", node: true, want: settings.Containerd},
		{installed: "ctr podman", want: settings.Containerd},
		{installed: "podman kubelet", want: settings.Podman},
		{installed: "docker podman", asked: settings.Podman, want: settings.Podman},
		{installed: "docker", asked: settings.Containerd},
		{installed: "kubelet"},
	} {
		dir := t.TempDir()
		for program := range strings.FieldsSeq(c.installed) {
			if err := os.WriteFile(filepath.Join(dir, program), nil, 0o755); err != nil {
				t.Fatal(err)
			}
		}
		env := host.Env{"AFTERBOOT_ROOT=" + dir, "AFTERBOOT_RUNTIME_PATH=" + dir}
		got, err := linux.New(env).FindRuntime(c.asked, c.node, env)
		var kind settings.Runtime
		if err == nil {
			kind = got.Kind()
		}
		if kind != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, kind, err)
		}
	}
}
