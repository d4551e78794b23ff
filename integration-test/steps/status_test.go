//go:build integration

package steps

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// These tests are about a status that says what happened to each step.

func TestSuccessIsNotReportedAfterAStepThatFailed(t *testing.T) {
	t.Parallel()
	const settings = `reportSuccessAfter: a
steps:
- {name: a, run: exit 1, continueOnError: true}
- {name: b, run: 'hold; works'}`
	startB := func(t *testing.T) bed.VM {
		t.Parallel()
		v := bed.NewVM(t)
		v.Send(bed.Settings{Public: settings})
		if s := v.Await(bed.StepsAre("a: Failed", "b: Running")); s.State != status.Transitioning {
			t.Fatalf("want no verdict yet, got %s", bed.ShowStatus(s))
		}
		return v
	}
	t.Run("and the next fails too", func(t *testing.T) {
		v := startB(t)
		v.Break()
		v.Release()
		bed.WantFailure(t, v.Finish(), failure.CommandFailed, `Step "b"`)
	})
	t.Run("until the rest has succeeded", func(t *testing.T) {
		v := startB(t)
		v.Release()
		s := v.Finish()
		bed.WantSuccess(t, s)
		bed.WantSteps(t, s, "a: Failed", "b: Succeeded")
	})
}

func TestAStepSeesHowTheStepsBeforeItEnded(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	seen := v.ProbeFile("status.json")
	v.Send(bed.Settings{Public: `steps:
- {name: tolerated, run: exit 1, continueOnError: true}
- {name: before, run: hold}
- {name: asks, run: 'afterboot status --json >` + seen + `', successCodes: [3]}
- {name: later, run: mark}`})
	v.Await(bed.StepsAre("tolerated: Failed", "before: Running", "asks: Pending", "later: Pending"))
	v.Release()
	bed.WantSuccess(t, v.Finish())

	type step struct{ Name, State string }
	var got struct{ Steps []step }
	bed.Must(t, json.Unmarshal([]byte(bed.ReadText(t, seen)), &got))
	want := []step{{"tolerated", "failed"}, {"before", "succeeded"}, {"asks", "running"}, {"later", "pending"}}
	if !slices.Equal(got.Steps, want) {
		t.Errorf("the step saw %v, want %v", got.Steps, want)
	}
}

// In neither case does the request's own outcome change.
func TestAzureHearsWhenABootStepFailsAndWhenItWorksAgain(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"under continueOnError":    bed.FirstStep + "- {name: mount, when: everyBoot, run: works, continueOnError: true}",
		"after reportSuccessAfter": bed.FirstStep + "- {name: mount, when: everyBoot, run: works}\nreportSuccessAfter: first",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: settings}))

			v.Break()
			s := v.RebootOnce()
			bed.WantSuccess(t, s)
			bed.WantSteps(t, s, "first: ", "mount: Failed")

			v.Mend()
			s = v.RebootOnce()
			bed.WantSuccess(t, s)
			bed.WantSteps(t, s, "first: ", "mount: Succeeded")
		})
	}
}

func TestAzureHearsWhenARerunChangesAToleratedStepsOutcome(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Break()
	bed.WantSteps(t, v.Deploy(bed.Settings{Public: "steps: [{name: extra, run: works, continueOnError: true}]"}), "extra: Failed")

	v.Mend()
	v.WantCommand(0, "", "rerun", "extra")
	bed.WantSteps(t, v.Finish(), "extra: Succeeded")
}
