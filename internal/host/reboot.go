package host

import (
	"errors"
	"os"
	"os/exec"

	"github.com/afterboot/afterboot/internal/durable"
)

// ErrNoWayToReboot means that asking again is of no use.
var ErrNoWayToReboot = errors.New("there is no systemctl, shutdown or reboot that works here")

// Reboot asks once for a reboot, through the first program on env's PATH that speaks for the init system.
// A refusal stands: a cruder way could override what is holding the reboot back.
func (m *Machine) Reboot(env Env) error {
	for _, way := range [][]string{{"systemctl", "reboot"}, {"shutdown", "-r", "now"}, {"reboot"}} {
		_, err := env.tool(way[0], way[1:]...)
		if err == nil || m.ShuttingDown() {
			return nil
		}
		missing := errors.Is(err, exec.ErrNotFound)
		notInCharge := way[0] == "systemctl" && !m.hasSystemd()
		if !missing && !notInCharge {
			return err
		}
	}
	return ErrNoWayToReboot
}

// FlagReboot asks for a reboot the way Debian's packages do, which kured and login messages act on.
func (m *Machine) FlagReboot() error {
	return durable.WriteFile(m.Path("/run/reboot-required"), []byte("*** System restart required ***\n"), 0o644)
}

// ShuttingDown reports whether systemd has begun to take the machine down.
func (m *Machine) ShuttingDown() bool {
	if !m.hasSystemd() {
		return false
	}
	if state, _ := m.env.tool("systemctl", "is-system-running"); state == "stopping" {
		return true
	}
	// An inhibitor, such as the kubelet's or unattended-upgrades', holds a shutdown
	// in logind for a while, during which systemd itself knows nothing of it.
	if inhibitors, _ := os.ReadDir(m.Path("/run/systemd/inhibit")); len(inhibitors) == 0 {
		return false
	}
	answer, _ := m.env.tool("busctl", "--timeout=5", "get-property", "org.freedesktop.login1",
		"/org/freedesktop/login1", "org.freedesktop.login1.Manager", "PreparingForShutdown")
	return answer == "b true"
}
