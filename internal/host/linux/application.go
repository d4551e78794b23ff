//go:build linux

package linux

import (
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/host"
	"github.com/afterboot/afterboot/internal/host/carriers"
)

// managesApplications is for a handler. The manager's test edition has another publisher, and the same type.
func (a ancestor) managesApplications() bool {
	return strings.HasSuffix(strings.ToLower(a.extensionName()), ".vmapplicationmanagerlinux")
}

func (a ancestor) isManager() bool { return a.managesApplications() && a.isHandlersProgram() }

func (*machine) ManagerBetweenCommands() bool {
	all := processes()
	return slices.ContainsFunc(all, func(p process) bool {
		isItsCommand := func(child process) bool { return child.parent == p.pid && child.age() >= carriers.CommandStartTime }
		return asAncestor(p).isManager() && !slices.ContainsFunc(all, isItsCommand)
	})
}

// managersChild returns the place in a line of ancestors of the command that the manager has started, or -1.
// The manager is the nearest of its handler's programs, since the one that launches it does not stay.
func managersChild(line []ancestor) int {
	return slices.IndexFunc(line[min(1, len(line)):], ancestor.isManager)
}

// describeManager fills in the carrier of a VM Application. If no manager is to be seen, the parent is taken for it.
func describeManager(c *host.Carrier) {
	line := ancestors()
	if len(line) < 2 {
		carriers.DescribeApplication(c, nil)
		return
	}
	at := max(managersChild(line), 0)
	caller := line[at+1]
	manager := &carriers.Manager{Process: caller.id(), CommandDir: line[at].link("cwd")}
	if caller.isManager() {
		manager.Age = caller.age()
	}
	carriers.DescribeApplication(c, manager)
	c.BehindShell = at > 0
}

// EndLastAtShutdown has nothing to do: the signal of a shutdown does not end a process that has asked for it.
func (*machine) EndLastAtShutdown() error { return nil }
