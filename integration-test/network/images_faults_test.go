//go:build integration

package network

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/containers"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

func keepOldProgram(t *testing.T, r containers.Registries) {
	v := containers.NewVM(t, r, nil)
	v.InstallOld()
	good, corrupt := containers.Layer(t, "kubelet=new", "kubectl=new"), containers.Layer(t, "data="+randomText(4096))
	v.PushLayers("new", good)
	v.PushLayers("corrupt", good, corrupt)
	v.Corrupt(t, corrupt)
	v.PushLayers("deep", good, containers.Layer(t, strings.Repeat("d/", 129)+"a="))
	v.PushLayers("partial", good, containers.Layer(t, ".wh.kubelet="))
	v.Push(t, v.Repository+":foreign", containers.Index(t, containers.Image(t, "s390x", good), containers.Image(t, "riscv64", good)))

	wrongPassword := v.Settings(containers.Extracting("PLAIN:new"))
	wrongPassword.Protected = strings.Replace(wrongPassword.Protected, v.Password, "mistyped", 1)
	for _, c := range []struct {
		settings bed.Settings
		code     failure.Code
		phrases  []string
	}{
		{wrongPassword, failure.AccessDenied, []string{"refused the username and password (401 UNAUTHORIZED)", "Check them in registries"}},
		{v.Settings(containers.Extracting("ACR:unknown")), failure.ImageNotFound, []string{v.Names("ACR:unknown"), "404 MANIFEST_UNKNOWN", "Check the repository and the tag"}},
		{v.Settings(containers.Extracting("ACR:foreign")), failure.PlatformMissing, []string{"this machine is linux/" + runtime.GOARCH, "linux/s390x, linux/riscv64", "Build and push"}},
		{v.Settings(containers.Extracting("ACR:corrupt")), failure.ImageInvalid, []string{"is corrupt", "Push the image again"}},
		{v.Settings(` [{name: kubelet, files: "oci://ACR:new", run: ls}]`), failure.ImageInvalid, []string{"holds no files", "goes in a pull step"}},
		{v.Settings(containers.Extracting("ACR:deep")), failure.ImageInvalid, []string{"is past a limit", "128 folders", "smaller image"}},
		{v.Settings(containers.Extracting("ACR:partial")), failure.ExtractFailed, []string{"has no file or folder /kubelet", "Check the path"}},
	} {
		bed.WantFailure(t, v.Deploy(c.settings), c.code, c.phrases...)
		v.WantOld()
	}
	// None of these got as far as an attempt, so the last success stands.
	bed.WantSteps(t, v.Deploy(v.Settings(containers.Extracting("PLAIN:old"))), "kubelet: Skipped (unchanged)")
}

func waitForRole(t *testing.T, r containers.Registries) {
	v := containers.NewVM(t, r, nil)
	v.InstallOld()
	v.PushLayers("new", containers.Layer(t, "kubelet=new", "kubectl=new"))
	identity := v.Machine.Metadata.Assign(sim.Identity{})
	v.ACR.Deny(true)
	settings := v.Settings(containers.Extracting("ACR:new"))
	settings.Protected = fmt.Sprintf("registries: {%s: {clientId: %s}}", containers.ACRHost, identity.ClientID)
	v.Send(settings)
	v.Await(bed.WaitingFor("Still trying (AccessDenied)", identity.ClientID, identity.ObjectID, "AcrPull"))
	v.WantOld()
	v.ACR.Deny(false)
	bed.WantSuccess(t, v.Finish())
	v.WantFile("usr/bin/kubelet", "new")
}

// cutWriter drops the connection once so many bytes of the body have gone.
type cutWriter struct {
	http.ResponseWriter
	left int
}

func (w *cutWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; w.left == 0 {
		_ = http.NewResponseController(w.ResponseWriter).Flush() // the test notices if it did not arrive
		panic(http.ErrAbortHandler)
	}
	return n, err
}

