//go:build integration

package steps

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

// These tests are about everyBoot. A boot step that has worked runs at every boot, while its inputs are those that it worked with.

const firewall = "- {name: firewall, when: everyBoot, run: 'mark; works'}\n"

func TestABootStepRunsBehindTheStepAtWhichAnUpdateFailed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		head, step string
		code       failure.Code
	}{
		"its script fails":    {step: "run: exit 1", code: failure.CommandFailed},
		"its user is missing": {step: "run: mark, user: nobody-here", code: failure.CannotStart},
		"the deadline passes": {head: bed.ShortDeadline, step: "run: mark changed, waitFor: /never", code: failure.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.FirstStep + firewall}))
			update := c.head + "steps:\n- {name: first, " + c.step + "}\n" + firewall + "- {name: added, run: mark}"
			bed.WantFailure(t, v.Deploy(bed.Settings{Public: update}), c.code)

			bed.WantFailure(t, v.RebootOnce(), c.code)
			bed.WantFailure(t, v.RebootOnce(), c.code)
			v.WantMarks("first", "firewall", "firewall", "firewall")
		})
	}
}

func TestABootStepThatIsNewOrChangedWaitsForTheFailedStepBeforeIt(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.FirstStep + firewall}))
	bed.WantFailure(t, v.Deploy(bed.Settings{Public: `steps:
- {name: first, run: exit 1}
- {name: firewall, when: everyBoot, run: mark changed}
- {name: new, when: everyBoot, run: mark}`}), failure.CommandFailed)

	bed.WantFailure(t, v.RebootOnce(), failure.CommandFailed, `Step "first"`)
	v.WantMarks("first", "firewall")
}

func TestABootStepRunsThoughAnotherFailsInTheSameBoot(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps:\n" + firewall + "- {name: mount, when: everyBoot, run: mark}"}))
	v.Break()
	bed.WantFailure(t, v.RebootOnce(), failure.CommandFailed, `Step "firewall"`)
	v.WantMarks("firewall", "mount", "firewall", "mount")
}

func TestABootStepIsTriedAtTheNextBootAfterAFailedRerun(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps:\n" + firewall}))
	v.Break()
	bed.WantFailure(t, v.RebootOnce(), failure.CommandFailed)
	v.WantCommand(1, "", "rerun", "firewall")
	v.AwaitIdle(0)
	v.WantMarks("firewall", "firewall", "firewall")

	v.Mend()
	s := v.RebootOnce()
	v.WantMarks("firewall", "firewall", "firewall", "firewall")
	bed.WantSuccess(t, s)
}

func TestABootStepIsTriedAtTheNextBootAfterAnUpdateFailedAtIt(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	settings := bed.Settings{Public: "steps:\n" + firewall}
	bed.WantSuccess(t, v.Deploy(settings))
	v.Break()
	bed.WantFailure(t, v.RebootOnce(), failure.CommandFailed)
	bed.WantFailure(t, v.Deploy(settings), failure.CommandFailed)
	v.WantMarks("firewall", "firewall", "firewall")

	v.Mend()
	v.RebootOnce()
	v.WantMarks("firewall", "firewall", "firewall", "firewall")
}

func TestStatusWaitsForTheBootStepsAndGivesTheirResult(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps:\n- {name: mount, when: everyBoot, run: 'mark; works || { hold; exit 1; }'}"}))
	v.Break()
	bed.Must(t, v.Agent.Reboot(t.Context()))
	v.AwaitMarks("mount", "mount")
	v.WantCommand(0, `The steps for this boot are not finished. Step "mount" (1 of 1): running.`, "status")

	waiter := v.Machine.Command(t.Context(), v.Machine.Path("usr/local/bin/afterboot"), "status", "--wait")
	printed, err := waiter.StdoutPipe()
	bed.Must(t, errors.Join(err, waiter.Start()))
	_, err = printed.Read(make([]byte, 1)) // it has seen the step running
	bed.Must(t, err)
	v.Release()
	said, _ := io.ReadAll(printed)
	if err := waiter.Wait(); waiter.ProcessState.ExitCode() != 1 || !strings.Contains(string(said), `Step "mount" failed`) {
		t.Errorf("it ended with %v: %s", err, said)
	}
}
