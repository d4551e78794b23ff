//go:build integration

package upgrade

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/older"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/status"
)

// These tests are about the agent's upgrade from 0.1.0, which has state of format 1.

func upgrade(v bed.VM) {
	v.T.Helper()
	bed.Must(v.T, v.Agent.Upgrade(v.T.Context(), bed.Package(v.T), "1.1.0"))
}

func passGate(v bed.VM) {
	v.T.Helper()
	v.Await(bed.WaitingFor("afterboot signal gate"))
	v.WantCommand(0, "", "signal", "gate")
}

func passReboot(v bed.VM) {
	v.T.Helper()
	v.AwaitPowerRequest()
	v.RebootOnce()
}

// wantRest checks that the run has succeeded, and that the same settings find nothing more to do.
func wantRest(v bed.VM, marks ...string) {
	v.T.Helper()
	bed.WantSuccess(v.T, v.Finish())
	bed.Must(v.T, v.Agent.Configure(v.T.Context(), v.Agent.Settings))
	bed.WantSuccess(v.T, v.Finish())
	v.WantMarks(marks...)
	for _, name := range bed.FilesUnder(v.T, v.InCheckpoint("")) {
		if strings.HasSuffix(name, ".json") && name != bed.HeaderFile {
			v.T.Errorf("%s is left of format 1", name)
		}
	}
}

func TestAnUpgradeGoesOnFromWhereTheOlderVersionStopped(t *testing.T) {
	t.Parallel()
	for at, rest := range map[older.Moment]func(bed.VM){
		older.InAWait: func(v bed.VM) {
			passGate(v)
			passReboot(v)
			wantRest(v, "kernel", "last")
		},
		older.BeforeAReboot: func(v bed.VM) {
			passReboot(v)
			wantRest(v, "last")
		},
		older.AtRest: func(v bed.VM) { wantRest(v) },
	} {
		t.Run(string(at), func(t *testing.T) {
			t.Parallel()
			v := older.NewVM(t)
			older.StandIn(v, at)
			upgrade(v)
			rest(v)
		})
	}
}

func TestAnUpgradeLetsTheOlderRunnerFinishItsStep(t *testing.T) {
	upgradesInMidStep(t, func(v bed.VM) { older.StandIn(v, older.InMidStep) })
}

// upgradesInMidStep tests machines that reach leaves with the older runner in the step "long".
func upgradesInMidStep(t *testing.T, reach func(bed.VM)) {
	t.Parallel()
	withVerify := bed.Settings{Public: older.Steps + "- {name: added, run: mark, verify: works}"}
	send := func(v bed.VM) {
		v.Agent.Sequence++
		v.Agent.Settings = withVerify.File(v.T, v.Agent.Tenant)
	}
	for name, c := range map[string]struct {
		begin func(bed.VM)
		added []string
	}{
		"with the same settings":  {upgrade, nil},
		"with a key that is new":  {func(v bed.VM) { send(v); upgrade(v) }, []string{"added"}},
		"and then comes that key": {func(v bed.VM) { upgrade(v); v.Send(withVerify) }, []string{"added"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := older.NewVM(t)
			reach(v)
			marks := v.Marks()
			c.begin(v)

			if s, err := v.Agent.Status(); err != nil || s.State != status.Transitioning {
				t.Fatalf("while the step runs, the status is %s (%v)", bed.ShowStatus(s), err)
			}
			if said, _ := v.Afterboot("status"); !bed.ContainsAll(said, "enrol   succeeded", "long    running", "gate    pending") {
				t.Errorf("`afterboot status` says %s", said)
			}
			if c.added == nil {
				v.WantCommand(1, "an earlier version of Afterboot is finishing a step", "signal", "gate")
			}
			v.WantMarks(marks...)

			v.Release()
			passGate(v)
			passReboot(v)
			wantRest(v, append(append(marks, "kernel", "last"), c.added...)...)
			if c.added != nil {
				first, err := status.Read(v.Agent.Handler.StatusPath(0))
				bed.Must(t, err)
				bed.WantFailure(t, first, failure.Superseded)
			}
		})
	}
}