func resumeAfterCut(t *testing.T, r containers.Registries) {
	const half = 512 << 10
	var mended atomic.Bool
	v := containers.NewVM(t, r, func(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
		if r.Header.Get("Range") != "" && !mended.Load() {
			panic(http.ErrAbortHandler)
		} else if r.Header.Get("Range") != "" {
			return w
		}
		return &cutWriter{w, half}
	})
	v.InstallOld()
	program := randomText(2 * half)
	v.PushLayers("new", containers.Layer(t, "kubelet="+program, "kubectl=new"))
	v.Send(v.Settings(containers.Extracting("ACR:new")))
	v.Await(bed.WaitingFor("512 KiB of 1.0 MiB", "Still trying (DownloadFailed)"))
	v.WantOld()

	// What has arrived outlasts the process too.
	bed.Must(t, v.Machine.PowerCut())
	mended.Store(true)
	bed.Must(t, v.Agent.Enable(t.Context()))
	bed.WantSuccess(t, v.Finish())
	v.WantFile("usr/bin/kubelet", program)
	requests := v.BlobRequests() // the configuration, half of the layer, and the rest
	if len(requests) != 3 || !strings.HasPrefix(requests[2].Range, fmt.Sprintf("bytes=%d-", half)) {
		t.Errorf("want the layer resumed, got %v", requests)
	}
}

func replaceRunningProgram(t *testing.T, r containers.Registries) {
	v := containers.NewVM(t, r, nil)
	sleep, err := os.ReadFile("/bin/sleep")
	bed.Must(t, err)
	const steps = ` [{name: tool, pull: {image: "PLAIN:ci", extract: {/sleep: /usr/bin/sleep}}}]`
	v.PushLayers("ci", containers.Layer(t, "sleep="+string(sleep)))
	bed.WantSuccess(t, v.Deploy(v.Settings(steps)))
	running := v.Machine.Command(t.Context(), v.Machine.Path("usr/bin/sleep"), "600")
	running.Env = []string{} // so that the machine counts as idle
	bed.Must(t, running.Start())
	t.Cleanup(func() { _ = running.Wait() }) // the end of the test's context has killed it

	v.PushLayers("ci", containers.Layer(t, "sleep=new"))
	bed.WantSuccess(t, v.Deploy(v.Settings(steps)))
	v.WantFile("usr/bin/sleep", "new")
	if old, err := os.ReadFile(fmt.Sprintf("/proc/%d/exe", running.Process.Pid)); err != nil || !slices.Equal(old, sleep) {
		t.Errorf("the running program has lost its file: %v", err)
	}
}

func stayInDestination(t *testing.T, r containers.Registries) {
	v, outside := containers.NewVM(t, r, nil), t.TempDir()
	v.PushLayers("1",
		containers.Layer(t, "app/absolute -> "+outside, "app/up -> ..", "app/dangling -> "+outside+"/file"),
		containers.Layer(t, "app/absolute/file=x", "app/up/file=x", "app/../../../../../../../../.."+outside+"/other=x", "app/../beside=x"))
	s := v.Deploy(v.Settings(` [{name: app, pull: {image: "PLAIN:1", extract: {/app: /opt/app}}}]`))
	bed.WantSuccess(t, s)
	want := []string{".", "app", "app/absolute", "app/absolute/file", "app/up", "app/up/file"}
	if got := bed.FilesUnder(t, v.Machine.Path("opt")); !slices.Equal(got, want) || len(bed.FilesUnder(t, outside)) > 1 {
		t.Errorf("got %q and outside %q, want %q and nothing", got, bed.FilesUnder(t, outside), want)
	}
	if !strings.Contains(s.Substatus[0].Message, `Left out "/app/dangling"`) {
		t.Errorf("want the link named in %s", bed.ShowStatus(s))
	}

	bed.WantFailure(t, v.Deploy(v.Settings(` [{name: app, pull: {image: "PLAIN:1", extract: {/beside: /opt/app}}}]`)), failure.ExtractFailed, "End the destination with /")
	bed.WantSuccess(t, v.Deploy(v.Settings(` [{name: app, pull: {image: "PLAIN:1", extract: {/beside: /opt/app/}}}]`)))
	if got := bed.FilesUnder(t, v.Machine.Path("opt")); !slices.Contains(got, "app/beside") {
		t.Errorf("got %q, want the file in the folder", got)
	}
}
