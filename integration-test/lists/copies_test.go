//go:build integration

package lists

import (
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

// Whichever list comes first notes the machine as installed, which must not make the other's state look like a backup's.
func TestOnAVMFromAnImageEachListStartsAfresh(t *testing.T) {
	t.Parallel()
	for _, order := range [][]string{{base, team}, {team, base}} {
		t.Run(order[0]+" first", func(t *testing.T) {
			t.Parallel()
			v := newCopy(t, func(v vm) error { return v.Machine.NewVMID() })
			for _, list := range order {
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
