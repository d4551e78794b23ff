//go:build integration

package lists

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
)

// twin gives either list the same steps, under one workDir, with a secret of the same name.
func twin(list string, revision int) bed.Settings {
	return bed.Settings{Protected: "secrets: {TOKEN: secret-of-" + list + "}", Public: fmt.Sprintf(`
workDir: /srv
maxReboots: 1
steps:
- {name: tune, run: MARK, when: everyBoot}
- {name: config, run: 'MARK; echo $TOKEN >token; echo $PWD >ROOT/folder-$AFTERBOOT_LIST; echo "$AFTERBOOT_LIST has $TOKEN"', secrets: [TOKEN], revision: %d}
- {name: gate, wait: {}}
- {name: kernel, run: MARK, reboot: after}
- {name: app, run: 'MARK; test ! -e ROOT/broken-$AFTERBOOT_LIST', rerunAfter: config}`, revision)}
}

func (v vm) wantOwnSecretAndLog(list string) {
	v.T.Helper()
	folder := strings.TrimSpace(bed.ReadText(v.T, v.Machine.Path("folder-"+list)))
	if token := bed.ReadText(v.T, folder+"/token"); token != "secret-of-"+list+"\n" || !strings.HasPrefix(folder, v.Machine.Path("srv")) {
		v.T.Errorf("the folder of list %s is %s, and has %q", list, folder, token)
	}
	if log, err := v.Afterboot("logs", "config", "--name", list); log != list+" has [redacted]\n" {
		v.T.Errorf("the log of list %s is %q (%v)", list, log, err)
	}
}

// Each list may reboot once, and meets the other's reboot before its own.
func TestListsWithTheSameStepsKeepTheirOwnStateThroughAWholeLife(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	ran := map[string][]string{}
	alsoRan := func(list string, marks ...string) []string {
		ran[list] = append(ran[list], marks...)
		return ran[list]
	}
	for _, list := range []string{base, team} {
		v.send(list, twin(list, 1))
		v.await(list, waitsForAnswer)
		v.wantMarksOf(list, alsoRan(list, "tune", "config")...)
	}

	t.Log("the default list is answered, and reboots under the other's wait")
	v.WantCommand(0, "has its answer", "signal", "gate")
	v.rebootWhenAsked()
	v.wantSuccess(base, alsoRan(base, "kernel", "tune", "app")...)
	v.await(team, waitsForAnswer)
	v.wantMarksOf(team, alsoRan(team, "tune")...)

	t.Log("the other is answered, reboots and fails")
	broken := v.Machine.Path("broken-" + team)
	bed.Must(t, os.WriteFile(broken, nil, 0o644))
	v.WantCommand(0, "has its answer", "signal", "gate", "--name", team)
	v.rebootWhenAsked()
	v.wantFailure(team, failure.CommandFailed, `"app"`, "--name team")
	v.wantMarksOf(team, alsoRan(team, "kernel", "tune", "app")...)
	v.wantSuccess(base, alsoRan(base, "tune")...)
	bed.WantSuccess(t, v.Finish())

	t.Log("an update goes ahead beside the failure, and does not retry that")
	v.send(base, twin(base, 2))
	bed.WantSuccess(t, v.Finish())
	v.wantSuccess(base, alsoRan(base, "config", "app")...)
	v.wantFailure(team, failure.CommandFailed, `"app"`)
	v.wantMarksOf(team, ran[team]...)

	t.Log("a rerun mends the failure, and an update follows")
	bed.Must(t, os.Remove(broken))
	v.WantCommand(0, "", "rerun", "app", "--name", team)
	v.wantSuccess(team, alsoRan(team, "app")...)
	v.send(team, twin(team, 2))
	v.wantSuccess(team, alsoRan(team, "config", "app")...)

	t.Log("a reboot by hand runs the boot step of each")
	v.reboot()
	for _, list := range []string{base, team} {
		v.wantSuccess(list, alsoRan(list, "tune")...)
		v.wantOwnSecretAndLog(list)
	}
}

func TestAStepGetsNoSecretOfAnotherList(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	v.send(base, twin(base, 1))
	v.await(base, waitsForAnswer) // so the one runner has that secret in memory
	v.send(team, bed.Settings{Protected: "secrets: {OWN: secret-of-team}", Public: "steps: [{name: config, run: env >ROOT/env, secrets: [OWN]}]"})
	v.wantSuccess(team)
	if env := bed.ReadText(t, v.Machine.Path("env")); strings.Contains(env, "secret-of-"+base) || !strings.Contains(env, "secret-of-team") {
		t.Errorf("the step's environment is\n%s", env)
	}
	v.start(v.applyArguments(team, steps("[{name: config, run: MARK, secrets: [TOKEN]}]"))...).want(2, "TOKEN")
}

func TestNoTwoCommandsRunAtOnce(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	const alone = "mkdir ROOT/busy || mark overlap; hold; sleep 0.02; rmdir ROOT/busy; "
	var entries []string
	for _, name := range []string{"a", "b", "c", "d"} {
		entries = append(entries, fmt.Sprintf("\n- {name: %s, check: '%sMARK; test -e done', run: '%[2]stouch done'}", name, alone))
	}
	list := strings.Join(entries, "")
	v.send(base, steps(list))
	bed.Eventually(t, func() error {
		_, err := os.Stat(v.Machine.Path("busy"))
		return err
	})
	for _, other := range []string{team, "third"} {
		v.send(other, steps(list))
		r := v.await(other, func(r report.Report) bool { return waitsForCommand(r) || slices.Contains(v.Marks(), "overlap") })
		if text := bed.ShowStatus(r.Status()); !strings.Contains(text, `a command of list "default"`) {
			t.Fatalf("list %s: %s", other, text)
		}
	}
	v.Release()
	for _, name := range []string{base, team, "third"} {
		v.wantSuccess(name, "a", "a", "b", "b", "c", "c", "d", "d") // a check runs before its script, and after it
	}
	if slices.Contains(v.Marks(), "overlap") {
		t.Errorf("the steps marked %q", v.Marks())
	}
}

func TestApplyTakesTheExtensionsListOnlyWithReplace(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	v.send(base, steps("[{name: tune, run: MARK, when: everyBoot}]"))
	v.wantSuccess(base, "tune")
	mine := v.applyArguments(base, steps("[{name: mine, run: MARK}]"))
	v.start(mine...).want(2, "--name", "--replace")
	v.start(append(mine, "--json")...).want(2, failure.ListInUse.String())
	v.reboot()
	v.wantSuccess(base, "tune", "tune")
	bed.WantSuccess(t, v.Finish())

	v.start(append(mine, "--replace")...).want(0)
	v.reboot()
	v.wantSuccess(base, "tune", "tune", "mine")
}
