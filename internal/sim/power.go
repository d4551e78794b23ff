//go:build linux

package sim

import (
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	powerFile = "run/sim-power"
	// scheduleFile holds a request, and the Unix time at which it is due.
	scheduleFile = "run/sim-power-later"
)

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
