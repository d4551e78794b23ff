//go:build linux

package sim

import (
	_ "embed" // for powerScript
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

//go:embed power.sh
var powerScript []byte

var powerCommands = []string{"reboot", "shutdown", "systemctl", "poweroff", "halt"}

// PowerRequest is what a process has asked of its machine.
type PowerRequest string

// The values of PowerRequest.
const (
	NoRequest       PowerRequest = ""
	RebootRequest   PowerRequest = "reboot"
	PowerOffRequest PowerRequest = "poweroff"
)

// PowerRequest is the last request made in this boot, or a scheduled one that is due.
// Nothing follows from one by itself.
func (m *Machine) PowerRequest() PowerRequest {
	if note, err := os.ReadFile(m.Path(powerFile)); err == nil {
		return PowerRequest(strings.TrimSpace(string(note)))
	}
	request, due := m.scheduled()
	if time.Now().Before(due) {
		return NoRequest
	}
	return request
}

// scheduled returns what a command such as `shutdown -r +5` has asked for in this boot.
func (m *Machine) scheduled() (request PowerRequest, due time.Time) {
	note, _ := os.ReadFile(m.Path(scheduleFile)) // there is none if nothing is scheduled
	var seconds int64
	if _, err := fmt.Sscan(string(note), &request, &seconds); err != nil {
		return NoRequest, time.Time{}
	}
	return request, time.Unix(seconds, 0)
}

func (m *Machine) notesOnSchedule() []string {
	if request, _ := m.scheduled(); request == NoRequest {
		return nil
	}
	return []string{"a shutdown that is scheduled for after the last step"}
}

func (m *Machine) writePowerCommands() error {
	for _, name := range powerCommands {
		if err := writeFile(m.Path(commandsDir, name), powerScript, 0o755); err != nil {
			return err
		}
		// On a noexec mount, a search of PATH would pass over the stand-ins and find the real commands.
		if err := unix.Access(m.Path(commandsDir, name), unix.X_OK); err != nil {
			return fmt.Errorf("programs cannot run from there: %w", err)
		}
	}
	return nil
}
