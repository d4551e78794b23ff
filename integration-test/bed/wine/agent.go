//go:build integration

package wine

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine/guest"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// The agent's folders for the extension. Each has one for each version.
const (
	ExtensionName = "Afterboot.Extensions.AfterbootWindows"
	PluginDir     = `C:\Packages\Plugins\` + ExtensionName
	LogDir        = `C:\WindowsAzure\Logs\Plugins\` + ExtensionName
)

// Slowness is what reboots and starts of PowerShell may add to a wait.
const Slowness = time.Minute

// agent is what the stand-in for the guest agent knows.
type agent struct {
	// Version is the installed one, or "".
	Version string
	// Sequence is the number of the latest settings.
	Sequence int
	// StartOver, if it is set, is asked when a command has failed. If it agrees, the agent repeats that part of its work.
	StartOver func() bool
	settings  []byte
}

// HandlerDir is where the agent unpacks a version.
func HandlerDir(version string) string { return PluginDir + `\` + version }

// ImportCertificate puts a certificate and its key into LocalMachine\My.
func (v *VM) ImportCertificate(tenant *sim.Tenant) {
	v.T.Helper()
	dir := v.T.TempDir()
	bed.Must(v.T, tenant.WriteFiles(dir))
	base := filepath.Join(dir, tenant.Thumbprint())
	pair, err := tls.LoadX509KeyPair(base+".crt", base+".prv")
	bed.Must(v.T, err)
	pfx, err := pkcs12.LegacyDES.Encode(pair.PrivateKey, pair.Leaf, nil, "")
	bed.Must(v.T, err)
	call[guest.None](v, "ImportCertificate", pfx)
}

// RemoveCertificate takes it out again.
func (v *VM) RemoveCertificate(tenant *sim.Tenant) {
	v.T.Helper()
	call[guest.None](v, "RemoveCertificate", tenant.Thumbprint())
}

// Send adds the extension with these settings, as version 1.0.0, or updates it under the next sequence number.
func (v *VM) Send(s bed.Settings) {
	v.T.Helper()
	v.Deliver(s)
	v.Enable()
}

// Deliver is Send, but for the call of enable.
func (v *VM) Deliver(s bed.Settings) {
	v.T.Helper()
	v.settings = s.File(v.T, v.Tenant)
	if v.Version != "" {
		v.Sequence++
		v.writeSettings(v.Version)
		return
	}
	v.Version, v.Sequence = "1.0.0", 0
	v.Unpack(v.Package, v.Version)
	v.carryOut(order{v.Version, "install"})
}

// Enable repeats the latest settings, as the agent does whenever it starts.
func (v *VM) Enable() {
	v.T.Helper()
	v.carryOut(order{v.Version, "enable"})
}

// Disable runs the handler's disable command.
func (v *VM) Disable() {
	v.T.Helper()
	v.carryOut(order{v.Version, "disable"})
}

// Upgrade moves to the version in another package, with the same settings. It takes the order of the Linux agent,
// as that of the Windows agent is not known. No status is carried over.
func (v *VM) Upgrade(source, version string) {
	v.T.Helper()
	old := v.Version
	v.Unpack(source, version)
	v.carryOut(order{old, "disable"}, order{version, "update"}, order{old, "uninstall"})
	v.Version = version
	v.DeleteHandler(old)
	v.carryOut(order{version, "install"})
	v.Enable()
}

// Remove takes the extension away. Its logs stay.
func (v *VM) Remove() {
	v.T.Helper()
	v.Disable()
	v.carryOut(order{v.Version, "uninstall"})
	v.DeleteHandler(v.Version)
	v.Version = ""
}

// DeleteHandler deletes a version's folder from inside the VM, where a file that is in use stays.
func (v *VM) DeleteHandler(version string) {
	v.T.Helper()
	call[Result](v, "Run", CmdLine(`rmdir /s /q "`+HandlerDir(version)+`"`))
}

// Unpack lays out a version's folder with the latest settings, and runs nothing.
func (v *VM) Unpack(source, version string) {
	v.T.Helper()
	dir, logs := HandlerDir(version), LogDir+`\`+version
	copyPackage(v.T, source, v.Path(dir))
	folders := map[string]string{
		"logFolder": logs, "configFolder": dir + `\RuntimeSettings`, "statusFolder": dir + `\Status`, "eventsFolder": logs + `\Events`,
	}
	for _, folder := range folders {
		bed.Must(v.T, os.MkdirAll(v.Path(folder), 0o755))
	}
	folders["heartbeatFile"] = dir + `\Status\HeartBeat.Json`
	environment, err := json.Marshal(folders)
	bed.Must(v.T, err)
	v.WriteFile(dir+`\HandlerEnvironment.json`, fmt.Sprintf(`[{"version": 1, "handlerEnvironment": %s}]`, environment))
	v.writeSettings(version)
}

func (v *VM) writeSettings(version string) {
	v.T.Helper()
	v.WriteFile(fmt.Sprintf(`%s\RuntimeSettings\%d.settings`, HandlerDir(version), v.Sequence), string(v.settings))
}

// Handle runs one of the five commands of an unpacked version, such as "enable", as its manifest says. No reboot comes meanwhile.
func (v *VM) Handle(version, command string) Result {
	v.T.Helper()
	dir := HandlerDir(version)
	var manifest [1]struct{ HandlerManifest map[string]string }
	bed.Must(v.T, json.Unmarshal([]byte(v.ReadFile(dir+`\HandlerManifest.json`)), &manifest))
	c := CmdLine(`"` + dir + `\` + manifest[0].HandlerManifest[command+"Command"] + `"`)
	c.Dir, c.Env = dir, []string{"ConfigSequenceNumber=" + strconv.Itoa(v.Sequence)}
	return call[Result](v, "Run", c)
}

// order is a command for one version's handler.
type order struct{ version, command string }

// carryOut ends the test if a command fails, unless StartOver has them all repeated.
func (v *VM) carryOut(orders ...order) {
	v.T.Helper()
	for _, o := range orders {
		result := v.Handle(o.version, o.command)
		if result.Code == 0 {
			continue
		}
		if v.StartOver == nil || !v.StartOver() {
			v.T.Fatalf("%s of %s ended with exit code %d: %s", o.command, o.version, result.Code, result.Output)
		}
		v.carryOut(orders...)
		return
	}
}

// StatusPath is where this computer has the status of a sequence number.
func (v *VM) StatusPath(sequence int) string {
	return status.Path(v.Path(HandlerDir(v.Version)+`\Status`), sequence)
}

// Status is what the agent would upload now. With no file yet, that is transitioning.
func (v *VM) Status() (status.Status, error) {
	current, err := status.Read(v.StatusPath(v.Sequence))
	if errors.Is(err, fs.ErrNotExist) {
		return status.Status{State: status.Transitioning}, nil
	}
	return current, err
}

// Await reads the status until accept takes it.
func (v *VM) Await(accept func(status.Status) bool) status.Status {
	v.T.Helper()
	return bed.AwaitStatusAfter(v.T, Slowness, v.Status, accept)
}

// Finish returns the status once the runner has nothing left to do.
func (v *VM) Finish() status.Status {
	v.T.Helper()
	v.Await(sim.Final)
	v.AwaitIdle()
	return v.Await(sim.Final)
}

// Deploy is Send and then Finish.
func (v *VM) Deploy(s bed.Settings) status.Status {
	v.T.Helper()
	v.Send(s)
	return v.Finish()
}
