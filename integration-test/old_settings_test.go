//go:build integration

package integration

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

func withToken(token, script string) sections {
	return sections{protected: "secrets: {TOKEN: " + token + "}", public: fmt.Sprintf("steps: [{name: a, secrets: TOKEN, run: %q}]", script)}
}

// wantSettingsKept checks which of the agent's settings files still have their content.
func (v vm) wantSettingsKept(sequences ...int) {
	v.t.Helper()
	var kept []int
	for sequence := range 10 {
		if info, err := os.Stat(v.agent.Handler.SettingsPath(sequence)); err == nil && info.Size() > 0 {
			kept = append(kept, sequence)
		}
	}
	if !slices.Equal(kept, sequences) {
		v.t.Errorf("the settings %v are kept, want %v", kept, sequences)
	}
}

func TestSettingsThatNothingNeedsAreEmptied(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(*testing.T, vm)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newVM(t))
		})
	}

	run("once newer ones are in force, and keep their time", func(t *testing.T, v vm) {
		v.send(withToken("old", "mark $TOKEN; hold"))
		v.awaitMarks("old")
		before, err := os.Stat(v.agent.Handler.SettingsPath(0))
		bed.Must(t, err)
		v.send(withToken("overtaken", "mark $TOKEN"))
		v.send(withToken("new", "mark $TOKEN"))
		v.wantSettingsKept(0, 2)
		v.release()
		wantSuccess(t, v.finish())
		v.wantMarks("old", "new")
		v.wantSettingsKept(2)
		after, err := os.Stat(v.agent.Handler.SettingsPath(0))
		if err != nil || !after.ModTime().Equal(before.ModTime()) {
			t.Errorf("the emptied file would pass for the latest: %v", err)
		}
	})

	run("but not those in force beside refused ones", func(t *testing.T, v vm) {
		wantSuccess(t, v.deploy(sections{public: "steps: [{name: a, when: everyBoot, run: mark}]"}))
		for range 2 {
			wantFailure(t, v.deploy(sections{public: "steps: [{name: a}]"}), failure.SettingsInvalid)
		}
		v.wantSettingsKept(0, 2)
		bed.Must(t, v.agent.Reboot(t.Context()))
		v.awaitMarks("a", "a")
	})

	run("when the numbers restart, and after an upgrade", func(t *testing.T, v vm) {
		wantSuccess(t, v.deploy(withToken("first", "mark $TOKEN")))
		wantSuccess(t, v.deploy(withToken("second", "mark $TOKEN")))
		v.agent.Sequence = -1
		v.send(withToken("third", "mark $TOKEN"))
		v.awaitMarks("first", "second", "third")
		v.awaitIdle(0)
		v.wantSettingsKept(0)
		bed.Must(t, v.agent.Upgrade(t.Context(), bed.Package(t), "1.0.1"))
		wantSuccess(t, v.finish())
		v.wantSettingsKept(0)
		wantSuccess(t, v.deploy(withToken("fourth", "mark $TOKEN")))
		v.wantSettingsKept(1)
	})

	run("but not those that the agent repeats after an apply", func(t *testing.T, v vm) {
		wantSuccess(t, v.deploy(withToken("first", "mark $TOKEN")))
		file := v.machine.Path("own.yaml")
		bed.Must(t, os.WriteFile(file, []byte("steps: [{name: own, run: mark}]"), 0o600))
		bed.Must(t, v.machine.Command(t.Context(), v.machine.Path("usr/local/bin/afterboot"), "apply", file).Run())
		v.wantSettingsKept(0)
		wantSuccess(t, v.deploy(withToken("second", "mark $TOKEN")))
		v.wantSettingsKept(1)
	})
}
