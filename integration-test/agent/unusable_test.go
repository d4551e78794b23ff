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

// These tests are about an update that cannot start. It changes nothing: the last good settings stay in force.

// unusableUpdate is one way for settings to be of no use.
type unusableUpdate struct {
	settings func(bed.BlobStore) string
	code     failure.Code
}

var unusableUpdates = map[string]unusableUpdate{
	"invalid steps": {
		settings: func(bed.BlobStore) string { return "steps: [{name: new, rnu: mark}]" },
		code:     failure.SettingsInvalid,
	},
	"a list that is missing": {
		settings: func(b bed.BlobStore) string { return b.Settings + "stepsFrom: " + b.URL + "missing.yaml" },
		code:     failure.FileNotFound,
	},
	"a list that is invalid": {
		settings: func(b bed.BlobStore) string {
			return b.Settings + "stepsFrom: " + b.PutNamed("steps.yaml", "[{name: new, rnu: mark}]")
		},
		code: failure.SettingsInvalid,
	},
}

// refusal is a machine that is to get an unusable update.
type refusal struct {
	bed.VM
	store       bed.BlobStore
	update      unusableUpdate
	thenUpgrade bool // which takes away the agent's copy of the good settings
}

func eachRefusal(t *testing.T, test func(*testing.T, refusal)) {
	t.Parallel()
	for name, update := range unusableUpdates {
		for then, thenUpgrade := range map[string]bool{"alone": false, "and an upgrade": true} {
			t.Run(name+" "+then, func(t *testing.T) {
				t.Parallel()
				v := bed.NewVM(t)
				test(t, refusal{VM: v, store: bed.NewBlobStore(t, v.Machine.Metadata), update: update, thenUpgrade: thenUpgrade})
			})
		}
	}
}

func (r refusal) sendUnusable() {
	r.T.Helper()
	r.Send(bed.Settings{Public: r.update.settings(r.store)})
	r.wantRefused(r.Await(sim.Final))
	if r.thenUpgrade {
		bed.Must(r.T, r.Agent.Upgrade(r.T.Context(), bed.Package(r.T), "1.1.0"))
	}
}

func (r refusal) wantRefused(s status.Status) {
	r.T.Helper()
	bed.WantFailure(r.T, s, r.update.code)
}

func TestBootStepsOutlastAnUpdateThatCannotStart(t *testing.T) {
	eachRefusal(t, func(t *testing.T, r refusal) {
		canaries := bed.NewCanaries()
		good := bed.Settings{
			Public:    `steps: [{name: setup, run: mark}, {name: mount, when: everyBoot, secrets: [KEY], run: 'test -n "$KEY"; mark'}]`,
			Protected: "secrets: {KEY: " + canaries.Secret + "}",
		}
		bed.WantSuccess(t, r.Deploy(good))
		r.sendUnusable()
		r.Finish()
		r.WantMarks("setup", "mount")

		r.wantRefused(r.RebootOnce())
		r.wantRefused(r.RebootOnce())
		r.WantMarks("setup", "mount", "mount", "mount")
		if found := canaries.InFiles(t, r.Machine.Root); len(found) > 0 {
			t.Errorf("the secret lies unencrypted in %q", found)
		}

		bed.WantSuccess(t, r.Deploy(good))
		r.WantMarks("setup", "mount", "mount", "mount")
	})
}

// The list that is invalid takes the good one's place in storage.
func TestTheBootStepsOfAListOutlastAnUpdateThatCannotStart(t *testing.T) {
	eachRefusal(t, func(t *testing.T, r refusal) {
		list := r.store.PutNamed("steps.yaml", "[{name: mount, when: everyBoot, run: mark}]")
		bed.WantSuccess(t, r.Deploy(bed.Settings{Public: r.store.Settings + "stepsFrom: " + list}))
		r.sendUnusable()
		r.Finish()

		r.wantRefused(r.RebootOnce())
		r.WantMarks("mount", "mount")
	})
}

func TestAWaitOutlastsAnUpdateThatCannotStart(t *testing.T) {
	eachRefusal(t, func(_ *testing.T, r refusal) {
		r.Send(bed.Settings{Public: bed.Gated("{}")})
		r.Await(bed.WaitingFor("afterboot signal gate"))
		r.sendUnusable()

		r.WantCommand(0, "", "signal", "gate")
		r.wantRefused(r.Finish())
		r.WantMarks("after")
	})
}

func TestADueRebootOutlastsAnUpdateThatCannotStart(t *testing.T) {
	eachRefusal(t, func(t *testing.T, r refusal) {
		r.Send(bed.Settings{Public: "reboots: defer\nsteps: [{name: kernel, run: mark, reboot: after}, {name: driver, run: mark}]"})
		r.AwaitRebootFlag()
		r.sendUnusable()
		if !bed.Exists(r.Machine.Path(bed.RebootFlag)) {
			t.Error("the reboot is no longer requested")
		}

		r.wantRefused(r.RebootOnce())
		r.WantMarks("kernel", "driver")
	})
}

func TestAHotfixThatWaitsOutlastsAnUpdateThatCannotStart(t *testing.T) {
	t.Parallel()
	for name, update := range unusableUpdates {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			r := refusal{VM: v, store: bed.NewBlobStore(t, v.Machine.Metadata), update: update}
			r.Send(bed.Settings{Public: "steps: [{name: slow, run: 'mark; hold'}, {name: harmful, run: mark}]"})
			r.AwaitMarks("slow")
			r.Send(bed.Settings{Public: "steps: [{name: fix, run: mark}]"})
			r.Send(bed.Settings{Public: update.settings(r.store)})
			r.Release()
			r.wantRefused(r.Finish())
			r.WantMarks("slow", "fix")
		})
	}
}

func TestAnApplyThatCannotStartLeavesADisabledExtensionPaused(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	file := v.Machine.Path("own.yaml")
	v.Send(bed.Settings{Public: "steps: [{name: a, run: mark}, {name: b, waitFor: " + file + ", run: mark}]"})
	v.AwaitMarks("a")
	bed.Must(t, v.Agent.Disable(t.Context()))

	bed.Must(t, os.WriteFile(file, []byte(unusableUpdates["a list that is missing"].settings(store)), 0o600))
	v.WantCommand(1, "FileNotFound", "apply", file)
	v.AwaitIdle(0)
	v.WantMarks("a")
}
