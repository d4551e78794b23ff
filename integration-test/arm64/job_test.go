//go:build integration

package arm64

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim"
)

func TestTheARM64BinaryRunsTheMainJob(t *testing.T) {
	becomeARM64(t)
	v := bed.NewVM(t)
	blobs := bed.NewBlobStore(t, v.Machine.Metadata)
	blobs.PutNamed("enrol.sh", `test "$TOKEN" = open-sesame && mark`)
	settings := func(colour string) bed.Settings {
		s := blobs.Steps(`
- {name: arch, run: 'mark $ARCH', env: {ARCH: '{{ os.arch }}'}, when: everyBoot}
- {name: enrol, files: [URL/enrol.sh], run: . ./enrol.sh, secrets: [TOKEN]}
- {name: kernel, run: mark, reboot: after}
- {name: daemon, run: 'mark; (hold; echo "late $TOKEN") &', secrets: [TOKEN]}
- {name: paint, run: 'mark $COLOUR', env: {COLOUR: ` + colour + `}}`)
		s.Protected = "{managedIdentity: {}, secrets: {TOKEN: open-sesame}}"
		return s
	}

	v.Send(settings("red"))
	v.AwaitPowerRequest()
	v.WantMarks("arm64", "enrol", "kernel")

	bed.Must(t, v.Agent.Reboot(t.Context()))
	v.AwaitMarks("arm64", "enrol", "kernel", "arm64", "daemon", "red")

	t.Log("the binary starts itself again to take a daemon's output")
	v.Await(sim.Final)
	v.Release()
	bed.Eventually(t, func() error {
		if log, _ := v.Afterboot("logs", "daemon"); !strings.Contains(log, "late [redacted]") {
			return fmt.Errorf("the daemon's log is %q", log)
		}
		return nil
	})
	bed.WantSuccess(t, v.Finish())

	t.Log("an update")
	bed.WantSuccess(t, v.Deploy(settings("blue")))
	v.WantMarks("arm64", "enrol", "kernel", "arm64", "daemon", "red", "blue")
}
