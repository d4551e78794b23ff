//go:build integration

package windows

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/failure"
)

// windowsVersion is as in 10.0.20348, and as the registry has it.
func windowsVersion(v *wine.VM) string {
	build, _ := v.Value(`Software\Microsoft\Windows NT\CurrentVersion`, "CurrentBuildNumber")
	return "10.0." + build
}

// puller is a Windows VM beside a real registry.
type puller struct {
	*wine.VM
	registry *containers.Registry
}

func newPuller(t *testing.T) puller {
	return puller{wine.NewVM(t), containers.StartRegistry(t, t.TempDir())}
}

// pulling has REGISTRY for the registry's host.
func (p puller) pulling(pull string) bed.Settings {
	r := p.registry
	return bed.Settings{
		Public:    fmt.Sprintf("caCertificates: [%q]\nsteps: [{name: tools, pull: %s}]", r.Authority.PEM(), strings.ReplaceAll(pull, "REGISTRY", r.Host)),
		Protected: fmt.Sprintf("registries: {%q: {username: %s, password: %s}}", r.Host, containers.User, r.Password),
	}
}

// toolImage has a program whose content is the image's version.
func toolImage(t *testing.T, version string) v1.Image {
	return containers.WindowsImage(t, version,
		containers.Layer(t, "Files/Tools/Agent.exe=base", "Files/Tools/Conf/a.json={}", "Files/Tools/Conf/old.json={}", "Hives/Software_Delta=", "UtilityVM/Files/Tools/Conf/vm="),
		containers.Layer(t, "Files/tools/agent.exe="+version, "Files/tools/conf/.wh.OLD.json="))
}

// toolIndex also returns the image in it that suits the VM best. That is neither its first nor its last.
func (p puller) toolIndex() (index v1.ImageIndex, best v1.Image) {
	t, own := p.T, windowsVersion(p.VM)
	best = toolImage(t, own+".1000")
	return containers.Index(t, containers.Image(t, "amd64", containers.Layer(t, "Tools/Agent.exe=linux")),
		toolImage(t, "10.0.17763.9999"), toolImage(t, own+".999"), best, toolImage(t, ""), toolImage(t, "10.0.26100.1")), best
}

func TestFilesAreExtractedFromTheImageForThisBuild(t *testing.T) {
	t.Parallel()
	p := newPuller(t)
	index, _ := p.toolIndex()
	p.registry.Push(t, "tools:1", index)
	bed.WantSuccess(t, p.Deploy(p.pulling(`{image: "REGISTRY/tools:1", extract: {'C:\TOOLS\agent.exe': 'C:\Program Files\My Agent\', /tools/conf: 'C:\conf'}}`)))
	if got, want := p.ReadFile(`C:\Program Files\My Agent\agent.exe`), windowsVersion(p.VM)+".1000"; got != want {
		t.Errorf("the program is from %q, want %q", got, want)
	}
	if got := bed.FilesUnder(t, p.Path(`C:\conf`)); !slices.Equal(got, []string{".", "a.json"}) {
		t.Errorf("the folder has %q", got)
	}

	p.registry.Push(t, "tools:2", containers.Index(t, toolImage(t, "10.0.17763.1"), toolImage(t, "10.0.26100.1")))
	s := p.Deploy(p.pulling(`{image: "REGISTRY/tools:2", extract: {/tools/agent.exe: 'C:\other.exe'}}`))
	bed.WantFailure(t, s, failure.PlatformMissing, "this machine is windows/amd64:"+windowsVersion(p.VM), "windows/amd64:10.0.17763.1, windows/amd64:10.0.26100.1")
	if p.Exists(`C:\other.exe`) {
		t.Error("a file of another build was extracted")
	}
}

// No containerd for Windows runs here. A stand-in for ctr.exe keeps what it is given,
// and containerd for Linux imports that. It cannot unpack Windows layers.
func TestContainerdTakesTheArchiveThatCtrIsGiven(t *testing.T) {
	t.Parallel()
	p, runtimes := newPuller(t), containers.NewRuntimes(t)
	runtimes.StartContainerd()
	index, best := p.toolIndex()
	digest := p.registry.Push(t, "tools:1", index)
	p.WriteFile(`C:\Program Files\containerd\ctr.exe`, p.ReadFile(`C:\Windows\System32\bed.exe`))
	p.Break()
	p.Send(p.pulling(`"REGISTRY/tools:1"`))
	p.Await(bed.WaitingFor("containerd is not up", `pipe\containerd-containerd`))
	p.Mend()
	bed.WantSuccess(t, p.Finish())
	p.WantMarks("ctr:-n,k8s.io,images,import,-")

	ctr := func(args ...string) string {
		t.Helper()
		said, err := exec.Command(filepath.Join(runtimes.Bin, "ctr"), append([]string{"-n", "k8s.io"}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("ctr %s: %v: %s", args, err, said)
		}
		return string(said)
	}
	ctr("images", "import", "--platform", "windows/amd64", "--no-unpack", p.ProbeFile("imported.tar"))
	manifest, err := best.Digest()
	bed.Must(t, err)
	for _, name := range []string{":1", "@" + digest, "@" + manifest.String()} {
		name = p.registry.Host + "/tools" + name
		if listed := ctr("images", "list", fmt.Sprintf("name==%q", name)); !bed.ContainsAll(listed, " "+manifest.String()+" ", "windows/amd64") {
			t.Errorf("%s does not stand for %s:\n%s", name, manifest, listed)
		}
	}
	layers, err := best.Layers()
	bed.Must(t, err)
	content := ctr("content", "list", "--quiet")
	for _, layer := range layers {
		if digest, _ := layer.Digest(); !strings.Contains(content, digest.String()) {
			t.Errorf("containerd lacks the layer %s", digest)
		}
	}
}
