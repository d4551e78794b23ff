//go:build windows

package windows

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/windows"

	"github.com/afterboot/afterboot/internal/host/carriers"
)

// isManager is false for nil. The manager's test edition has another publisher, and the same type.
func (h *handler) isManager() bool {
	return h != nil && strings.HasSuffix(strings.ToLower(h.name), ".vmapplicationmanagerwindows")
}

func (m *machine) ManagerBetweenCommands() bool {
	all := processes()
	return slices.ContainsFunc(all, func(p process) bool {
		// A console's host is a child too. The manager starts every command through cmd.
		isItsCommand := func(child process) bool {
			return child.isChildOf(p) && child.runs("cmd.exe") && child.age() >= carriers.CommandStartTime
		}
		return m.asHandler(p).isManager() && !slices.ContainsFunc(all, isItsCommand)
	})
}

// findManager takes the nearest of the manager's programs, since the one that launches it does not stay.
// If there is none, the parent is taken for it.
func findManager(handlers []*handler) *carriers.Manager {
	dir, _ := os.Getwd() // a folder that a process works in cannot be deleted
	if at := slices.IndexFunc(handlers, (*handler).isManager); at >= 0 {
		return &carriers.Manager{Process: handlers[at].id(), Age: handlers[at].age(), CommandDir: dir}
	}
	if line := ancestors(); len(line) > 1 {
		return &carriers.Manager{Process: line[1].id(), CommandDir: dir}
	}
	return nil
}

// lastShutdownLevel is the lowest that a program may take. A shutdown begins with the highest, and every process starts at 0x280.
const lastShutdownLevel = 0x100

// EndLastAtShutdown is needed since Windows tells one process at a time of a shutdown, and ends it before it tells the next.
func (*machine) EndLastAtShutdown() error {
	return windows.SetProcessShutdownParameters(lastShutdownLevel, windows.SHUTDOWN_NORETRY)
}
