//go:build linux

package sim_test

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterboot/afterboot/internal/sim"
)

func newMachine(t *testing.T) *sim.Machine {
	t.Helper()
	machine, err := sim.NewMachine(filepath.Join(t.TempDir(), "it's a $machine"))
	must(t, err)
	t.Cleanup(func() { must(t, machine.Close()) })
	return machine
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

// start runs a script until it has printed a line. The rest of its output ends only when every
// process that it started has.
func start(t *testing.T, machine *sim.Machine, script string) (rest func() string) {
	t.Helper()
	cmd := machine.Command(t.Context(), "sh", "-c", script)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	output := bufio.NewReader(pipe)
	_, err = output.ReadString('\n')
	must(t, err)
	return func() string {
		text, err := io.ReadAll(output)
		must(t, err)
		return string(text)
	}
}

func TestPowerCommandsComeFirstOnPathAndOnlyLeaveANote(t *testing.T) {
	machine := newMachine(t)
	for line, want := range map[string]sim.PowerRequest{
		"reboot":                      sim.RebootRequest,
		"reboot -f":                   sim.RebootRequest,
		"shutdown -r now":             sim.RebootRequest,
		"shutdown -t 5 -r 0":          sim.RebootRequest,
		"shutdown +0 --reboot":        sim.RebootRequest,
		"systemctl reboot":            sim.RebootRequest,
		"systemctl --no-block reboot": sim.RebootRequest,
		"shutdown -h now":             sim.PowerOffRequest,
		"poweroff":                    sim.PowerOffRequest,
		"halt":                        sim.PowerOffRequest,
		"systemctl poweroff":          sim.PowerOffRequest,
		"reboot -p":                   sim.PowerOffRequest,
		"reboot -w":                   sim.NoRequest,
		"systemctl reboot --when=+1h": sim.NoRequest,
		"shutdown -k now":             sim.NoRequest,
		"systemctl restart reboot":    sim.NoRequest,
	} {
		must(t, machine.PowerCut())
		words := strings.Fields(line)
		found, err := machine.Command(t.Context(), "sh", "-c", `command -v "$0"`, words[0]).Output()
		must(t, err)
		program := strings.TrimSpace(string(found))
		if !strings.HasPrefix(program, machine.Root+"/") {
			t.Fatalf("%s is %s, which is not the machine's", words[0], program)
		}
		said, err := machine.Command(t.Context(), program, words[1:]...).CombinedOutput()
		must(t, err)
		if got := machine.PowerRequest(); got != want || strings.Contains(string(said), "not run: "+line) != (want == sim.NoRequest) {
			t.Errorf("%s: request %q, want %q; it said %q", line, got, want, said)
		}
	}
}

func TestNoQuestionToAStandInIsAnsweredWithYes(t *testing.T) {
	machine := newMachine(t)
	lines := []string{
		"systemctl", "systemctl is-active x", "systemctl -q is-enabled restart", "systemctl is-failed x", "systemctl status x",
		"systemctl show -p ActiveState x", "systemctl is-system-running", "systemctl soft-reboot", "systemctl reboot --dry-run",
		"shutdown --show", "reboot --help",
	}
	for _, line := range lines {
		words := strings.Fields(line)
		if err := machine.Command(t.Context(), machine.Path("sim/bin", words[0]), words[1:]...).Run(); err == nil {
			t.Errorf("%s succeeded", line)
		}
	}
	notes, err := machine.NotSimulated()
	must(t, err)
	if len(notes) != len(lines) || machine.PowerRequest() != sim.NoRequest {
		t.Errorf("noted %q, and the request is %q", notes, machine.PowerRequest())
	}
}

func TestAnImageThatWasNotLoadedIsNoted(t *testing.T) {
	machine := newMachine(t)
	must(t, machine.Command(t.Context(), machine.Path(sim.RuntimesDir, "docker"), "load").Run())
	if notes, err := machine.NotSimulated(); len(notes) != 1 || notes[0] != "loading an image into docker" {
		t.Errorf("got %q, %v", notes, err)
	}
}

func TestAFolderThatWouldSplitPathIsRefused(t *testing.T) {
	if _, err := sim.NewMachine(filepath.Join(t.TempDir(), "a:b")); err == nil || !strings.Contains(err.Error(), "colon") {
		t.Errorf("got %v", err)
	}
}

func TestARebootChangesTheBootIDAndEmptiesOnlyRun(t *testing.T) {
	machine := newMachine(t)
	boot, vm := read(t, machine.Path(sim.BootIDFile)), read(t, machine.Path(sim.VMIDFile))
	must(t, os.WriteFile(machine.Path("run/lock"), nil, 0o600))
	must(t, machine.Reboot())

	if read(t, machine.Path(sim.BootIDFile)) == boot || read(t, machine.Path(sim.VMIDFile)) != vm {
		t.Error("want a new boot id and the same VM id")
	}
	if _, err := os.Stat(machine.Path("run/lock")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("run/lock: %v", err)
	}
}

func TestARebootWarnsAndAPowerCutDoesNot(t *testing.T) {
	machine := newMachine(t)
	const script = `trap 'echo warned; exit' TERM; echo ready; while :; do sleep 600 & wait; done`
	rest := start(t, machine, script)
	must(t, machine.Reboot())
	if got := rest(); got != "warned\n" {
		t.Errorf("reboot: %q", got)
	}
	rest = start(t, machine, script)
	must(t, machine.PowerCut())
	if got := rest(); got != "" {
		t.Errorf("power cut: %q", got)
	}
}

// awaitProcess looks more than once, since a process in the middle of exec shows no environment.
func awaitProcess(t *testing.T, machine *sim.Machine) {
	t.Helper()
	for range 1000 {
		pids, err := machine.Processes()
		must(t, err)
		if len(pids) > 0 {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("no process was found to begin with")
}

func TestNoProcessOutlivesItsBoot(t *testing.T) {
	for name, script := range map[string]string{
		"an orphan":                `(sleep 600 &); echo ready`,
		"a new session":            `setsid sh -c 'echo ready; exec sleep 600' &`,
		"an empty environment":     `env -i /bin/sh -c 'trap "" TERM; echo ready; sleep 600' & wait`,
		"an orphan's late child":   `env -i /bin/sh -c 'trap "sleep 600" TERM; echo ready; while :; do sleep 0.01; done' & wait`,
		"one that keeps forking":   `echo ready; while :; do sleep 600 & sleep 0.01; done`,
		"one that ignores SIGTERM": `trap '' TERM; echo ready; sleep 600`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			machine := newMachine(t)
			for _, restart := range []func() error{machine.Reboot, machine.PowerCut} {
				rest := start(t, machine, script)
				awaitProcess(t, machine)
				must(t, restart())
				if pids, err := machine.Processes(); len(pids) > 0 || err != nil {
					t.Fatalf("left: %v, %v", pids, err)
				}
				rest()
			}
		})
	}
}

func TestAPowerCutSparesOtherMachinesAndTheHost(t *testing.T) {
	machine := newMachine(t)
	neighbour, err := sim.NewMachine(machine.Root + "2")
	must(t, err)
	defer neighbour.Close()

	for _, cat := range []*exec.Cmd{neighbour.Command(t.Context(), "cat"), exec.Command("cat")} {
		input, err := cat.StdinPipe()
		must(t, err)
		must(t, cat.Start())
		start(t, machine, `echo ready; sleep 600`)
		must(t, machine.PowerCut())
		input.Close()
		if err := cat.Wait(); err != nil {
			t.Errorf("the bystander: %v", err)
		}
	}
}
