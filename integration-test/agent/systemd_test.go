//go:build integration

package agent

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

func TestARunWithThreeRebootsEndsWithNoAgentToResumeIt(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{
		Protected: `secrets: {TOKEN: open-sesame}`,
		Public: `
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
	g.Release()

	g.AwaitBoot(4)
	s := g.Finish()
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "declared: Succeeded", "exit194: Succeeded", "itself: Succeeded", "last: Succeeded")
	g.WantMarks("declared", "exit194", "exit194", "itself", "last")
	if seen := g.Run("sort -u /probe/boots | wc -l"); g.Boots() != 4 || seen != "4" {
		t.Errorf("the guest booted %d times and the steps saw %s boots, want 4", g.Boots(), seen)
	}
	if state := g.Run("systemctl show agent.service --value --property ActiveState"); state != "inactive" {
		t.Errorf("the agent is %s, and so may have resumed the run", state)
	}
}

func TestStoppingTheAgentDoesNotDisturbAStep(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Public: "steps: [{name: long, run: 'mark begin; hold; mark end'}, {name: next, run: mark}]"})
	g.AwaitMarks("begin")
	runner := g.Runner("MainPID")

	childBefore := g.Alive("agent-child")
	g.Run("systemctl stop agent.service")
	if !childBefore || g.Alive("agent-child") {
		t.Fatal("stopping the agent did not kill its detached child, so this test proves nothing")
	}
	if now := g.Runner("MainPID"); now != runner || now == "0" {
		t.Errorf("the runner was process %s and is now %s", runner, now)
	}
	g.Release()
	bed.WantSuccess(t, g.Finish())
	g.WantMarks("begin", "end", "next")
}

func TestAKilledRunnerComesBackAndRepeatsOnlyTheInterruptedStep(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Protected: `
steps:
- {name: done, run: mark}
- {name: cut, run: 'echo $$ >/probe/try$AFTERBOOT_ATTEMPT; mark try$AFTERBOOT_ATTEMPT; hold; mark end'}
- {name: next, run: mark}`})
	g.AwaitMarks("done", "try1")

	g.Run("systemctl kill --kill-whom=main --signal=KILL afterboot.service")
	g.AwaitMarks("done", "try1", "try2")
	if g.Alive("try1") {
		t.Error("the first attempt still runs beside the second")
	}
	g.Release()
	bed.WantSuccess(t, g.Finish())
	g.WantMarks("done", "try1", "try2", "end", "next")
}

func TestAScriptThatIsCutOffBetweenItsWorkAndItsRebootStillGetsOne(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Public: `
steps:
- {name: cut, run: touch /probe/done; mark; hold; reboot, reboot: itself, check: test -e /probe/done}
- {name: next, run: mark}`})
	g.AwaitMarks("cut")

	g.Run("systemctl kill --kill-whom=main --signal=KILL afterboot.service")
	g.AwaitBoot(2)
	bed.WantSuccess(t, g.Finish())
	g.WantMarks("cut", "next")
}

func TestAnUnexpectedRebootRepeatsOnlyTheInterruptedStep(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Public: "steps: [{name: done, run: mark}, {name: cut, run: 'mark try$AFTERBOOT_ATTEMPT; hold'}]"})
	g.AwaitMarks("done", "try1")

	g.Reboot()
	g.AwaitMarks("done", "try1", "try2")
	g.Release()
	bed.WantSuccess(t, g.Finish())
}

func TestADaemonThatAStepLeavesOutlivesTheRunner(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	// It keeps the step's output open, and writes to it after the runner has gone.
	g.Enable(bed.Settings{Public: `
steps:
- {name: daemon, run: '(hold; echo still here; mark daemon; exec sleep infinity) & echo $! >/probe/daemon'}
- {name: next, run: mark}`})
	bed.WantSuccess(t, g.Finish())
	g.WantMarks("next")

	g.Release()
	g.AwaitMarks("next", "daemon")
	if !g.Alive("daemon") {
		t.Error("the daemon has died")
	}
	bed.Eventually(t, func() error {
		_, err := g.Try("grep -q 'still here' /var/lib/afterboot/logs/daemon.log")
		return err
	})
}

func TestOnlyEveryBootStepsRunAgainAfterAFinalStatus(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Protected: "steps: [{name: setup, run: mark}, {name: boot, run: mark, when: everyBoot}]"})
	bed.WantSuccess(t, g.Finish())

	marks := []string{"setup", "boot"}
	for range 2 {
		g.Reboot()
		marks = append(marks, "boot")
		g.AwaitMarks(marks...)
		bed.WantSuccess(t, g.Finish())
		g.WantMarks(marks...)
	}
}

func TestAStepRunsAsItsUser(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	store := bed.NewBlobStore(t, nil)
	g.Enable(bed.Settings{
		Protected: `secrets: {TOKEN: open-sesame}`,
		Public: store.Settings + `
steps:
- {name: account, run: useradd --create-home --groups adm worker}
- name: work
  user: worker
  secrets: [TOKEN]
  files: ["` + store.PutJob("#!/bin/sh\nmark job\n") + `?sig=anything"]
  run: |
    mark "$(id -un):$(id -Gn | tr ' ' ,):$USER:$HOME:$TOKEN"
    ./job.sh
    echo writable >result
    if ls /var/lib/afterboot/checkpoint || ls /var/lib/afterboot/logs; then mark exposed; fi
- {name: after, run: 'mark $(id -un)'}`,
	})
	bed.WantSuccess(t, g.Finish())
	g.WantMarks("worker:worker,adm:worker:/home/worker:open-sesame", "job", "root")
}

func TestRemovalTakesTheUnitAway(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	const traces = `find /etc /run /usr /var -iname '*afterboot*' -not -path '/var/log/*' -not -path '/var/lib/waagent/*'`
	g.Enable(bed.Settings{Public: "steps: [{name: boot, run: mark, when: everyBoot}]"})
	bed.WantSuccess(t, g.Finish())
	if found := g.Run(traces); !bed.ContainsAll(found, "multi-user.target.wants/afterboot.service", "/usr/local/bin/afterboot", "/var/lib/afterboot") {
		t.Fatalf("before removal there is only:\n%s", found)
	}

	g.Run("cd " + nspawn.HandlerDir + "; export ConfigSequenceNumber=0; bin/afterboot disable; bin/afterboot uninstall")
	if found := g.Run(traces); found != "" {
		t.Errorf("removal left:\n%s", found)
	}
	if state := g.Runner("LoadState"); state != "not-found" {
		t.Errorf("afterboot.service is still %s", state)
	}
	if failed := g.Run("systemctl list-units --failed --no-legend"); strings.Contains(failed, "afterboot") {
		t.Errorf("systemd remembers a failure: %s", failed)
	}
}

func TestNoStepStartsOnceTheMachineIsGoingDown(t *testing.T) {
	t.Parallel()
	// Each of these keeps the runner from its signal for a while.
	for name, delay := range map[string]string{
		"systemd is stopping": "systemd-run -p After=afterboot.service -p RemainAfterExit=yes -p 'ExecStop=sleep 2' true",
		"logind is preparing": "systemd-run systemd-inhibit --mode delay --what shutdown sleep infinity; " +
			"until systemd-inhibit --list | grep -q infinity; do sleep 0.1; done",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := nspawn.BootVM(t)
			g.Run(delay)
			g.Enable(bed.Settings{Public: `
steps:
  - {name: disconnect, run: systemctl daemon-reexec}
  - {name: down, run: touch /run/old-boot; systemctl reboot}
  - {name: next, run: "if [ -e /run/old-boot ]; then mark early; fi; mark"}`})
			g.AwaitBoot(2)
			bed.WantSuccess(t, g.Finish())
			g.WantMarks("next")
		})
	}
}
