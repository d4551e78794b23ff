//go:build integration

package integration

import (
	"os"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestAFileThatIsCorrectedDuringAWaitIsTheOneThatRuns(t *testing.T) {
	t.Parallel()
	const job = "{name: job, files: URL/job.sh, run: sh job.sh"
	approve := func(v vm) { v.wantCommand(0, "", "signal", "gate") }
	create := func(v vm) { bed.WriteProgram(v.t, v.machine.Path("approved"), "") }
	for name, c := range map[string]struct {
		keys, steps, waiting string
		end                  func(vm)
	}{
		"an approval":            {"", "{name: gate, wait: {}}, " + job + "}", "afterboot signal gate", approve},
		"an earlier step's path": {"", "{name: gate, run: 'true', waitFor: /approved}, " + job + "}", "/approved", create},
		"its own path":           {"", job + ", waitFor: /approved}", "/approved", create},
		"a deferred reboot":      {"reboots: defer\n", "{name: gate, run: 'true', reboot: after}, " + job + "}", "deferred", func(v vm) { v.reboot() }},
		"an approval, a reboot": {"", "{name: gate, wait: {}}, {name: b, run: 'true', reboot: after}, " + job + "}", "afterboot signal gate", func(v vm) {
			approve(v)
			v.awaitPowerRequest()
			v.reboot()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			store := newBlobStore(t, v.machine.Metadata)
			draft := store.put("job.sh", []byte("mark draft"))
			v.send(sections{public: c.keys + store.steps("["+c.steps+"]").public})
			v.await(waitingFor(c.waiting))
			awaitCached(v, draft)
			store.putJob("mark corrected")
			c.end(v)
			wantSuccess(t, v.finish())
			v.wantMarks("corrected")
		})
	}
}

func awaitCached(v vm, digest string) {
	bed.Eventually(v.t, func() error {
		_, err := os.Stat(v.machine.Path(stateOnly, "cache", "sha256-"+digest))
		return err
	})
}
