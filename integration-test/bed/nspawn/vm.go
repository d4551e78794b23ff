//go:build integration

package nspawn

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// The agent's folders in the guest.
const (
	LibDir     = "/var/lib/waagent"
	HandlerDir = LibDir + "/" + sim.ExtensionName + "-1.0.0"
	logDir     = "/var/log/azure/" + sim.ExtensionName
)

// agentUnit runs the handler as Debian's agent does: in its own cgroup, with the default KillMode.
// Nothing starts it at boot. Its detached child shows that stopping it kills whatever stayed behind.
const agentUnit = `[Service]
Type=oneshot
RemainAfterExit=yes
WorkingDirectory=` + HandlerDir + `
Environment=ConfigSequenceNumber=0 AFTERBOOT_METADATA_ENDPOINT=http://127.0.0.1:1
ExecStart=/bin/sh -ec 'bin/afterboot install; bin/afterboot enable; setsid sleep infinity & echo $$! >/probe/agent-child'
`

const guestEnvironment = `[{"name": "` + sim.ExtensionName + `", "version": 1.0, "handlerEnvironment": {
  "configFolder": "` + HandlerDir + `/config",
  "statusFolder": "` + HandlerDir + `/status",
  "logFolder": "` + logDir + `",
  "eventsFolder": "` + logDir + `/events"
}}]`

// VM is a machine with real systemd and real paths, on which the package is ready to be enabled.
type VM struct {
	*Guest
	bed.Probe
}

// NewVM is switched off, and has nothing of Afterboot's.
func NewVM(t *testing.T, layers ...string) VM {
	machine := New(t, layers...)
	return VM{Guest: machine, Probe: bed.NewProbe(t, machine.Root)}
}

// BootVM returns a running machine on which the package is ready to be enabled.
func BootVM(t *testing.T) VM {
	g := NewVM(t)
	g.UnpackExtension()
	g.Boot()
	return g
}

// UnpackExtension makes the package ready to be enabled.
func (g *Guest) UnpackExtension() {
	t := g.t
	bed.Must(t, os.Mkdir(g.Root+LibDir, 0o700))
	bed.Unpack(t, g.Root+HandlerDir)
	for _, dir := range []string{HandlerDir + "/status", logDir + "/events"} {
		bed.Must(t, os.MkdirAll(g.Root+dir, 0o755))
	}
	g.WriteFile(HandlerDir+"/HandlerEnvironment.json", guestEnvironment)
	g.WriteFile("/etc/systemd/system/agent.service", agentUnit)
	t.Cleanup(func() {
		if t.Failed() {
			bed.ShowLogs(t, g.Root)
		}
	})
}

// Enable starts the agent's unit with these settings.
func (g VM) Enable(s bed.Settings) {
	g.T.Helper()
	tenant, err := sim.NewTenant()
	bed.Must(g.T, err)
	bed.Must(g.T, tenant.WriteFiles(g.Root+LibDir))
	g.WriteFile(HandlerDir+"/config/0.settings", string(s.File(g.T, tenant)))
	g.Run("systemctl start agent.service")
}

// Await reads the status until accept takes it.
func (g VM) Await(accept func(status.Status) bool) status.Status {
	g.T.Helper()
	path := status.Path(filepath.Join(g.Root, HandlerDir, "status"), 0)
	return bed.AwaitStatus(g.T, func() (status.Status, error) { return status.Read(path) }, accept)
}

// Finish returns the status once the runner has nothing left to do and has exited cleanly.
func (g VM) Finish() status.Status {
	g.T.Helper()
	g.Await(sim.Final)
	bed.Eventually(g.T, func() error {
		if state := g.Runner("ActiveState"); state != "inactive" {
			return fmt.Errorf("afterboot.service is %s", state)
		}
		return nil
	})
	return g.Await(sim.Final)
}

// Runner returns a property of afterboot.service.
func (g VM) Runner(property string) string {
	g.T.Helper()
	return g.Run("systemctl show afterboot.service --value --property " + property)
}

// Alive reports whether the process runs whose number is in one of the probe's files.
func (g VM) Alive(pidFile string) bool {
	g.T.Helper()
	// A zombie has no exe.
	return g.Run(fmt.Sprintf(`pid=$(cat /%s/%s); if [ -e "/proc/${pid:?}/exe" ]; then echo alive; fi`, bed.ProbeDir, pidFile)) == "alive"
}

// UnitsDir is where an administrator's units go.
const UnitsDir = "/etc/systemd/system/"
