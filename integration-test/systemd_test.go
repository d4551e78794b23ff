//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestARunWithThreeRebootsEndsWithNoAgentToResumeIt(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{
		protected: `secrets: {TOKEN: open-sesame}`,
		public: `
steps:
- name: declared
  run: hold; mark; cat /proc/sys/kernel/random/boot_id >>/probe/boots
  reboot: after
- name: exit194
  run: |
    mark; cat /proc/sys/kernel/random/boot_id >>/probe/boots
    [ -e /probe/asked ] || { touch /probe/asked; exit 194; }
- name: itself
  run: mark; reboot; sleep infinity
  reboot: itself
- name: last
  run: test "$TOKEN" = open-sesame; mark; cat /proc/sys/kernel/random/boot_id >>/probe/boots
  secrets: [TOKEN]`,
	})
	g.release()

	g.AwaitBoot(4)
	s := g.finish()
	wantSuccess(t, s)
	wantSteps(t, s, "declared: Succeeded", "exit194: Succeeded", "itself: Succeeded", "last: Succeeded")
	g.wantMarks("declared", "exit194", "exit194", "itself", "last")
	if seen := g.Run("sort -u /probe/boots | wc -l"); g.Boots() != 4 || seen != "4" {
		t.Errorf("the guest booted %d times and the steps saw %s boots, want 4", g.Boots(), seen)
	}
	if state := g.Run("systemctl show agent.service --value --property ActiveState"); state != "inactive" {
		t.Errorf("the agent is %s, and so may have resumed the run", state)
	}
}

func TestStoppingTheAgentDoesNotDisturbAStep(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{public: "steps: [{name: long, run: 'mark begin; hold; mark end'}, {name: next, run: mark}]"})
	g.awaitMarks("begin")
	runner := g.runner("MainPID")

	childBefore := g.alive("agent-child")
	g.Run("systemctl stop agent.service")
	if !childBefore || g.alive("agent-child") {
		t.Fatal("stopping the agent did not kill its detached child, so this test proves nothing")
	}
	if now := g.runner("MainPID"); now != runner || now == "0" {
		t.Errorf("the runner was process %s and is now %s", runner, now)
	}
	g.release()
	wantSuccess(t, g.finish())
	g.wantMarks("begin", "end", "next")
}

func TestAKilledRunnerComesBackAndRepeatsOnlyTheInterruptedStep(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{protected: `
steps:
- {name: done, run: mark}
- {name: cut, run: 'echo $$ >/probe/try$AFTERBOOT_ATTEMPT; mark try$AFTERBOOT_ATTEMPT; hold; mark end'}
- {name: next, run: mark}`})
	g.awaitMarks("done", "try1")

	g.Run("systemctl kill --kill-whom=main --signal=KILL afterboot.service")
	g.awaitMarks("done", "try1", "try2")
	if g.alive("try1") {
		t.Error("the first attempt still runs beside the second")
	}
	g.release()
	wantSuccess(t, g.finish())
	g.wantMarks("done", "try1", "try2", "end", "next")
}

func TestAScriptThatIsCutOffBetweenItsWorkAndItsRebootStillGetsOne(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{public: `
steps:
- {name: cut, run: touch /probe/done; mark; hold; reboot, reboot: itself, check: test -e /probe/done}
- {name: next, run: mark}`})
	g.awaitMarks("cut")

	g.Run("systemctl kill --kill-whom=main --signal=KILL afterboot.service")
	g.AwaitBoot(2)
	wantSuccess(t, g.finish())
	g.wantMarks("cut", "next")
}

func TestAnUnexpectedRebootRepeatsOnlyTheInterruptedStep(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{public: "steps: [{name: done, run: mark}, {name: cut, run: 'mark try$AFTERBOOT_ATTEMPT; hold'}]"})
	g.awaitMarks("done", "try1")

	g.Reboot()
	g.awaitMarks("done", "try1", "try2")
	g.release()
	wantSuccess(t, g.finish())
}

func TestADaemonThatAStepLeavesOutlivesTheRunner(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	// It keeps the step's output open, and writes to it after the runner has gone.
	g.enable(sections{public: `
steps:
- {name: daemon, run: '(hold; echo still here; mark daemon; exec sleep infinity) & echo $! >/probe/daemon'}
- {name: next, run: mark}`})
	wantSuccess(t, g.finish())
	g.wantMarks("next")

	g.release()
	g.awaitMarks("next", "daemon")
	if !g.alive("daemon") {
		t.Error("the daemon has died")
	}
	bed.Eventually(t, func() error {
		_, err := g.Try("grep -q 'still here' /var/lib/afterboot/logs/daemon.log")
		return err
	})
}

func TestOnlyEveryBootStepsRunAgainAfterAFinalStatus(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{protected: "steps: [{name: setup, run: mark}, {name: boot, run: mark, when: everyBoot}]"})
	wantSuccess(t, g.finish())

	marks := []string{"setup", "boot"}
	for range 2 {
		g.Reboot()
		marks = append(marks, "boot")
		g.awaitMarks(marks...)
		wantSuccess(t, g.finish())
		g.wantMarks(marks...)
	}
}

func TestAStepRunsAsItsUser(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	store := newBlobStore(t, nil)
	g.enable(sections{
		protected: `secrets: {TOKEN: open-sesame}`,
		public: store.settings + `
steps:
- {name: account, run: useradd --create-home --groups adm worker}
- name: work
  user: worker
  secrets: [TOKEN]
  files: ["` + store.putJob("#!/bin/sh\nmark job\n") + `?sig=anything"]
  run: |
    mark "$(id -un):$(id -Gn | tr ' ' ,):$USER:$HOME:$TOKEN"
    ./job.sh
    echo writable >result
    if ls /var/lib/afterboot/checkpoint || ls /var/lib/afterboot/logs; then mark exposed; fi
- {name: after, run: 'mark $(id -un)'}`,
	})
	wantSuccess(t, g.finish())
	g.wantMarks("worker:worker,adm:worker:/home/worker:open-sesame", "job", "root")
}

func TestRemovalTakesTheUnitAway(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	const traces = `find /etc /run /usr /var -iname '*afterboot*' -not -path '/var/log/*' -not -path '/var/lib/waagent/*'`
	g.enable(sections{public: "steps: [{name: boot, run: mark, when: everyBoot}]"})
	wantSuccess(t, g.finish())
	if found := g.Run(traces); !containsAll(found, "multi-user.target.wants/afterboot.service", "/usr/local/bin/afterboot", "/var/lib/afterboot") {
		t.Fatalf("before removal there is only:\n%s", found)
	}

	g.Run("cd " + guestHandlerDir + "; export ConfigSequenceNumber=0; bin/afterboot disable; bin/afterboot uninstall")
	if found := g.Run(traces); found != "" {
		t.Errorf("removal left:\n%s", found)
	}
	if state := g.runner("LoadState"); state != "not-found" {
		t.Errorf("afterboot.service is still %s", state)
	}
	if failed := g.Run("systemctl list-units --failed --no-legend"); strings.Contains(failed, "afterboot") {
		t.Errorf("systemd remembers a failure: %s", failed)
	}
}
