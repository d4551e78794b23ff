//go:build integration

package simulator

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim/simulator"
)

func wantOutcomes(t *testing.T, outcomes []simulator.Outcome, story string, want ...string) {
	t.Helper()
	var got []string
	for _, o := range outcomes {
		got = append(got, fmt.Sprintf("%s %d: %s after %d reboots", o.List, o.Sequence, o.Status.State, o.Reboots))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s\n%s", diff, story)
	}
}

func TestTwoListsShareARebootAndThenOneIsUpdated(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	const steps = `
reboots: defer
outputUri: https://acct.blob.core.windows.net/out
rollout: {blob: "https://acct.blob.core.windows.net/turns/%s.json"}
steps:
- {name: tune, run: echo tuned, when: everyBoot}
- {name: kernel, run: 'echo "version %d, with ${#TOKEN} letters"', secrets: [TOKEN], reboot: after}
- {name: gate, wait: {}}`
	const teamsSecret = "the-secret-of-the-team"
	outcomes, story := l.simulate(0,
		l.write("base.yaml", fmt.Sprintf(steps, "base", 1)),
		"team="+l.write("team.yaml", fmt.Sprintf(steps, "team", 1)),
		"team="+l.write("update.yaml", fmt.Sprintf(steps, "team", 2)),
		"--protected", l.write("base-secrets.yaml", "secrets: {TOKEN: open-sesame}"),
		"--protected", "team="+l.write("team-secrets.yaml", "secrets: {TOKEN: "+teamsSecret+"}"),
		"--answer", "success", "--dir", "vm")

	wantOutcomes(t, outcomes, story, "default 0: success after 1 reboots", "team 0: success after 1 reboots", "team 1: success after 1 reboots")
	bed.WantInOrder(t, story, "default/kernel │ version 1, with 11 letters", "Rebooted for lists default and team:", "signals success to default/gate",
		"Updating to update.yaml in list team", "Rebooted for list team:", "default/tune │ tuned", "The status that the agent would upload")
	bed.WantInOrder(t, story, "team/kernel │ version 1, with 22 letters", "signals success to team/gate", "list team: a turn is taken",
		"version 2, with 22 letters", "The status of list team")
	bed.WantInOrder(t, story, "/0/kernel.log", "/lists/team/apply-2/kernel.log")
	if strings.Count(story, "version 1, with 11 letters") != 2 { // as it ran, and in the last status
		t.Errorf("want the default list's step to run once:\n%s", story)
	}
	kept := filepath.Join(l.dir, "vm")
	for _, name := range bed.FilesUnder(t, kept) {
		if strings.HasSuffix(name, ".json") && strings.Contains(bed.ReadText(t, filepath.Join(kept, name)), teamsSecret) {
			t.Errorf("the kept machine has the secret in %s", name)
		}
	}
}

func TestTheWorstListGivesTheExitCodeThoughAnotherRebootedIntoItsFailure(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.write("once.yaml", "steps: [{name: a, run: mkdir first-boot, when: everyBoot}]")
	l.write("plain.yaml", "steps: [{name: a, run: systemctl restart app}]")
	l.write("reboots.yaml", "steps: [{name: a, run: 'true', reboot: after}]")
	l.wantNoTrace()
	outcomes, story := l.simulate(1, "web=once.yaml", "db=plain.yaml", "db=reboots.yaml")
	wantOutcomes(t, outcomes, story, "web 0: error after 0 reboots", "db 0: success after 0 reboots", "db 1: success after 1 reboots")
	bed.WantFailure(t, outcomes[0].Status, failure.CommandFailed, `"a"`, "--name web")
	bed.WantInOrder(t, story, "Rebooted for list db:", "web/a ✗", "were not simulated", "systemctl restart, in step a of list db")
}
