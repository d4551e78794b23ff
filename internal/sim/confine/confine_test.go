//go:build linux

package confine

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

// These tests look at the confinement. None of them tries to reboot.

// TestMain doubles as a confined program: `confine.test confined SCRIPT` becomes a shell.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "confined" {
		os.Exit(m.Run())
	}
	code, err := Run(func(Place) int {
		fmt.Fprintln(os.Stderr, syscall.Exec("/bin/sh", []string{"sh", "-c", os.Args[2]}, os.Environ()))
		return 1
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// confined runs a script, by way of the wrapper command if there is one.
func confined(script string, wrapper ...string) *exec.Cmd {
	line := slices.Concat(wrapper, []string{os.Args[0], "confined", script})
	return exec.Command(line[0], line[1:]...)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	said, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return string(said)
}

func needNamespaces(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("these tests need root")
	}
	if said, err := exec.Command("unshare", "--fork", "--pid", "--mount-proc", "true").CombinedOutput(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("no namespaces here: %v: %s", err, said)
		}
		t.Skipf("no namespaces here: %v: %s", err, said)
	}
}

func TestScriptsHaveNoPrivilegeAndNoBusToRebootWith(t *testing.T) {
	got := output(t, confined(`cat /proc/self/status; echo "bus $DBUS_SYSTEM_BUS_ADDRESS"`))
	if !strings.Contains(got, "NoNewPrivs:\t1\n") || !strings.Contains(got, "bus unix:path=/dev/null/") {
		t.Errorf("got:\n%s", got)
	}
	permitted, err := strconv.ParseUint(regexp.MustCompile(`CapPrm:\t(\w+)`).FindStringSubmatch(got)[1], 16, 64)
	if err != nil || permitted&(1<<unix.CAP_SYS_BOOT) != 0 {
		t.Errorf("permitted capabilities %x include CAP_SYS_BOOT (%v)", permitted, err)
	}
}

func TestRootGetsNamespacesOfItsOwn(t *testing.T) {
	needNamespaces(t)
	for _, link := range []string{"/proc/self/ns/pid", "/proc/self/ns/mnt"} {
		ours, err := os.Readlink(link)
		if theirs := output(t, confined("readlink "+link)); err != nil || theirs == ours+"\n" {
			t.Errorf("%s is %s on both sides (%v)", link, ours, err)
		}
	}
	if got := output(t, confined("cat /proc/1/cmdline")); !strings.HasPrefix(got, supervisorName) {
		t.Errorf("process 1 is %q", got)
	}
}

// withPretendInit wraps a command in a mount namespace whose /run has plain files for init's sockets.
func withPretendInit(then string) []string {
	return []string{"unshare", "--mount", "sh", "-ec", `mount -t tmpfs none /run; mkdir /run/systemd /run/dbus
		for f in systemd/private dbus/system_bus_socket initctl systemd/resolv.conf; do echo $f >/run/$f; done
		mount --make-rshared /; ` + then, "sh"}
}

func TestTheWaysToInitAreHiddenFromRootsScriptsAlone(t *testing.T) {
	needNamespaces(t)
	const look = "cat /run/systemd/private /run/dbus/system_bus_socket /run/initctl /run/systemd/resolv.conf"
	got := output(t, confined(look, withPretendInit(`"$@"; echo outside; `+look)...))
	if want := "systemd/resolv.conf\noutside\nsystemd/private\ndbus/system_bus_socket\ninitctl\nsystemd/resolv.conf\n"; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestRootWithoutNamespacesStopsWhereThereIsAnInit(t *testing.T) {
	needNamespaces(t)
	said, err := confined("echo the script ran", withPretendInit(`setpriv --bounding-set -sys_admin "$@"`)...).CombinedOutput()
	if err == nil || !strings.Contains(string(said), "through /run/systemd/private") || strings.Contains(string(said), "the script ran") {
		t.Errorf("got %v: %s", err, said)
	}
}

func TestRootWithoutNamespacesGoesOnOnlyWhereNothingCouldReboot(t *testing.T) {
	refusal := errors.New("not permitted")
	container := fstest.MapFS{"run/systemd/io.systemd.Folder": {Mode: fs.ModeDir}, "run/systemd/resolve/resolv.conf": {}}
	if err := checkHarmless(refusal, false, waysToInit(container)); err != nil {
		t.Errorf("in a plain container: %v", err)
	}
	if err := checkHarmless(refusal, true, nil); !errors.Is(err, refusal) || !strings.Contains(err.Error(), "CAP_SYS_BOOT") {
		t.Errorf("with the capability: %v", err)
	}
	if err := checkHarmless(refusal, false, waysToInit(fstest.MapFS{"dev/initctl": {}})); err == nil {
		t.Error("an init that is not systemd was overlooked")
	}
}

func TestTheExitCodeComesBackAndNothingIsLeftRunning(t *testing.T) {
	// Output returns only when the last holder of the pipe has gone.
	_, err := confined(`env -i setsid sh -c 'sleep 600 & sleep 600' & exit 3`).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 {
		t.Errorf("got %v, want exit code 3", err)
	}
}

func TestTheWorkerGetsToCleanUpHoweverTheProgramIsStopped(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGKILL} {
		cmd := confined(`trap 'echo cleaned up; exit' INT TERM HUP; echo ready; sleep 600 & wait`)
		pipe, err := cmd.StdoutPipe()
		if err = errors.Join(err, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		said := bufio.NewReader(pipe)
		_, err = said.ReadString('\n')
		if err = errors.Join(err, cmd.Process.Signal(signal)); err != nil {
			t.Fatal(err)
		}
		if rest, err := io.ReadAll(said); string(rest) != "cleaned up\n" {
			t.Errorf("%v: got %q, %v", signal, rest, err)
		}
		_ = cmd.Wait()
	}
}
