//go:build integration

package integration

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
	"github.com/afterboot/afterboot/integration-test/containers"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// extracting is a step that takes two programs out of an image.
func extracting(image string) string {
	return fmt.Sprintf(` [{name: kubelet, pull: {image: %q, extract: {/kubelet: /usr/bin/kubelet, /kubectl: /usr/bin/kubectl}}}]`, image)
}

// installOld runs that step for the first time.
func (v imageVM) installOld() {
	v.push("old", containers.Layer(v.t, "kubelet=old", "kubectl=old"))
	wantSuccess(v.t, v.deploy(v.settings(extracting("PLAIN:old"))))
}

func (v imageVM) wantOld() {
	v.t.Helper()
	v.wantFile("usr/bin/kubelet", "old")
	v.wantFile("usr/bin/kubectl", "old")
	if files := filesUnder(v.t, v.machine.Path("usr/bin")); !slices.Equal(files, []string{".", "afterboot", "kubectl", "kubelet"}) {
		v.t.Fatalf("want nothing beside the programs, got %q", files)
	}
}

func keepOldProgram(t *testing.T, r registries) {
	v := newImageVM(t, r, nil)
	v.installOld()
	good, corrupt := containers.Layer(t, "kubelet=new", "kubectl=new"), containers.Layer(t, "data="+randomText(4096))
	v.push("new", good)
	v.push("corrupt", good, corrupt)
	v.Corrupt(t, corrupt)
	v.push("deep", good, containers.Layer(t, strings.Repeat("d/", 129)+"a="))
	v.push("partial", good, containers.Layer(t, ".wh.kubelet="))
	v.Push(t, v.repository+":foreign", containers.Index(t, containers.Image(t, "s390x", good), containers.Image(t, "riscv64", good)))

	wrongPassword := v.settings(extracting("PLAIN:new"))
	wrongPassword.protected = strings.Replace(wrongPassword.protected, v.Password, "mistyped", 1)
	for _, c := range []struct {
		settings sections
		code     failure.Code
		phrases  []string
	}{
		{wrongPassword, failure.AccessDenied, []string{"refused the username and password (401 UNAUTHORIZED)", "Check them in registries"}},
		{v.settings(extracting("ACR:unknown")), failure.ImageNotFound, []string{v.names("ACR:unknown"), "404 MANIFEST_UNKNOWN", "Check the repository and the tag"}},
		{v.settings(extracting("ACR:foreign")), failure.PlatformMissing, []string{"this machine is linux/" + runtime.GOARCH, "linux/s390x, linux/riscv64", "Build and push"}},
		{v.settings(extracting("ACR:corrupt")), failure.ImageInvalid, []string{"is corrupt", "Push the image again"}},
		{v.settings(` [{name: kubelet, files: "oci://ACR:new", run: ls}]`), failure.ImageInvalid, []string{"holds no files", "goes in a pull step"}},
		{v.settings(extracting("ACR:deep")), failure.ImageInvalid, []string{"is past a limit", "128 folders", "smaller image"}},
		{v.settings(extracting("ACR:partial")), failure.ExtractFailed, []string{"has no file or folder /kubelet", "Check the path"}},
	} {
		wantFailure(t, v.deploy(c.settings), c.code, c.phrases...)
		v.wantOld()
	}
	// None of these got as far as an attempt, so the last success stands.
	wantSteps(t, v.deploy(v.settings(extracting("PLAIN:old"))), "kubelet: Skipped (unchanged)")
}

