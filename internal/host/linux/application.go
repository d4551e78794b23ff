//go:build linux

package linux

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/afterboot/afterboot/internal/host"
)

// managesApplications is for a handler. The manager's test edition has another publisher, and the same type.
func (a ancestor) managesApplications() bool {
	return strings.HasSuffix(strings.ToLower(a.extensionName()), ".vmapplicationmanagerlinux")
}

func (a ancestor) isManager() bool { return a.managesApplications() && a.isHandlersProgram() }

// commandStartTime is how long a command is given to prepare for a signal.
const commandStartTime = 5 * time.Second

func (*machine) ManagerBetweenCommands() bool {
	all := processes()
	return slices.ContainsFunc(all, func(p process) bool {
		isItsCommand := func(child process) bool { return child.parent == p.pid && child.age() >= commandStartTime }
		return asAncestor(p).isManager() && !slices.ContainsFunc(all, isItsCommand)
	})
}

// managersChild returns the place in a line of ancestors of the command that the manager has started, or -1.
// The manager is the nearest of its handler's programs, since the one that launches it does not stay.
func managersChild(line []ancestor) int {
	return slices.IndexFunc(line[min(1, len(line)):], ancestor.isManager)
}

// deployment is for a command of the manager, which starts each in a folder APPLICATION/VERSION.
func (a ancestor) deployment() (application, version string) {
	folder := a.link("cwd")
	return path.Base(path.Dir(folder)), path.Base(folder)
}

// describeManager fills in the carrier of a VM Application. If no manager is to be seen, the parent is taken for it.
func describeManager(c *host.Carrier) {
	c.Name = "the VM Application manager"
	c.Apply = c.Process
	c.Patience = withMargin(extensionLimit)
	line := ancestors()
	if len(line) < 2 {
		return
	}
	at := max(managersChild(line), 0)
	manager := line[at+1]
	c.Process = manager.id()
	c.Deployment = path.Join(line[at].deployment())
	c.BehindShell = at > 0
	if manager.isManager() {
		c.Patience -= manager.age()
	}
}
