//go:build integration

package simulator

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/isolate"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim/simulator"
)

const (
	ordinaryUser = 65534
	demoSecret   = "demo-token-opens-nothing"

	exitNotSimulated = 4
)

var demoArguments = []string{"demo/settings.yaml", "demo/updated.yaml", "--protected", "demo/protected.yaml", "--blobs", "demo/blobs"}

// laptop is an ordinary user's folder, with the package and the demo. It is also that
// user's home and temporary folder.
type laptop struct {
	t       testing.TB
	program string
	dir     string
	// mounts is a script that prepares the laptop's own mount namespace, as root.
	mounts string
	// asRoot makes root the user.
	asRoot bool
}

// simulatorBinary builds once, into the temporary folder that goes with the tests' namespaces.
var simulatorBinary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(os.TempDir(), "afterboot-sim")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/afterboot/afterboot/cmd/afterboot-sim")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if said, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build the simulator: %w: %s", err, said)
	}
	return path, os.Chmod(path, 0o755)
})

func newLaptop(t testing.TB) laptop {
	program, err := simulatorBinary()
	bed.Must(t, err)
	l := laptop{t: t, program: program, dir: t.TempDir()}
	// The kernel gives an ordinary user a new /proc only where one is in full view, and the tests' own is masked.
	l.mounts = "mount -t proc proc " + t.TempDir() + "\n"
	bed.Must(t, os.CopyFS(filepath.Join(l.dir, "demo"), os.DirFS(filepath.Join(bed.Checkout(t), "examples", "demo"))))
	archive, err := os.ReadFile(bed.Package(t))
	bed.Must(t, err)
	l.write("package.zip", string(archive))

	if isolate.RealRoot() {
		bed.Must(t, os.Chmod(filepath.Dir(l.dir), 0o755))
		bed.Must(t, filepath.WalkDir(l.dir, func(path string, _ fs.DirEntry, _ error) error {
			return os.Chown(path, ordinaryUser, ordinaryUser)
		}))
	}
	return l
}

func (l laptop) write(name, content string) string {
	bed.Must(l.t, os.WriteFile(filepath.Join(l.dir, name), []byte(content), 0o644))
	return name
}

func (l laptop) command(args ...string) *exec.Cmd {
	return l.terminal(append([]string{l.program, "--handler", "package.zip"}, args...)...)
}

