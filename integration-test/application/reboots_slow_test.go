//go:build integration && slow

package application

import (
	"flag"
	"fmt"
	"testing"

	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/status"
)

var runs = flag.Int("runs", 20, "how many runs to make for each number of reboots and each result")

// agentTiming is when the guest agent is back after a reboot.
type agentTiming string

const (
	// asItComes lets the agent race the steps.
	asItComes agentTiming = "racing"
	// duringTheSteps has the steps wait until `apply` has joined them, so that the manager sees every reboot.
	duringTheSteps agentTiming = "joining"
	// afterTheSteps keeps the agent away from the last reboot until there is a result.
	afterTheSteps agentTiming = "late"
)

// rebootingSteps returns settings that reboot so often, and the steps that they run. The last one fails if the probe is broken.
func rebootingSteps(reboots int, timing agentTiming) (settings string, steps []string) {
	settings = "steps:\n"
	for i := range reboots + 1 {
		name := fmt.Sprint("step", i)
		script := "mark"
		isAccompanied := timing == duringTheSteps || (timing == afterTheSteps && i < reboots)
		if isAccompanied {
			script += "; until [ -e /probe/" + name + " ]; do sleep 0.1; done"
		}
		if timing == afterTheSteps && i == reboots-1 {
			script += "; touch /probe/late"
		}
		if i < reboots {
			settings += fmt.Sprintf("- {name: %s, run: '%s', reboot: after}\n", name, script)
		} else {
			settings += fmt.Sprintf("- {name: %s, run: '%s; works'}\n", name, script)
		}
		steps = append(steps, name)
	}
	return settings, steps
}

// accompany lets each of these steps end once `apply` is watching it.
func (v *vm) accompany(of version, steps []string) {
	v.T.Helper()
	for _, step := range steps {
		v.awaitApply(of, step)
		v.WriteFile("/probe/"+step, "")
	}
}

type story struct {
	reboots  int
	fails    bool
	shutdown string
	timing   agentTiming
}

func (s story) run(t *testing.T) {
	t.Parallel()
	v := bootVM(t, s.shutdown)
	state := report.Succeeded
	if s.fails {
		state = report.Failed
		v.Break()
	}
	settings, steps := rebootingSteps(s.reboots, s.timing)
	edr := published(t, "edr", "1.0.0", settings)
	v.assign(edr)
	switch s.timing {
	case duringTheSteps:
		v.accompany(edr, steps)
	case afterTheSteps:
		v.accompany(edr, steps[:s.reboots])
		v.awaitReport("edr", state)
		v.letAgentStart()
	case asItComes:
	}
	if s.fails {
		v.wantAzureTold(status.Error, "edr Install FAILED*status=1")
	} else {
		v.wantAzureTold(status.Success, "edr Install SUCCESS")
	}
	v.awaitReport("edr", state)
	v.WantMarks(steps...)
	v.wantBoots(s.reboots + 1)
}

// Twelve runs meet each way to shut down with each timing.
func TestStressAzureGetsTheTrueResultAndNoStepRunsTwice(t *testing.T) {
	shutdowns := []string{together, applyFirst, managerFirst, lastOfAll}
	timings := []agentTiming{asItComes, duringTheSteps, afterTheSteps}
	for i := range *runs {
		for _, s := range []story{{reboots: 1}, {reboots: 1, fails: true}, {reboots: 2}, {reboots: 2, fails: true}} {
			s.shutdown = shutdowns[i%len(shutdowns)]
			s.timing = timings[i%len(timings)]
			t.Run(fmt.Sprintf("run %d reboots %d fails %v %s", i, s.reboots, s.fails, s.timing), s.run)
		}
	}
}

func TestStressAThirdRebootIsWarnedOfAndTheStepsFinishWithoutTheManager(t *testing.T) {
	t.Parallel()
	v := bootVM(t, together)
	settings, steps := rebootingSteps(3, duringTheSteps)
	edr := published(t, "edr", "1.0.0", settings)
	v.assign(edr)
	v.awaitReport("edr", report.Running, "3 steps may reboot")
	v.accompany(edr, steps[:3])
	v.wantAzureTold(status.Error, "edr Install FAILED*3 reboots")
	v.Run("grep '^Warning: 3 steps may reboot' " + downloadsDir + "/edr/1.0.0/stdout")
	v.WriteFile("/probe/"+steps[3], "")
	v.awaitReport("edr", report.Succeeded, "has needed 3 reboots")
	v.WantMarks(steps...)
}

func TestStressAnEarlySuccessReachesAzureBeforeTheReboot(t *testing.T) {
	t.Parallel()
	v := bootVM(t, together)
	v.assign(published(t, "edr", "1.0.0", `reportSuccessAfter: first
steps:
- {name: first, run: mark}
- {name: kernel, run: 'mark; touch /probe/late', reboot: after}
- {name: last, run: mark}`))
	v.awaitReport("edr", report.Succeeded)
	v.wantAzureTold(status.Success, "edr Install SUCCESS") // by the first boot's manager, as the agent is not back
	v.WantMarks("first", "kernel", "last")
}

// The other list gets the floor for its reboot at the moment when the application's last step has failed.
func TestStressAnotherListsRebootDoesNotTakeAResultFromTheManager(t *testing.T) {
	for i := range max(*runs/4, 1) {
		t.Run(fmt.Sprint("run ", i), func(t *testing.T) {
			t.Parallel()
			v := bootVM(t, together)
			v.WriteFile("/root/other.yaml", "steps: [{name: kernel, run: mark, reboot: after}]")
			v.assign(published(t, "edr", "1.0.0", "steps: [{name: only, run: 'mark; hold; false'}]"))
			v.AwaitMarks("only")
			v.Run("systemd-run afterboot apply /root/other.yaml --name other")
			v.awaitReport("other", report.Running, "waiting for a command")
			v.Release()
			v.awaitReport("other", report.Succeeded)
			v.wantAzureTold(status.Error, "edr Install FAILED*status=1")
			v.WantMarks("only", "kernel")
		})
	}
}

// This is the manager's own fault. The test keeps the manual true.
func TestStressAfterAPowerCutAzureIsToldOfSuccessWhileTheStepsGoOn(t *testing.T) {
	t.Parallel()
	v := bootVM(t, together)
	v.assign(published(t, "edr", "1.0.0", "steps: [{name: only, run: 'mark; hold; false'}]"))
	v.AwaitMarks("only")
	v.PowerCut()
	v.wantAzureTold(status.Success, "edr")
	v.Release()
	v.awaitReport("edr", report.Failed)
}
