//go:build integration

package windows

import (
	"fmt"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
	"github.com/afterboot/afterboot/internal/sim"
)

func TestTheServiceKeepsTheTimerAndThePollerThroughARebootAndStopsWithoutThem(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	v.Send(bed.Settings{Public: `
checkEvery: 10s
onDrift: repair
steps:
- {name: make, shell: cmd, run: 'mark & echo.> C:\made', verify: 'if not exist C:\made exit 1'}
- {name: leave, shell: cmd, when: onTerminate, run: mark & exit 3010}
`})
	bed.WantSuccess(t, v.Await(sim.Final))
	v.Reboot()
	v.Start(wine.CmdLine(`del C:\made`))()
	v.AwaitMarks("make", "make")

	event := v.Metadata.Schedule.Add(sim.Event{Type: sim.TerminateEvent, VMs: []string{v.Metadata.Instance().Name}})
	bed.Eventually(t, func() error {
		if approved := v.Metadata.Schedule.Approved(); !slices.Equal(approved, []string{event}) {
			return fmt.Errorf("%q are approved", approved)
		}
		return nil
	})
	v.Metadata.Schedule.Remove(event)

	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: `steps: [{name: plain, shell: cmd, run: mark}]`}))
	v.WantMarks("make", "make", "leave", "plain")
	if v.Reboots() != 1 {
		t.Errorf("%d reboots, want only the test's own", v.Reboots())
	}
}
