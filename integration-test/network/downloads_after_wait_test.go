//go:build integration

package network

import (
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestAFileThatIsCorrectedDuringAWaitIsTheOneThatRuns(t *testing.T) {
	t.Parallel()
	const job = "{name: job, files: URL/job.sh, run: sh job.sh"
	approve := func(v bed.VM) { v.WantCommand(0, "", "signal", "gate") }
	create := func(v bed.VM) { bed.WriteProgram(v.T, v.Machine.Path("approved"), "") }
	for name, c := range map[string]struct {
		keys, steps, waiting string
		end                  func(bed.VM)
	}{
		"an approval":            {"", "{name: gate, wait: {}}, " + job + "}", "afterboot signal gate", approve},
		"an earlier step's path": {"", "{name: gate, run: 'true', waitFor: /approved}, " + job + "}", "/approved", create},
		"its own path":           {"", job + ", waitFor: /approved}", "/approved", create},
		"a deferred reboot":      {"reboots: defer\n", "{name: gate, run: 'true', reboot: after}, " + job + "}", "deferred", func(v bed.VM) { v.Reboot() }},
		"an approval, a reboot": {"", "{name: gate, wait: {}}, {name: b, run: 'true', reboot: after}, " + job + "}", "afterboot signal gate", func(v bed.VM) {
			approve(v)
			v.AwaitPowerRequest()
			v.Reboot()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			store := bed.NewBlobStore(t, v.Machine.Metadata)
			draft := store.Put("job.sh", []byte("mark draft"))
			v.Send(bed.Settings{Public: c.keys + store.Steps("["+c.steps+"]").Public})
			v.Await(bed.WaitingFor(c.waiting))
			awaitCached(v, draft)
			store.PutJob("mark corrected")
			c.end(v)
			bed.WantSuccess(t, v.Finish())
			v.WantMarks("corrected")
		})
	}
}

func awaitCached(v bed.VM, digest string) {
	bed.Eventually(v.T, func() error {
		_, err := os.Stat(v.Machine.Path(bed.StateDir, "cache", "sha256-"+digest))
		return err
	})
}
