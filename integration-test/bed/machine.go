//go:build integration

package bed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/sim"
)

// Simulated is a machine without systemd, whichever agent runs on it.
type Simulated struct {
	Probe
	Machine *sim.Machine
}

// NewSimulated returns a machine with a probe and no agent. It ends with the test.
func NewSimulated(t *testing.T) Simulated {
	machine, err := sim.NewMachine(t.TempDir())
	Must(t, err)
	t.Cleanup(func() {
		Must(t, machine.Close())
		if t.Failed() {
			ShowLogs(t, machine.Root)
		}
	})
	return Simulated{Probe: NewProbe(t, machine.Root), Machine: machine}
}

// ShowLogs prints the end of each of the handler's logs on the disk at root.
func ShowLogs(t testing.TB, root string) {
	logs, _ := filepath.Glob(filepath.Join(root, "var/log/azure/*/*.log"))
	for _, path := range logs {
		log, _ := os.ReadFile(path)
		t.Logf("the end of %s:\n%s", filepath.Base(path), log[max(0, len(log)-3000):])
	}
}

// AwaitIdle waits until at most so many processes are left. Once the runner has gone, no step
// can start, so the ledger is complete.
func (s Simulated) AwaitIdle(remaining int) {
	s.T.Helper()
	Eventually(s.T, func() error { return s.runsAtMost(remaining) })
}

// Idle returns nil if the machine has no process.
func (s Simulated) Idle() error { return s.runsAtMost(0) }

func (s Simulated) runsAtMost(processes int) error {
	pids, err := s.Machine.Processes()
	if len(pids) > processes {
		return fmt.Errorf("the processes %v are still running", pids)
	}
	return err
}

// WantNoPowerRequest checks that nothing has asked for a reboot in this boot, or to power off.
func (s Simulated) WantNoPowerRequest() {
	s.T.Helper()
	if request := s.Machine.PowerRequest(); request != sim.NoRequest {
		s.T.Fatalf("the machine was asked to %s, and the steps marked %q", request, s.Marks())
	}
}

// StateDir is where Afterboot keeps its state, below a machine's root.
const StateDir = "var/lib/afterboot"

// WantCommand runs afterboot on the machine, and checks its exit code and what it said.
func (s Simulated) WantCommand(code int, phrase string, args ...string) {
	s.T.Helper()
	cmd := s.Machine.Command(s.T.Context(), s.Machine.Path("usr/local/bin/afterboot"), args...)
	if said, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code || !strings.Contains(string(said), phrase) {
		s.T.Fatalf("afterboot %s: want exit code %d and %q, got %v:\n%s", args, code, phrase, err, said)
	}
}

// RebootFlag is the file by which a deferred reboot is requested, below a machine's root.
const RebootFlag = "run/reboot-required"

// AwaitRebootFlag waits until a deferred reboot is requested.
func (s Simulated) AwaitRebootFlag() {
	s.T.Helper()
	Eventually(s.T, func() error {
		_, err := os.Stat(s.Machine.Path(RebootFlag))
		return err
	})
}
