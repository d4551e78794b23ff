//go:build linux

package linux

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/afterboot/afterboot/internal/durable"
	"github.com/afterboot/afterboot/internal/host"
)

// Reboot goes through the first program on env's PATH that speaks for the init system.
func (m *machine) Reboot(env host.Env) error {
	for _, way := range [][]string{{"systemctl", "reboot"}, {"shutdown", "-r", "now"}, {"reboot"}} {
		_, err := tool(env, way[0], way[1:]...)
		if err == nil || m.ShuttingDown() {
			return nil
		}
		missing := errors.Is(err, exec.ErrNotFound)
		notInCharge := way[0] == "systemctl" && !m.hasSystemd()
		if !missing && !notInCharge {
			return err
		}
	}
	return fmt.Errorf("%w: no systemctl, shutdown or reboot works here", host.ErrNoWayToReboot)
}

// FlagReboot does as Debian's packages do.
func (m *machine) FlagReboot() error {
	return durable.WriteFile(m.Path("/run/reboot-required"), []byte("*** System restart required ***\n"), 0o644)
}

// systemState is what `systemctl is-system-running` prints, or "" without systemd.
func (m *machine) systemState() string {
	state, _ := m.systemd.property("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager.SystemState").(string)
	return state
}

func (m *machine) StaysUp() bool {
	state := m.systemState()
	return state != "" && state != "stopping"
}

func (m *machine) ShuttingDown() bool {
	if m.systemState() == "stopping" {
		return true
	}
	// An inhibitor, such as the kubelet's or unattended-upgrades', holds a shutdown
	// in logind for a while, during which systemd itself knows nothing of it.
	if inhibitors, _ := os.ReadDir(m.Path("/run/systemd/inhibit")); len(inhibitors) == 0 {
		return false
	}
	preparing, _ := m.systemBus.property("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager.PreparingForShutdown").(bool)
	return preparing
}
