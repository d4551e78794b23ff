//go:build integration

package steps

import (
	"context"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// These tests are about work that is over. What has failed or was withdrawn stays at rest, and what has finished is not repeated.

func TestAStepThatFailedAtTheDeadlineStaysAtRest(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{
		"in a script that reboots":   "reboot: itself, run: 'mark; hold; reboot; sleep infinity'",
		"before the script's reboot": "reboot: itself, run: 'mark; if ! works; then reboot; fi'",
		"in a script":                "reboot: after, run: 'mark; hold'",
		"before a retry":             "reboot: after, retries: 1, retryDelay: 1h, run: 'mark; ! works'",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			// The boot step gives every boot a reason to look at the steps.
			failed := v.Deploy(bed.Settings{Public: bed.ShortDeadline + `steps:
- {name: boot, when: everyBoot, run: mark}
- {name: late, ` + step + `}
- {name: next, run: mark}`})
			if failed.State != status.Error {
				t.Fatalf("want an error, got %s", bed.ShowStatus(failed))
			}
			v.Release()
			v.Break()

			bed.Must(t, v.Agent.Enable(t.Context()))
			bed.WantFailure(t, v.Finish(), failure.Code(failed.Code))
			v.WantMarks("boot", "late")
			bed.WantFailure(t, v.RebootOnce(), failure.Code(failed.Code))
			v.WantMarks("boot", "late", "boot")
		})
	}
}

func TestAScriptThatRebootedStaysAtRestOnceItsVerifyHasMetTheDeadline(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: bed.ShortDeadline + `steps:
- {name: boot, when: everyBoot, run: 'true'}
- {name: kernel, reboot: itself, run: 'mark; reboot; sleep infinity', verify: 'hold; false'}`})
	v.AwaitPowerRequest()
	bed.WantFailure(t, v.RebootOnce(), failure.DeadlineExceeded, `Step "kernel"`)
	v.Release()

	s := v.RebootOnce()
	v.WantMarks("kernel")
	if s.State != status.Error {
		t.Errorf("want an error still, got %s", bed.ShowStatus(s))
	}
}

// slowBoot starts settings whose first step can use up the deadline at a boot.
const slowBoot = bed.ShortDeadline + "steps:\n- {name: boot, when: everyBoot, run: 'works || sleep infinity'}\n"

// overrunAtBoot restarts a machine with slowBoot, whose request then fails before it gets back to where it stood.
func overrunAtBoot(v bed.VM, restart func(context.Context) error) {
	v.T.Helper()
	v.Break()
	bed.Must(v.T, restart(v.T.Context()))
	bed.WantFailure(v.T, v.Finish(), failure.DeadlineExceeded)
	v.Mend()
}

func TestAStepThatWasCutOffStaysAtRestOnceTheDeadlineHasPassed(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{
		"that reboots itself": "reboot: itself, run: 'mark; hold; reboot; sleep infinity'",
		"that needs a reboot": "reboot: after, run: 'mark; hold'",
		"with no reboot":      "run: 'mark; hold'",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			v.Send(bed.Settings{Public: slowBoot + "- {name: cut, " + step + "}\n- {name: next, run: mark}"})
			v.AwaitMarks("cut")
			overrunAtBoot(v, v.Agent.PowerCut)
			v.Release()

			s := v.RebootOnce()
			v.WantMarks("cut")
			bed.WantFailure(t, s, failure.DeadlineExceeded)
		})
	}
}

func TestAStepThatIsWithdrawnDuringItsCheckDoesNotStart(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: "steps: [{name: format, check: 'mark checking; hold; false', run: mark}]"})
	v.AwaitMarks("checking")
	v.Send(bed.Settings{Public: "steps: [{name: other, run: mark}]"})
	v.Release()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("checking", "other")
}

func TestAStepWhoseRebootOutlastsTheDeadlineStaysDone(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{
		"after":                "reboot: after, run: mark",
		"after, with a verify": "reboot: after, run: mark, verify: 'true'",
		"itself":               "reboot: itself, run: 'mark; reboot; sleep infinity'",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			settings := bed.Settings{Public: slowBoot + "- {name: kernel, " + step + "}\n- {name: next, run: mark}"}
			v.Send(settings)
			v.AwaitPowerRequest()
			overrunAtBoot(v, v.Agent.Reboot)

			bed.WantSuccess(t, v.Deploy(settings))
			v.WantMarks("kernel", "next")
		})
	}
}

// slowToStop keeps the runner alive for a while in a shutdown, as any service does that is stopped before it.
const slowToStop = `[Unit]
After=afterboot.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/true
ExecStop=/bin/sleep 3
`

// failsInAShutdown passes, but for one call after the test's Break: that starts a shutdown, and fails once it has begun.
const failsInAShutdown = `#!/bin/sh
works && exit
rm /` + bed.ProbeDir + `/broken
systemctl reboot
until [ "$(systemctl is-system-running)" = stopping ]; do sleep 0.05; done
exit 1
`

func TestAProbeThatAShutdownFailsRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{"check", "verify"} {
		t.Run(probe, func(t *testing.T) {
			t.Parallel()
			g := nspawn.BootVM(t)
			bed.WriteProgram(t, g.Root+"/usr/local/bin/is-up", failsInAShutdown)
			g.WriteFile(nspawn.UnitsDir+"slow.service", slowToStop)
			g.Run("systemctl start slow.service")
			g.WriteFile("/root/steps.yaml", `steps:
- {name: database, run: 'mark; touch /made', `+probe+`: 'test -e /made && is-up'}
- {name: follower, run: mark, rerunAfter: database}`)
			const apply = "AFTERBOOT_METADATA_ENDPOINT=http://127.0.0.1:1 " + nspawn.HandlerDir + "/bin/afterboot apply /root/steps.yaml"
			g.Run(apply)

			g.Break()
			g.Run(apply + " >/dev/null 2>&1 &") // the shutdown cuts it off, and would stop the nsenter that waits for it
			g.AwaitBoot(2)
			g.Run("afterboot status --wait")
			g.WantMarks("database", "follower")
		})
	}
}
