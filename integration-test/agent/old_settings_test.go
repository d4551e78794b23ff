//go:build integration

package agent

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

func withToken(token, script string) bed.Settings {
	return bed.Settings{Protected: "secrets: {TOKEN: " + token + "}", Public: fmt.Sprintf("steps: [{name: a, secrets: TOKEN, run: %q}]", script)}
}

// wantSettingsKept checks which of the agent's settings files still have their content.
func wantSettingsKept(v bed.VM, sequences ...int) {
	v.T.Helper()
	var kept []int
	for sequence := range 10 {
		if info, err := os.Stat(v.Agent.Handler.SettingsPath(sequence)); err == nil && info.Size() > 0 {
			kept = append(kept, sequence)
		}
	}
	if !slices.Equal(kept, sequences) {
		v.T.Errorf("the settings %v are kept, want %v", kept, sequences)
	}
}

func TestSettingsThatNothingNeedsAreEmptied(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(*testing.T, bed.VM)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, bed.NewVM(t))
		})
	}

	run("once newer ones are in force, and keep their time", func(t *testing.T, v bed.VM) {
		v.Send(withToken("old", "mark $TOKEN; hold"))
		v.AwaitMarks("old")
		before, err := os.Stat(v.Agent.Handler.SettingsPath(0))
		bed.Must(t, err)
		v.Send(withToken("overtaken", "mark $TOKEN"))
		v.Send(withToken("new", "mark $TOKEN"))
		wantSettingsKept(v, 0, 2)
		v.Release()
		bed.WantSuccess(t, v.Finish())
		v.WantMarks("old", "new")
		wantSettingsKept(v, 2)
		after, err := os.Stat(v.Agent.Handler.SettingsPath(0))
		if err != nil || !after.ModTime().Equal(before.ModTime()) {
			t.Errorf("the emptied file would pass for the latest: %v", err)
		}
	})

	run("but not those in force beside refused ones", func(t *testing.T, v bed.VM) {
		bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps: [{name: a, when: everyBoot, run: mark}]"}))
		for range 2 {
			bed.WantFailure(t, v.Deploy(bed.Settings{Public: "steps: [{name: a}]"}), failure.SettingsInvalid)
		}
		wantSettingsKept(v, 0, 2)
		bed.Must(t, v.Agent.Reboot(t.Context()))
		v.AwaitMarks("a", "a")
	})

	run("when the numbers restart, and after an upgrade", func(t *testing.T, v bed.VM) {
		bed.WantSuccess(t, v.Deploy(withToken("first", "mark $TOKEN")))
		bed.WantSuccess(t, v.Deploy(withToken("second", "mark $TOKEN")))
		v.Agent.Sequence = -1
		v.Send(withToken("third", "mark $TOKEN"))
		v.AwaitMarks("first", "second", "third")
		v.AwaitIdle(0)
		wantSettingsKept(v, 0)
		bed.Must(t, v.Agent.Upgrade(t.Context(), bed.Package(t), "1.0.1"))
		bed.WantSuccess(t, v.Finish())
		wantSettingsKept(v, 0)
		bed.WantSuccess(t, v.Deploy(withToken("fourth", "mark $TOKEN")))
		wantSettingsKept(v, 1)
	})

	run("but not those that the agent repeats after an apply", func(t *testing.T, v bed.VM) {
		bed.WantSuccess(t, v.Deploy(withToken("first", "mark $TOKEN")))
		file := v.Machine.Path("own.yaml")
		bed.Must(t, os.WriteFile(file, []byte("steps: [{name: own, run: mark}]"), 0o600))
		bed.Must(t, v.Machine.Command(t.Context(), v.Machine.Path("usr/local/bin/afterboot"), "apply", file, "--replace").Run())
		wantSettingsKept(v, 0)
		bed.WantSuccess(t, v.Deploy(withToken("second", "mark $TOKEN")))
		wantSettingsKept(v, 1)
	})
}
