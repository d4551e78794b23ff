//go:build integration

package bed

import (
	"sync"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed/guestagent"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// VM is a simulated machine under the simulated agent, which lets a test do what Azure does only rarely.
type VM struct {
	Simulated
	Agent guestagent.Agent
}

// sharedTenant serves every VM, as making a key takes longer than many a test.
var sharedTenant = sync.OnceValues(sim.NewTenant)

// NewVM returns a machine that does not have the extension yet.
func NewVM(t *testing.T) VM {
	s := NewSimulated(t)
	tenant, err := sharedTenant()
	Must(t, err)
	agent, err := sim.NewAgent(tenant, s.Machine)
	Must(t, err)
	return VM{Simulated: s, Agent: guestagent.Agent{Agent: agent}}
}

// SendFile adds the extension with these settings, or updates it under the next sequence number.
func (v VM) SendFile(file []byte) {
	v.T.Helper()
	if v.Agent.Handler == nil {
		Must(v.T, v.Agent.Install(v.T.Context(), Package(v.T), "1.0.0", file))
	} else {
		Must(v.T, v.Agent.Configure(v.T.Context(), file))
	}
}

// Send is SendFile for settings in YAML.
func (v VM) Send(s Settings) {
	v.T.Helper()
	v.SendFile(s.File(v.T, v.Agent.Tenant))
}

// Await reads the status until accept takes it.
func (v VM) Await(accept func(status.Status) bool) status.Status {
	v.T.Helper()
	return AwaitStatus(v.T, v.Agent.Status, accept)
}

// Finish returns the status once the runner has nothing left to do.
func (v VM) Finish() status.Status {
	v.T.Helper()
	v.Await(sim.Final)
	v.AwaitIdle(0)
	return v.Await(sim.Final)
}

// Deploy is Send and then Finish.
func (v VM) Deploy(s Settings) status.Status {
	v.T.Helper()
	v.Send(s)
	return v.Finish()
}

// NewVMWithProgress returns a machine on which FirstStep is done, so that a failure has something to lose.
func NewVMWithProgress(t *testing.T) VM {
	v := NewVM(t)
	WantSuccess(t, v.Deploy(Settings{Public: FirstStep}))
	return v
}

// WantRecovery checks that nothing has run since FirstStep, and that good settings run only the second.
func (v VM) WantRecovery(good Settings) {
	v.T.Helper()
	v.WantMarks("first")
	s := v.Deploy(good)
	WantSuccess(v.T, s)
	WantSteps(v.T, s, "first: Skipped (unchanged)", "second: Succeeded")
	v.WantMarks("first", "second")
}

// Afterboot runs the command on the machine, and returns all that it printed.
func (v VM) Afterboot(args ...string) (string, error) {
	said, err := v.Machine.Command(v.T.Context(), v.Machine.Path("usr/local/bin/afterboot"), args...).CombinedOutput()
	return string(said), err
}

// AwaitPowerRequest waits until the machine is asked to reboot or to power off.
func (v VM) AwaitPowerRequest() {
	v.T.Helper()
	s, request, err := v.Agent.Watch(v.T.Context(), sim.Final)
	if Must(v.T, err); request == "" {
		v.T.Fatalf("no reboot was asked for: %s", ShowStatus(s))
	}
}

// Reboot restarts the machine, and again for as long as a step asks for that.
func (v VM) Reboot() status.Status {
	v.T.Helper()
	for asked := sim.RebootRequest; asked != sim.NoRequest; {
		Must(v.T, v.Agent.Reboot(v.T.Context()))
		var err error
		_, asked, err = v.Agent.Watch(v.T.Context(), sim.Final)
		Must(v.T, err)
	}
	return v.Finish()
}

// RebootOnce restarts the machine, and returns the status once the runner has nothing left to do.
// A request for another reboot ends the test.
func (v VM) RebootOnce() status.Status {
	v.T.Helper()
	Must(v.T, v.Agent.Reboot(v.T.Context()))
	Eventually(v.T, func() error {
		v.T.Helper()
		busy := v.Idle()
		v.WantNoPowerRequest()
		return busy
	})
	return v.Finish()
}
