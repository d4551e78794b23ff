//go:build linux

package linux

import (
	"path"
	"slices"
	"strings"

	"github.com/afterboot/afterboot/internal/host"
)

// managesApplications is for a handler. The manager's test edition has another publisher, and the same type.
func (a ancestor) managesApplications() bool {
	return strings.HasSuffix(strings.ToLower(a.extensionName()), ".vmapplicationmanagerlinux")
}

// describeManager fills in the carrier of a VM Application.
func describeManager(c *host.Carrier) {
	c.Name = "the VM Application manager"
	c.Apply = c.Process
	c.Patience = withMargin(extensionLimit)
	line := ancestors()
	if len(line) < 2 {
		return
	}

	// The manager is the nearest of its handler's programs, since the one that launches it does not stay.
	// If none is to be seen, the parent is taken for it.
	at := slices.IndexFunc(line[1:], ancestor.isHandlersProgram)
	command := line[max(at, 0)]
	manager := line[max(at, 0)+1]
	c.Process = manager.id()
	c.BehindShell = at > 0
	if at >= 0 {
		c.Patience -= manager.age()
	}

	// It runs each command in a folder APPLICATION/VERSION.
	folder := command.link("cwd")
	c.Deployment = path.Join(path.Base(path.Dir(folder)), path.Base(folder))
}
