//go:build integration

package lists

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/report"
)

// seeded marks "kept" if its folder is that of an earlier run.
var seeded = steps(`
- {name: seed, run: MARK, when: once}
- {name: data, run: 'test ! -e file || mark $AFTERBOOT_LIST/kept; touch file; MARK'}`)

// newCopy returns a VM that was made from the disk of one on which two lists had succeeded. No settings have come to it yet.
func newCopy(t *testing.T, becomeCopy func(vm) error) vm {
	v := newVM(t)
	for _, list := range []string{base, team} {
		v.send(list, seeded)
		v.wantSuccess(list, "seed", "data")
	}
	v.AwaitIdle(0)
	bed.Must(t, becomeCopy(v))
	bed.Must(t, v.Machine.Reboot())
	return v
}

// Whichever list comes first marks the guest agent's folder again, which must not make the other's state look like a backup's.
func TestOnAVMFromAnImageEachListStartsAfresh(t *testing.T) {
	t.Parallel()
	newMachineID := func(v vm) error { return v.Machine.NewVMID() }
	deprovisioned := func(v vm) error {
		return errors.Join(v.Machine.RestoreFromBackup(), os.Remove(filepath.Join(v.Agent.LibDir(), "afterboot.mark")))
	}
	for name, c := range map[string]struct {
		becomeCopy func(vm) error
		order      []string
	}{
		"a new machine id":                  {newMachineID, []string{base, team}},
		"deprovisioned":                     {deprovisioned, []string{base, team}},
		"deprovisioned, a named list first": {deprovisioned, []string{team, base}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newCopy(t, c.becomeCopy)
			for _, list := range c.order {
				v.await(list, func(r report.Report) bool { return r.State == report.Pending })
				v.send(list, seeded)
				v.wantSuccess(list, "seed", "data", "seed", "data")
			}
		})
	}
}

func TestOnAVMFromABackupEachOwnerChoosesForTheirOwnList(t *testing.T) {
	t.Parallel()
	v := newCopy(t, func(v vm) error { return v.Machine.RestoreFromBackup() })
	v.send(team, seeded)
	v.wantFailure(team, failure.StateRestored, "`afterboot adopt --name team`")
	v.send(base, seeded)
	v.wantFailure(base, failure.StateRestored, "`afterboot adopt`")

	v.WantCommand(0, "", "adopt", "--name", team)
	v.wantSuccess(team, "seed", "data")
	v.wantFailure(base, failure.StateRestored)

	v.AwaitIdle(0)
	v.WantCommand(0, "", "clean", "--name", base)
	v.send(base, seeded)
	v.wantSuccess(base, "seed", "data", "seed", "data")
	v.WantCommand(0, "", "rerun", "data", "--name", team)
	v.wantSuccess(team, "seed", "data", "kept", "data")
}
