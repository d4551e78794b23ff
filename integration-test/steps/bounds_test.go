//go:build integration

package steps

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

// These tests are about what comes before a step's script. Nothing there waits without a bound.

// obstacles keep a step from starting, for good. Each returns the settings, given the other top-level keys and
// a list of steps in which OBSTACLE stands for keys of the step.
var obstacles = map[string]func(v bed.VM, public string) bed.Settings{
	"a path that never comes": func(_ bed.VM, public string) bed.Settings {
		return bed.Settings{Public: strings.ReplaceAll(public, "OBSTACLE", "waitFor: /never")}
	},
	"a server that is unavailable": func(v bed.VM, public string) bed.Settings {
		origin, authority := bed.ServeHTTPS(v.T, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}))
		public = strings.ReplaceAll(public, "OBSTACLE", "files: ["+origin+"/scripts/job.sh]")
		return bed.Settings{Public: bed.StorageSettings(origin, authority) + public}
	},
	"a role that never comes": func(v bed.VM, public string) bed.Settings {
		store := bed.NewBlobStore(v.T, v.Machine.Metadata)
		store.Deny(true)
		return bed.Settings{Public: store.Settings + strings.ReplaceAll(public, "OBSTACLE", "files: ["+store.PutJob("")+"]")}
	},
}

func eachObstacle(t *testing.T, public string, test func(*testing.T, bed.VM)) {
	t.Parallel()
	for name, settings := range obstacles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			v.Send(settings(v, public))
			test(t, v)
		})
	}
}

func TestAToleratedStepWaitsNoLongerThanItsTimeout(t *testing.T) {
	const public = `deadline: 30s
steps:
- {name: extra, OBSTACLE, timeout: 1s, continueOnError: true, run: mark}
- {name: next, run: mark}`
	eachObstacle(t, public, func(t *testing.T, v bed.VM) {
		s := v.Finish()
		bed.WantSuccess(t, s)
		bed.WantSteps(t, s, "extra: Failed", "next: Succeeded")
		v.WantMarks("next")
	})
}

func TestAStepWithNoDeadlineWaitsNoLongerThanItsTimeout(t *testing.T) {
	const public = "reportSuccessAfter: first\n" + bed.FirstStep + "- {name: late, OBSTACLE, timeout: 1s, run: mark}"
	eachObstacle(t, public, func(t *testing.T, v bed.VM) {
		s := v.Finish()
		bed.WantSuccess(t, s)
		bed.WantSteps(t, s, "first: Succeeded", "late: Failed")
		v.WantCommand(1, "", "status")
		v.WantMarks("first")
	})
}

func TestAnyOtherStepWaitsUntilTheDeadlineWhateverItsTimeout(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	s := v.Deploy(bed.Settings{Public: bed.ShortDeadline + "steps: [{name: needed, waitFor: /never, timeout: 1s, run: mark}]"})
	bed.WantFailure(t, s, failure.DeadlineExceeded, "/never")
}

func TestAFinishedStepWhoseProbePassesWaitsForNothing(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{"check", "verify"} {
		t.Run(probe, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			made := v.ProbeFile("made")
			steps := fmt.Sprintf("deadline: 30s\nsteps:\n- {name: format, waitFor: /run/disk, run: 'mark; touch %s', %s: 'test -e %[1]s'}\n", made, probe)
			bed.Must(t, os.WriteFile(v.Machine.Path("run/disk"), nil, 0o644))
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: steps}))
			bed.WantSuccess(t, v.RebootOnce()) // which empties /run

			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: steps + "- {name: added, run: mark}"}))
			v.WantMarks("format", "added")
		})
	}
}

func TestADeferredRebootHoldsUpNoUpdateThatLacksItsStep(t *testing.T) {
	t.Parallel()
	const head = "reboots: defer\ndeadline: 30s\nsteps:\n"
	for name, kernel := range map[string]string{
		"that is done":         "run: mark, reboot: after",
		"that has more to run": "run: 'mark; exit 194'",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			old := bed.Settings{Public: head + "- {name: app, run: mark old}\n"}
			bed.WantSuccess(t, v.Deploy(old))
			v.Send(bed.Settings{Public: head + "- {name: app, run: mark new}\n- {name: kernel, " + kernel + "}"})
			v.AwaitRebootFlag()

			bed.WantSuccess(t, v.Deploy(old))
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: old.Public + "- {name: hotfix, run: mark}"}))
			v.WantNoPowerRequest()
			if !bed.Exists(v.Machine.Path(bed.RebootFlag)) {
				t.Error("the reboot is no longer requested")
			}
			bed.WantSuccess(t, v.RebootOnce())
			v.WantMarks("old", "new", "kernel", "old", "hotfix")
		})
	}
}
