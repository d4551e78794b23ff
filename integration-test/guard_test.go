//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

// These tests are about check, which guards a step, and verify, which proves it.

func (v vm) wantPlan(s sections, phrase string) {
	v.t.Helper()
	bed.WriteProgram(v.t, v.machine.Path("plan.yaml"), s.public)
	v.wantCommand(0, phrase, "plan", v.machine.Path("plan.yaml"))
}

func TestWhatAsksForAStepByNameWinsOverItsCheck(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	settings := func(first, second string) sections {
		return sections{public: "steps: [{name: a, run: mark, revision: " + first + "}," +
			"{name: b, run: mark, check: 'true', rerunAfter: a, revision: " + second + "}]"}
	}
	wantSuccess(t, v.deploy(settings("one", "one")))
	v.wantMarks("a")
	wantSuccess(t, v.deploy(settings("one", "two")))
	v.wantMarks("a", "b")
	wantSuccess(t, v.deploy(settings("two", "two")))
	v.wantMarks("a", "b", "a", "b")
	v.wantCommand(0, "Succeeded", "rerun", "b")
	v.wantMarks("a", "b", "a", "b", "b")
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
			v := newVM(t)
			store := newBlobStore(t, v.machine.Metadata)
			store.put("one", []byte("1"))
			store.put("two", []byte("2"))
			settings := func(edits ...string) sections {
				edit := strings.NewReplacer(edits...).Replace
				public := strings.ReplaceAll(edit("timestamp: 1\n"+step), "URL/", store.url)
				return sections{public: store.settings + public, protected: edit("secrets: {S: first-value}")}
			}
			wantSuccess(t, v.deploy(settings()))
			for range 2 {
				s := v.deploy(settings(change[:]...))
				wantSuccess(t, s)
				wantSteps(t, s, "mkfs: Skipped (its check passes): "+part+" changed, but that was not applied")
				if !strings.Contains(headline(s.Message), `The change to step "mkfs" was not applied`) {
					t.Fatalf("the final message hides it: %s", showStatus(s))
				}
				v.wantMarks("mkfs")
			}
			wantSuccess(t, v.deploy(settings(change[0], change[1], ", check: test -e made", "")))
			v.wantMarks("mkfs", "mkfs")
		})
	}
}

func TestAPlanSaysThatAGuardedChangeIsNotApplied(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	wantSuccess(t, v.deploy(sections{public: "steps: [{name: a, run: mark}]"}))
	changed := sections{public: "steps: [{name: a, run: mark new, check: 'true'}]"}
	const phrase = "script changed; runs unless its check passes, and then the change is not applied"
	v.wantPlan(changed, phrase)
	wantSuccess(t, v.deploy(changed))
	v.wantPlan(changed, phrase)
}

func TestAVerifyProvesTheWorkAndFindsDriftButNeverStandsInForARun(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	settings := func(run string) sections {
		return sections{public: `steps: [{name: a, run: '` + run + `', verify: 'test ! -e "$AFTERBOOT_ROOT/drift"'}]`}
	}
	const mend = `mark; rm -f "$AFTERBOOT_ROOT/drift"`
	wantSuccess(t, v.deploy(settings("mark first")))
	wantSuccess(t, v.deploy(settings(mend)))
	v.wantPlan(settings(mend), "unchanged; runs unless its verify passes")
	wantSteps(t, v.deploy(settings(mend)), "a: Skipped (unchanged, and its verify passes)")
	v.wantMarks("first", "a")

	bed.WriteProgram(t, v.machine.Path("drift"), "")
	wantSuccess(t, v.deploy(settings(mend)))
	v.wantMarks("first", "a", "a")
	wantFailure(t, v.deploy(settings(`touch "$AFTERBOOT_ROOT/drift"`)), failure.CheckFailed, "its verify exited with status 1")
}

func TestACheckThatGivesNoAnswerLetsNothingThrough(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	s := v.deploy(sections{public: "steps: [{name: mkfs, run: mark, check: hold, timeout: 200ms}]"})
	wantFailure(t, s, failure.TimedOut, "its check was ended", "not run")
	v.wantMarks()
}
