//go:build integration

package early

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/waagent"
	"github.com/afterboot/afterboot/integration-test/bed/wireserver"
	"github.com/afterboot/afterboot/internal/sim"
)

const earlyLog = "var/log/afterboot/runner.log"

// earlyVM is a machine whose image carries the binary, and whose guest agent has not started yet.
type earlyVM struct {
	waagent.VM
	binary string
}

func newEarlyVM(t *testing.T) *earlyVM {
	v := newOfflineEarlyVM(t)
	v.Platform.Listen()
	return v
}

// newOfflineEarlyVM cannot reach its platform until that listens.
func newOfflineEarlyVM(t *testing.T) *earlyVM {
	v := &earlyVM{VM: waagent.VM{Simulated: bed.NewSimulated(t), Platform: wireserver.New(t)}, binary: bed.Binary(t)}
	v.Goal = wireserver.Goal{State: wireserver.Enabled, Version: "1.0.0", Package: bed.Package(t), Sequence: -1}
	v.Platform.SetPlugin(wireserver.CurrentPlugin)
	v.Machine.Env = v.Platform.Environ()
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := os.ReadFile(v.Machine.Path(earlyLog))
			t.Logf("the early log:\n%s", log)
		}
	})
	return v
}

// afterEarlyRun returns a machine on which an early start has come to its end, with no step held.
func afterEarlyRun(t *testing.T, s bed.Settings) *earlyVM {
	t.Helper()
	v := newEarlyVM(t)
	v.Send(s)
	v.Release()
	v.earlyToItsEnd()
	return v
}

// sendFast is send by FastTrack, which leaves ExtensionsConfig as it was.
func (v *earlyVM) sendFast(s bed.Settings) {
	v.Goal.Sequence++
	v.Goal.Settings = s.File(v.T, v.Platform.Tenant)
	v.Platform.SetFastTrack(v.Goal)
}

// run runs the image's binary, which must succeed.
func (v *earlyVM) run(args ...string) {
	v.T.Helper()
	output, err := v.Machine.Command(context.Background(), v.binary, args...).CombinedOutput()
	if err != nil {
		v.T.Fatalf("afterboot %q ended with %v: %s", args, err, output)
	}
}

func (v *earlyVM) early(args ...string) {
	v.T.Helper()
	v.run(append([]string{"early"}, args...)...)
}

func (v *earlyVM) earlyToItsEnd() {
	v.T.Helper()
	v.early()
	v.AwaitIdle(0)
}

// joinAndSucceed wants success from the agent's `enable`, and these marks from all runs together.
func (v *earlyVM) joinAndSucceed(marks ...string) {
	v.T.Helper()
	v.join()
	bed.WantSuccess(v.T, v.Finish())
	v.WantMarks(marks...)
}

// join starts the real agent, which installs and enables the extension with the latest settings.
func (v *earlyVM) join() {
	v.T.Helper()
	v.Platform.Set(v.Goal)
	v.Agent = waagent.Start(v.T, v.Machine, v.Platform)
	v.WantCommands("install 1.0.0", "enable 1.0.0")
}

func (v *earlyVM) awaitLog(phrases ...string) {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		log, err := os.ReadFile(v.Machine.Path(earlyLog))
		if err == nil && !bed.ContainsAll(string(log), phrases...) {
			err = fmt.Errorf("the log does not have %q", phrases)
		}
		return err
	})
}

func (v *earlyVM) awaitRequests(resource wireserver.Resource, count int) {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		if got := len(v.Platform.Requests(resource)); got < count {
			return fmt.Errorf("%s was asked for %d times, not %d", resource, got, count)
		}
		return nil
	})
}

func (v *earlyVM) finishCloudInit() {
	bed.Must(v.T, os.Mkdir(v.Machine.Path("run/cloud-init"), 0o755))
	bed.Must(v.T, os.WriteFile(v.Machine.Path("run/cloud-init/result.json"), []byte("{}"), 0o644))
}

// awaitReboot reboots the machine once it asks for that.
func (v *earlyVM) awaitReboot() {
	v.T.Helper()
	bed.Eventually(v.T, func() error {
		if request := v.Machine.PowerRequest(); request != sim.RebootRequest {
			return fmt.Errorf("the machine asks for %q, not a reboot", request)
		}
		return nil
	})
	bed.Must(v.T, v.Machine.Reboot())
}