// terminal prepares any program to run as the laptop's user.
func (l laptop) terminal(line ...string) *exec.Cmd {
	user := strconv.Itoa(ordinaryUser)
	var becomeUser []string
	switch {
	case l.asRoot:
	case isolate.RealRoot():
		becomeUser = []string{"setpriv", "--reuid", user, "--regid", user, "--clear-groups"}
	default: // there is only one user here, so give it another number
		becomeUser = []string{"unshare", "--map-user", user, "--map-group", user}
	}
	prepare := []string{"--mount", "sh", "-ec", l.mounts + `exec "$@"`, "sh"}
	cmd := exec.CommandContext(l.t.Context(), "unshare", slices.Concat(prepare, becomeUser, line)...)
	cmd.Dir, cmd.Env = l.dir, []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + l.dir, "TMPDIR=" + l.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// simulate runs with --json, and checks the exit code.
func (l laptop) simulate(code int, args ...string) (outcomes []simulator.Outcome, story string) {
	l.t.Helper()
	cmd := l.command(append(args, "--json")...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != code {
		l.t.Fatalf("want exit code %d, got %v:\n%s", code, err, &stderr)
	}
	if len(stdout) > 0 {
		bed.Must(l.t, json.Unmarshal(stdout, &outcomes))
	}
	return outcomes, stderr.String()
}

// wantNoTrace checks, when the test ends, that the folder is as it is now and that no process is left.
// The system's folders are read-only in these tests.
func (l laptop) wantNoTrace() {
	snapshot := func() map[string]string {
		files := map[string]string{}
		bed.Must(l.t, fs.WalkDir(os.DirFS(l.dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || name == "." {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				files[name] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
			}
			return err
		}))
		return files
	}
	before := snapshot()
	l.t.Cleanup(func() {
		if diff := cmp.Diff(before, snapshot()); diff != "" {
			l.t.Errorf("files changed (-before +after):\n%s", diff)
		}
		environs, _ := filepath.Glob("/proc/[0-9]*/environ") // the pattern is valid
		for _, path := range environs {
			if environ, _ := os.ReadFile(path); bytes.Contains(environ, []byte(l.dir)) {
				l.t.Errorf("%s is still running", filepath.Dir(path))
			}
		}
	})
}

func TestTheDemoShowsTheWholeJobToAnOrdinaryUserAndLeavesNoTrace(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.wantNoTrace()
	outcomes, story := l.simulate(0, demoArguments...)

	bed.WantInOrder(t, story,
		"The scripts really run, on a throw-away overlay",
		"sealed demo/protected.yaml",
		"gave the system-assigned identity a token for storage.azure.com",
		"GET /hooks/install-driver.sh by managed identity",
		"Installing the pretend driver",
		"Rebooted", "enable, with sequence number 0 again", "This is a new boot",
		fmt.Sprintf("Got a token of %d characters", len(demoSecret)), "Printing it is a mistake: [redacted]",
		"Hello, fleet",
		"Updating to demo/updated.yaml", "Hello again, fleet",
		"The status that the agent would upload", "Enable success 0",
	)
	if strings.Contains(story+fmt.Sprint(outcomes), demoSecret) || strings.Count(story, "Installing the pretend driver") != 1 {
		t.Errorf("want no secret and one installation in:\n%s", story)
	}
	if len(outcomes) != 2 || outcomes[0].Reboots != 1 || outcomes[1].Reboots != 0 {
		t.Fatalf("want one reboot and then none, got %+v", outcomes)
	}
	bed.WantSuccess(t, outcomes[0].Status)
	bed.WantSteps(t, outcomes[0].Status, "driver: Succeeded", "enrol: Succeeded", "greet: Succeeded")
	bed.WantSuccess(t, outcomes[1].Status)
	bed.WantSteps(t, outcomes[1].Status, "driver: Skipped", "enrol: Skipped", "greet: Succeeded")
}

// BenchmarkDemo is what `make demo` takes after the build.
func BenchmarkDemo(b *testing.B) {
	l := newLaptop(b)
	for b.Loop() {
		l.simulate(0, demoArguments...)
	}
}

func TestSimulatedStepsRunConfined(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	_, story := l.simulate(0, l.write("look.yaml", `
steps:
  - name: look
    run: |
      echo "user $(id -u)"
      grep NoNewPrivs /proc/self/status
      test "$(command -v reboot)" = "$AFTERBOOT_ROOT/sim/bin/reboot"
      test "$DBUS_SYSTEM_BUS_ADDRESS" = "unix:path=$AFTERBOOT_ROOT/run/no-system-bus"
`))
	bed.WantInOrder(t, story, "user 0", "NoNewPrivs: 1")
}

func TestTheSimulatorTakesAFleetsIdentityAndDropsItsProxy(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	const clientID = "11111111-2222-3333-4444-555555555555"
	_, story := l.simulate(exitNotSimulated, "--blobs", "demo/blobs/hooks", l.write("fleet.yaml", `
proxy: http://proxy.invalid:3128
managedIdentity: {clientId: `+clientID+`}
steps: [{name: a, files: "https://acct.blob.core.windows.net/any/install-driver.sh", run: ls}]
`))
	bed.WantInOrder(t, story, "the proxy setting is dropped", "gave identity "+clientID+" a token", "a │ install-driver.sh")
}

func TestTheSimulatorsExitCodeIsTheLastFiles(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	good := l.write("good.yaml", "commandToExecute: echo fine")
	missing := l.write("missing.yaml", `steps: [{name: a, files: "https://acct.blob.core.windows.net/c/a.sh", run: ls}]`)

	outcomes, story := l.simulate(1, good, missing)
	bed.WantFailure(t, outcomes[1].Status, failure.FileNotFound)
	bed.WantInOrder(t, story, "│ fine", "404 BlobNotFound", "--blobs")
	l.simulate(0, missing, good)

	outcomes, story = l.simulate(2, good, l.write("typo.yaml", "stepps: []"))
	bed.WantInOrder(t, story, "typo.yaml", "stepps", "steps")
	if len(outcomes) > 0 {
		t.Errorf("something ran before the refusal: %+v", outcomes)
	}
}

func TestCtrlCEndsTheSimulatedMachineAndCleansUp(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	cmd := l.command(l.write("slow.yaml", `steps: [{name: slow, run: "setsid sleep 600 & echo asleep; sleep 600"}]`))
	l.wantNoTrace()
	story, err := cmd.StdoutPipe()
	bed.Must(t, err)
	bed.Must(t, cmd.Start())

	lines := bufio.NewScanner(story)
	for !strings.Contains(lines.Text(), "asleep") {
		if !lines.Scan() {
			t.Fatalf("it ended before the step began: %v", cmd.Wait())
		}
	}
	bed.Must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
	_, err = io.Copy(io.Discard, story)
	bed.Must(t, err)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 3 {
		t.Errorf("want exit code 3, got %v", err)
	}
}
