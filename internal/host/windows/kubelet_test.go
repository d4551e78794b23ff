//go:build windows

package windows

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/settings"
)

func TestPodsRunIfAContainerDoesAndTheKubeletHasNotOnlyStaticOnes(t *testing.T) {
	d := newDisk(t)
	if d.RunsPods() {
		t.Skip("this machine runs containers")
	}
	program, err := os.ReadFile(filepath.Join(systemRoot(), `System32\cmd.exe`))
	d.must(err)
	d.must(d.write(`C:\containerd-shim-runhcs-v1.exe`, string(program), ordinary))
	shim := exec.CommandContext(t.Context(), d.Path(`C:\containerd-shim-runhcs-v1.exe`))
	input, err := shim.StdinPipe()
	d.must(err)
	d.must(shim.Start())
	want := func(runs bool, when string) {
		t.Helper()
		if d.RunsPods() != runs {
			t.Errorf("%s it is not %t", when, runs)
		}
	}
	want(true, "with the kubelet's folder elsewhere")
	d.must(os.MkdirAll(d.Path(kubeletFolder+`\pods\0123456789abcdef0123456789abcdef`), 0o755))
	want(false, "with a static pod")
	d.must(os.MkdirAll(d.Path(kubeletFolder+`\pods\01234567-89ab-cdef-0123-456789abcdef`), 0o755))
	want(true, "with an ordinary pod")
	d.must(input.Close())
	_ = shim.Wait() // it has only to end
	want(false, "with only the folders left")
}

func TestTheRuntimeIsFoundOnThePathOrWhereItIsInstalled(t *testing.T) {
	for _, c := range []struct {
		installed   string
		node        bool
		asked, want settings.Runtime
	}{
		{installed: `containerd\ctr.exe Docker\docker.exe`, want: settings.Docker},
		{installed: `containerd\bin\ctr.exe Docker\docker.exe`, node: true, want: settings.Containerd},
		{installed: `tools\ctr.exe`, want: settings.Containerd},
		{installed: `Docker\docker.exe`, asked: settings.Containerd},
		{installed: `tools\podman.exe`, asked: settings.Podman},
	} {
		d := newDisk(t)
		for program := range strings.FieldsSeq(c.installed) {
			d.must(d.write(filepath.Join(programFiles(), program), "", ordinary))
		}
		got, err := d.FindRuntime(c.asked, c.node, host.Env{"PATH=" + d.Path(programFiles()+`\tools`)})
		if (err != nil) != (c.want == "") || err == nil && got.Kind() != c.want {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}