func waitForRole(t *testing.T, r registries) {
	v := newImageVM(t, r, nil)
	v.installOld()
	v.push("new", containers.Layer(t, "kubelet=new", "kubectl=new"))
	identity := v.machine.Metadata.Assign(sim.Identity{})
	v.acr.Deny(true)
	settings := v.settings(extracting("ACR:new"))
	settings.protected = fmt.Sprintf("registries: {%s: {clientId: %s}}", containers.ACRHost, identity.ClientID)
	v.send(settings)
	v.await(waitingFor("Still trying (AccessDenied)", identity.ClientID, identity.ObjectID, "AcrPull"))
	v.wantOld()
	v.acr.Deny(false)
	wantSuccess(t, v.finish())
	v.wantFile("usr/bin/kubelet", "new")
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

func resumeAfterCut(t *testing.T, r registries) {
	const half = 512 << 10
	var mended atomic.Bool
	v := newImageVM(t, r, func(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
		if r.Header.Get("Range") != "" && !mended.Load() {
			panic(http.ErrAbortHandler)
		} else if r.Header.Get("Range") != "" {
			return w
		}
		return &cutWriter{w, half}
	})
	v.installOld()
	program := randomText(2 * half)
	v.push("new", containers.Layer(t, "kubelet="+program, "kubectl=new"))
	v.send(v.settings(extracting("ACR:new")))
	v.await(waitingFor("512 KiB of 1.0 MiB", "Still trying (DownloadFailed)"))
	v.wantOld()

	// What has arrived outlasts the process too.
	bed.Must(t, v.machine.PowerCut())
	mended.Store(true)
	bed.Must(t, v.agent.Enable(t.Context()))
	wantSuccess(t, v.finish())
	v.wantFile("usr/bin/kubelet", program)
	requests := v.blobRequests() // the configuration, half of the layer, and the rest
	if len(requests) != 3 || requests[2].Range != fmt.Sprintf("bytes=%d-", half) {
		t.Errorf("want the layer resumed, got %v", requests)
	}
}

func replaceRunningProgram(t *testing.T, r registries) {
	v := newImageVM(t, r, nil)
	sleep, err := os.ReadFile("/bin/sleep")
	bed.Must(t, err)
	const steps = ` [{name: tool, pull: {image: "PLAIN:ci", extract: {/sleep: /usr/bin/sleep}}}]`
	v.push("ci", containers.Layer(t, "sleep="+string(sleep)))
	wantSuccess(t, v.deploy(v.settings(steps)))
	running := v.machine.Command(t.Context(), v.machine.Path("usr/bin/sleep"), "600")
	running.Env = []string{} // so that the machine counts as idle
	bed.Must(t, running.Start())
	t.Cleanup(func() { _ = running.Wait() }) // the end of the test's context has killed it

	v.push("ci", containers.Layer(t, "sleep=new"))
	wantSuccess(t, v.deploy(v.settings(steps)))
	v.wantFile("usr/bin/sleep", "new")
	if old, err := os.ReadFile(fmt.Sprintf("/proc/%d/exe", running.Process.Pid)); err != nil || !slices.Equal(old, sleep) {
		t.Errorf("the running program has lost its file: %v", err)
	}
}

func stayInDestination(t *testing.T, r registries) {
	v, outside := newImageVM(t, r, nil), t.TempDir()
	v.push("1",
		containers.Layer(t, "app/absolute -> "+outside, "app/up -> ..", "app/dangling -> "+outside+"/file"),
		containers.Layer(t, "app/absolute/file=x", "app/up/file=x", "app/../../../../../../../../.."+outside+"/other=x", "app/../beside=x"))
	s := v.deploy(v.settings(` [{name: app, pull: {image: "PLAIN:1", extract: {/app: /opt/app}}}]`))
	wantSuccess(t, s)
	want := []string{".", "app", "app/absolute", "app/absolute/file", "app/up", "app/up/file"}
	if got := filesUnder(t, v.machine.Path("opt")); !slices.Equal(got, want) || len(filesUnder(t, outside)) > 1 {
		t.Errorf("got %q and outside %q, want %q and nothing", got, filesUnder(t, outside), want)
	}
	if !strings.Contains(s.Substatus[0].Message, `Left out "/app/dangling"`) {
		t.Errorf("want the link named in %s", showStatus(s))
	}

	wantFailure(t, v.deploy(v.settings(` [{name: app, pull: {image: "PLAIN:1", extract: {/beside: /opt/app}}}]`)), failure.ExtractFailed, "End the destination with /")
	wantSuccess(t, v.deploy(v.settings(` [{name: app, pull: {image: "PLAIN:1", extract: {/beside: /opt/app/}}}]`)))
	if got := filesUnder(t, v.machine.Path("opt")); !slices.Contains(got, "app/beside") {
		t.Errorf("got %q, want the file in the folder", got)
	}
}
