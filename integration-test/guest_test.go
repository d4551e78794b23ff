//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/nspawn"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

const (
	guestLibDir     = "/var/lib/waagent"
	guestHandlerDir = guestLibDir + "/" + sim.ExtensionName + "-1.0.0"
	guestLogDir     = "/var/log/azure/" + sim.ExtensionName
)

// agentUnit runs the handler as Debian's agent does: in its own cgroup, with the default KillMode.
// Nothing starts it at boot. Its detached child shows that stopping it kills whatever stayed behind.
const agentUnit = `[Service]
Type=oneshot
RemainAfterExit=yes
WorkingDirectory=` + guestHandlerDir + `
Environment=ConfigSequenceNumber=0 AFTERBOOT_METADATA_ENDPOINT=http://127.0.0.1:1
ExecStart=/bin/sh -ec 'bin/afterboot install; bin/afterboot enable; setsid sleep infinity & echo $$! >/probe/agent-child'
`

const guestEnvironment = `[{"name": "` + sim.ExtensionName + `", "version": 1.0, "handlerEnvironment": {
  "configFolder": "` + guestHandlerDir + `/config",
  "statusFolder": "` + guestHandlerDir + `/status",
  "logFolder": "` + guestLogDir + `",
  "eventsFolder": "` + guestLogDir + `/events"
}}]`

// guest is a machine with real systemd and real paths, on which the package is ready to be enabled.
type guest struct {
	*nspawn.Guest
	probe
}

// newGuest is switched off, and has nothing of Afterboot's.
func newGuest(t *testing.T, layers ...string) guest {
	machine := nspawn.New(t, layers...)
	return guest{Guest: machine, probe: newProbe(t, machine.Root)}
}

func bootGuest(t *testing.T) guest {
	g := newGuest(t)
	g.unpackExtension()
	g.Boot()
	return g
}

// unpackExtension makes the package ready to be enabled.
func (g guest) unpackExtension() {
	t := g.t
	bed.Must(t, os.Mkdir(g.Root+guestLibDir, 0o700))
	bed.Unpack(t, g.Root+guestHandlerDir)
	for _, dir := range []string{guestHandlerDir + "/status", guestLogDir + "/events"} {
		bed.Must(t, os.MkdirAll(g.Root+dir, 0o755))
	}
	g.WriteFile(guestHandlerDir+"/HandlerEnvironment.json", guestEnvironment)
	g.WriteFile("/etc/systemd/system/agent.service", agentUnit)
	t.Cleanup(func() {
		if t.Failed() {
			showLogs(t, g.Root)
		}
	})
}

// enable starts the agent's unit with these settings.
func (g guest) enable(s sections) {
	g.t.Helper()
	tenant, err := sim.NewTenant()
	bed.Must(g.t, err)
	bed.Must(g.t, tenant.WriteFiles(g.Root+guestLibDir))
	g.WriteFile(guestHandlerDir+"/config/0.settings", string(s.file(g.t, tenant)))
	g.Run("systemctl start agent.service")
}

func (g guest) await(accept func(status.Status) bool) status.Status {
	g.t.Helper()
	path := status.Path(filepath.Join(g.Root, guestHandlerDir, "status"), 0)
	return awaitStatus(g.t, func() (status.Status, error) { return status.Read(path) }, accept)
}

// finish returns the status once the runner has nothing left to do and has exited cleanly.
func (g guest) finish() status.Status {
	g.t.Helper()
	g.await(sim.Final)
	bed.Eventually(g.t, func() error {
		if state := g.runner("ActiveState"); state != "inactive" {
			return fmt.Errorf("afterboot.service is %s", state)
		}
		return nil
	})
	return g.await(sim.Final)
}

// runner returns a property of afterboot.service.
func (g guest) runner(property string) string {
	g.t.Helper()
	return g.Run("systemctl show afterboot.service --value --property " + property)
}

// alive reports whether the process runs whose number is in one of the probe's files.
func (g guest) alive(pidFile string) bool {
	g.t.Helper()
	// A zombie has no exe.
	return g.Run(fmt.Sprintf(`pid=$(cat /%s/%s); if [ -e "/proc/${pid:?}/exe" ]; then echo alive; fi`, probeDir, pidFile)) == "alive"
}
