//go:build integration

// Package waagent drives the extension code of Debian's guest agent on a simulated machine,
// one pass at a time. The agent's daemon never runs.
package waagent

import (
	"context"
	_ "embed" // for driver
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
	"github.com/afterboot/afterboot/internal/sim"
)

//go:embed driver.py
var driver []byte

// Where the agent keeps things on its machine.
const (
	LibDir       = "var/lib/waagent"
	ExtensionLog = "var/log/azure"
	logFile      = "var/log/waagent.log"
)

// bytecodeDir spares each agent compiling itself, and keeps the component's folder unchanged.
// The tests' /run is their own.
const bytecodeDir = "/run/waagent-bytecode"

var complaint = regexp.MustCompile(`(?m)^\S+ (WARNING|ERROR) .*$`)

// Agent is a running guest agent.
type Agent struct {
	t        testing.TB
	machine  *sim.Machine
	platform *wireserver.Server
	library  string
	dir      string

	process *exec.Cmd
	orders  io.WriteCloser
	answers *json.Decoder
}

// Start runs an agent until the test ends.
func Start(t testing.TB, machine *sim.Machine, platform *wireserver.Server) *Agent {
	t.Helper()
	library := filepath.Join(bed.Component(t, "waagent"), "usr/lib/python3/dist-packages")
	a := &Agent{t: t, machine: machine, platform: platform, library: library, dir: t.TempDir()}
	for _, dir := range []string{LibDir, ExtensionLog} {
		bed.Must(t, os.MkdirAll(machine.Path(dir), 0o755))
	}
	configuration := fmt.Appendf(nil, "Lib.Dir=%s\nExtension.LogDir=%s\nAutoUpdate.Enabled=n\n",
		machine.Path(LibDir), machine.Path(ExtensionLog))
	bed.Must(t, os.WriteFile(filepath.Join(a.dir, "waagent.conf"), configuration, 0o644))
	bed.Must(t, os.WriteFile(filepath.Join(a.dir, "driver.py"), driver, 0o644))
	a.start()
	t.Cleanup(a.Stop)
	return a
}

func (a *Agent) start() {
	a.process = a.machine.Command(context.Background(), "/usr/bin/python3", "-X", "pycache_prefix="+bytecodeDir, "-W", "ignore",
		filepath.Join(a.dir, "driver.py"), filepath.Join(a.dir, "waagent.conf"), a.machine.Path(logFile), a.platform.Address)
	a.process.Env = append(append(a.process.Env, a.platform.Environ()...), "PYTHONPATH="+a.library)
	a.process.Stderr = os.Stderr
	var err error
	a.orders, err = a.process.StdinPipe()
	bed.Must(a.t, err)
	answers, err := a.process.StdoutPipe()
	bed.Must(a.t, err)
	a.answers = json.NewDecoder(answers)
	bed.Must(a.t, a.process.Start())
}

// Stop ends the agent, as must be done before its machine reboots. Restart brings it back.
func (a *Agent) Stop() {
	if a.process.ProcessState != nil {
		return
	}
	a.orders.Close()
	if err := a.process.Wait(); err != nil {
		a.t.Errorf("the agent ended badly: %v", err)
	}
}

// Restart replaces the agent with a new one, which takes the current goal state for news.
func (a *Agent) Restart() {
	a.Stop()
	a.start()
}

// Poll has the agent act on the goal state if it is new, and upload the status.
// It returns the handler's commands that ran, such as "enable 1.0.0".
func (a *Agent) Poll() []string {
	a.t.Helper()
	return a.order("poll")
}

// CollectEvents has the agent parse and remove the extension's event files.
// It returns the messages of the events that it accepted.
func (a *Agent) CollectEvents() []string {
	a.t.Helper()
	return a.order("events")
}

// Complaints returns the warnings and errors in the agent's log. That is the only trace of a
// failed uninstall or a malformed event.
func (a *Agent) Complaints() []string {
	a.t.Helper()
	log, err := os.ReadFile(a.machine.Path(logFile))
	bed.Must(a.t, err)
	return complaint.FindAllString(string(log), -1)
}

func (a *Agent) order(name string) []string {
	a.t.Helper()
	_, err := fmt.Fprintln(a.orders, name)
	bed.Must(a.t, err)
	var answer []string
	if err := a.answers.Decode(&answer); err != nil {
		a.t.Fatalf("the agent did not answer %q: %v", name, err)
	}
	return answer
}
