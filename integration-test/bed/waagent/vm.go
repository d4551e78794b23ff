//go:build integration

package waagent

import (
	"fmt"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/settings"
	"github.com/afterboot/afterboot/status"
)

// VM is a simulated machine under the real guest agent. Every status that it returns is one
// that the agent uploaded.
type VM struct {
	bed.Simulated
	Platform *wireserver.Server
	Agent    *Agent
	Goal     wireserver.Goal
}

// NewVM starts the agent. Any complaint in its log fails the test.
func NewVM(t *testing.T) *VM {
	v := &VM{Simulated: bed.NewSimulated(t), Platform: wireserver.Start(t)}
	v.Agent = Start(t, v.Machine, v.Platform)
	v.Goal = wireserver.Goal{State: wireserver.Enabled, Version: "1.0.0", Package: bed.Package(t), Sequence: -1}
	t.Cleanup(func() {
		for _, complaint := range v.Agent.Complaints() {
			t.Errorf("the agent complained: %s", complaint)
		}
	})
	return v
}

// Send offers settings under the next sequence number.
func (v *VM) Send(s bed.Settings) {
	v.Goal.Sequence++
	v.Goal.Settings = s.File(v.T, v.Platform.Tenant)
	v.Platform.Set(v.Goal)
}

// MoveTo offers the same package under another version.
func (v *VM) MoveTo(version string) {
	v.Goal.Version = version
	v.Platform.Set(v.Goal)
}

// Remove takes the extension out of the goal state.
func (v *VM) Remove() {
	v.Goal.State = wireserver.Removed
	v.Platform.Set(v.Goal)
}

// WantCommands lets the agent make a pass, and checks which of the handler's commands it ran.
func (v *VM) WantCommands(want ...string) {
	v.T.Helper()
	if got := v.Agent.Poll(); !slices.Equal(got, want) {
		v.T.Fatalf("the agent ran %q, want %q", got, want)
	}
}

func (v *VM) uploaded() (status.Status, error) {
	v.T.Helper()
	v.WantCommands()
	report := v.Platform.Report()
	if report.Handler != "Ready" || report.Version != v.Goal.Version || report.Sequence != v.Goal.Sequence {
		v.T.Fatalf("want version %s to be Ready at number %d, got %+v", v.Goal.Version, v.Goal.Sequence, report)
	}
	return report.Status, nil
}

// Await lets the agent upload the status until accept takes it.
func (v *VM) Await(accept func(status.Status) bool) status.Status {
	v.T.Helper()
	return bed.AwaitStatus(v.T, v.uploaded, accept)
}

// Finish returns the status once the agent is the machine's only process.
func (v *VM) Finish() status.Status {
	v.T.Helper()
	v.Await(sim.Final)
	v.AwaitIdle(1)
	return v.Await(sim.Final)
}

// WrittenSettings returns the current N.settings as `enable` sees them.
func (v *VM) WrittenSettings() settings.Sections {
	v.T.Helper()
	envelope, err := settings.ReadEnvelope(v.Machine.Path(LibDir, sim.ExtensionName+"-1.0.0", "config", fmt.Sprint(v.Goal.Sequence, ".settings")))
	bed.Must(v.T, err)
	opened, err := envelope.Open(v.Machine.Path(LibDir))
	bed.Must(v.T, err)
	canonical, err := opened.JSON()
	bed.Must(v.T, err)
	return canonical
}
