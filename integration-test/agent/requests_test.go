//go:build integration

package agent

import (
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

func TestNewSettingsTakeOverAfterTheRunningStep(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	const long = "steps:\n- {name: long, run: 'mark begin; hold; mark end'}\n"
	v.Send(bed.Settings{Public: long + "- {name: old, run: mark}"})
	v.AwaitMarks("begin")

	v.Send(bed.Settings{Public: long + "- {name: new, run: mark}"})
	v.Release()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("begin", "end", "new")

	old, err := status.Read(v.Agent.Handler.StatusPath(0))
	bed.Must(t, err)
	bed.WantFailure(t, old, failure.Superseded)
}

func TestARestartedSequenceNumberIsANewRequest(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	settings := func(word string) bed.Settings {
		return bed.Settings{Protected: "steps: [{name: base, run: mark}, {name: word, run: mark " + word + "}]"}
	}
	restartAtZero := func(s bed.Settings) status.Status {
		v.Agent.Sequence = -1
		return v.Deploy(s)
	}
	bed.WantSuccess(t, v.Deploy(settings("first")))
	bed.WantSuccess(t, v.Deploy(settings("second")))

	// The first request's 0.status is still there, and must not pass for the answer.
	s := restartAtZero(settings("third"))
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "base: Skipped (unchanged)", "word: Succeeded")

	// The number is the same again, and only the protected content tells the requests apart.
	bed.WantSuccess(t, restartAtZero(settings("fourth")))
	v.WantMarks("base", "first", "second", "third", "fourth")
}

func TestNewCiphertextAloneIsNoNewRequest(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	settings := bed.Settings{Protected: "steps: [{name: each, run: mark, when: everyUpdate}]"}
	bed.WantSuccess(t, v.Deploy(settings))

	// After hibernation the same number comes under a new certificate.
	tenant, err := sim.NewTenant()
	bed.Must(t, err)
	bed.Must(t, tenant.WriteFiles(v.Agent.LibDir()))
	v.Agent.Settings = settings.File(t, tenant)
	bed.Must(t, v.Agent.Enable(t.Context()))
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("each")
}

func TestAVMFromACapturedImageRunsEveryStep(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps: [{name: enrol, run: mark, when: once}, {name: tune, run: mark}]"}))

	bed.Must(t, v.Agent.Reboot(t.Context()))
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("enrol", "tune")

	// On a new VM the agent drops the status, and enables without installing.
	bed.Must(t, v.Machine.NewVMID())
	bed.Must(t, os.Remove(v.Agent.Handler.StatusPath(0)))
	bed.Must(t, v.Agent.Reboot(t.Context()))
	s := v.Finish()
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "enrol: Succeeded", "tune: Succeeded")
	v.WantMarks("enrol", "tune", "enrol", "tune")
}

func TestDisablePausesBetweenStepsAndEnableGoesOn(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Public: "steps: [{name: long, run: 'mark begin; hold; mark end'}, {name: next, run: mark}]"})
	v.AwaitMarks("begin")

	// It returns although the step does not end.
	bed.Must(t, v.Agent.Disable(t.Context()))
	v.Release()
	v.AwaitIdle(0)
	v.WantMarks("begin", "end")

	bed.Must(t, v.Agent.Enable(t.Context()))
	s := v.Finish()
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "long: Succeeded", "next: Succeeded")
	v.WantMarks("begin", "end", "next")
}

func TestWithoutSystemdEnableResumesAfterAPowerCut(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Send(bed.Settings{Protected: "steps: [{name: done, run: mark}, {name: cut, run: 'mark try$AFTERBOOT_ATTEMPT; hold'}]"})
	v.AwaitMarks("done", "try1")

	bed.Must(t, v.Agent.PowerCut(t.Context()))
	v.AwaitMarks("done", "try1", "try2")
	v.Release()
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("done", "try1", "try2")
}
