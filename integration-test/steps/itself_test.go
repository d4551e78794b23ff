//go:build integration

package steps

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

// These tests are about a script that reboots the machine itself.

const rebootsItself = `steps:
- {name: kernel, reboot: itself, run: 'mark begin$AFTERBOOT_ATTEMPT; hold; mark end; reboot; sleep infinity'}
- {name: next, run: mark}`

func TestAScriptThatRebootsIsDoneAfterItsOwnRebootAndNotAfterAPowerCut(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Public: rebootsItself})
	g.AwaitMarks("begin1")
	g.PowerCut()
	g.AwaitMarks("begin1", "begin2")

	g.Release()
	g.AwaitBoot(3)
	bed.WantSuccess(t, g.Finish())
	g.WantMarks("begin1", "begin2", "end", "next")
}

func TestAScriptThatWasStoppedBeforeItsRebootIsNotDoneAfterALaterOne(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Public: rebootsItself})
	g.AwaitMarks("begin1")
	g.Run("systemctl stop afterboot.service")
	g.Reboot()
	g.AwaitMarks("begin1", "begin2")
}

func TestWithoutSystemdTooOnlyAnOrderlyShutdownCompletesAScriptThatReboots(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: rebootsItself})
	v.AwaitMarks("begin1")
	bed.Must(t, v.Agent.PowerCut(t.Context()))
	v.AwaitMarks("begin1", "begin2")

	v.Release()
	v.AwaitPowerRequest()
	bed.WantSuccess(t, v.Reboot())
	v.WantMarks("begin1", "begin2", "end", "next")
}
