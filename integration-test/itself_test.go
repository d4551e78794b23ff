//go:build integration

package integration

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

// These tests are about a script that reboots the machine itself.

const rebootsItself = `steps:
- {name: kernel, reboot: itself, run: 'mark begin$AFTERBOOT_ATTEMPT; hold; mark end; reboot; sleep infinity'}
- {name: next, run: mark}`

func TestAScriptThatRebootsIsDoneAfterItsOwnRebootAndNotAfterAPowerCut(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{public: rebootsItself})
	g.awaitMarks("begin1")
	g.PowerCut()
	g.awaitMarks("begin1", "begin2")

	g.release()
	g.AwaitBoot(3)
	wantSuccess(t, g.finish())
	g.wantMarks("begin1", "begin2", "end", "next")
}

func TestAScriptThatWasStoppedBeforeItsRebootIsNotDoneAfterALaterOne(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{public: rebootsItself})
	g.awaitMarks("begin1")
	g.Run("systemctl stop afterboot.service")
	g.Reboot()
	g.awaitMarks("begin1", "begin2")
}

func TestWithoutSystemdTooOnlyAnOrderlyShutdownCompletesAScriptThatReboots(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	v.send(sections{public: rebootsItself})
	v.awaitMarks("begin1")
	bed.Must(t, v.agent.PowerCut(t.Context()))
	v.awaitMarks("begin1", "begin2")

	v.release()
	v.awaitPowerRequest()
	wantSuccess(t, v.reboot())
	v.wantMarks("begin1", "begin2", "end", "next")
}
