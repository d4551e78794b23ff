//go:build integration

package steps

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

// These tests are about check, which guards a step, and verify, which proves it.

func wantPlan(v bed.VM, s bed.Settings, phrase string) {
	v.T.Helper()
	bed.WriteProgram(v.T, v.Machine.Path("plan.yaml"), s.Public)
	v.WantCommand(0, phrase, "plan", v.Machine.Path("plan.yaml"))
}

func TestWhatAsksForAStepByNameWinsOverItsCheck(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	settings := func(first, second string) bed.Settings {
		return bed.Settings{Public: "steps: [{name: a, run: mark, revision: " + first + "}," +
			"{name: b, run: mark, check: 'true', rerunAfter: a, revision: " + second + "}]"}
	}
	bed.WantSuccess(t, v.Deploy(settings("one", "one")))
	v.WantMarks("a")
	bed.WantSuccess(t, v.Deploy(settings("one", "two")))
	v.WantMarks("a", "b")
	bed.WantSuccess(t, v.Deploy(settings("two", "two")))
	v.WantMarks("a", "b", "a", "b")
	v.WantCommand(0, "Succeeded", "rerun", "b")
	v.WantMarks("a", "b", "a", "b", "b")
}

func TestAChangeThatACheckHoldsBackIsSaidAndIsNotTakenForDone(t *testing.T) {
	t.Parallel()
	const step = "steps: [{name: mkfs, run: 'mark; touch made', env: {A: one}, secrets: S, files: URL/one, check: test -e made}]"
	for part, change := range map[string][2]string{
		"script":    {"mark;", "mark ;"},
		"variables": {"A: one", "A: two"},
		"files":     {"URL/one", "URL/two"},
		"secrets":   {"first-value", "second-value"},
		"timestamp": {"timestamp: 1", "timestamp: 2"},
	} {
		t.Run(part, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			store := bed.NewBlobStore(t, v.Machine.Metadata)
			store.Put("one", []byte("1"))
			store.Put("two", []byte("2"))
			settings := func(edits ...string) bed.Settings {
				edit := strings.NewReplacer(edits...).Replace
				public := strings.ReplaceAll(edit("timestamp: 1\n"+step), "URL/", store.URL)
				return bed.Settings{Public: store.Settings + public, Protected: edit("secrets: {S: first-value}")}
			}
			bed.WantSuccess(t, v.Deploy(settings()))
			for range 2 {
				s := v.Deploy(settings(change[:]...))
				bed.WantSuccess(t, s)
				bed.WantSteps(t, s, "mkfs: Skipped (its check passes): "+part+" changed, but that was not applied")
				if !strings.Contains(bed.Headline(s.Message), `The change to step "mkfs" was not applied`) {
					t.Fatalf("the final message hides it: %s", bed.ShowStatus(s))
				}
				v.WantMarks("mkfs")
			}
			bed.WantSuccess(t, v.Deploy(settings(change[0], change[1], ", check: test -e made", "")))
			v.WantMarks("mkfs", "mkfs")
		})
	}
}

func TestAPlanSaysThatAGuardedChangeIsNotApplied(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps: [{name: a, run: mark}]"}))
	changed := bed.Settings{Public: "steps: [{name: a, run: mark new, check: 'true'}]"}
	const phrase = "script changed; runs unless its check passes, and then the change is not applied"
	wantPlan(v, changed, phrase)
	bed.WantSuccess(t, v.Deploy(changed))
	wantPlan(v, changed, phrase)
}

func TestAVerifyProvesTheWorkAndFindsDriftButNeverStandsInForARun(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	settings := func(run string) bed.Settings {
		return bed.Settings{Public: `steps: [{name: a, run: '` + run + `', verify: 'test ! -e "$AFTERBOOT_ROOT/drift"'}]`}
	}
	const mend = `mark; rm -f "$AFTERBOOT_ROOT/drift"`
	bed.WantSuccess(t, v.Deploy(settings("mark first")))
	bed.WantSuccess(t, v.Deploy(settings(mend)))
	wantPlan(v, settings(mend), "unchanged; runs unless its verify passes")
	bed.WantSteps(t, v.Deploy(settings(mend)), "a: Skipped (unchanged, and its verify passes)")
	v.WantMarks("first", "a")

	bed.WriteProgram(t, v.Machine.Path("drift"), "")
	bed.WantSuccess(t, v.Deploy(settings(mend)))
	v.WantMarks("first", "a", "a")
	bed.WantFailure(t, v.Deploy(settings(`touch "$AFTERBOOT_ROOT/drift"`)), failure.CheckFailed, "its verify exited with status 1")
}

func TestACheckThatGivesNoAnswerLetsNothingThrough(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	s := v.Deploy(bed.Settings{Public: "steps: [{name: mkfs, run: mark, check: hold, timeout: 200ms}]"})
	bed.WantFailure(t, s, failure.TimedOut, "its check was ended", "not run")
	v.WantMarks()
}
