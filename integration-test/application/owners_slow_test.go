//go:build integration && slow

package application

import (
	"strings"
	"testing"

	"github.com/afterboot/afterboot/internal/report"
	"github.com/afterboot/afterboot/status"
)

func TestStressTwoApplicationsHaveAListEach(t *testing.T) {
	t.Parallel()
	v := bootVM(t, together)
	settings := func(word string) string {
		return "steps:\n- {name: setup, run: mark " + word + ", reboot: after}\n- {name: start, run: 'echo >/run/" + word + "', when: everyBoot}"
	}
	edr := published(t, "EDR", "1.0.0", settings("edr"))
	gpu := published(t, "gpu", "1.0.0", settings("gpu"))
	v.assign(edr, gpu)
	v.wantAzureTold(status.Success, "EDR Install SUCCESS", "gpu Install SUCCESS")
	v.WantMarks("edr", "gpu")
	v.Run("afterboot status --wait --name edr; test -e /run/edr; test -e /run/gpu")

	v.assign(gpu)
	v.wantAzureTold(status.Success, "gpu Install SUCCESS")
	v.Reboot()
	v.Run("afterboot status --wait --name gpu; test ! -e /run/edr; test -e /run/gpu")

	v.assign()
	v.wantAzureTold(status.Success)
	v.wantAfterbootGone()
}

func TestStressAFailedOrRefusedInstallCanBeRemoved(t *testing.T) {
	t.Parallel()
	v := bootVM(t, together)
	failing := published(t, "failing", "1.0.0", "steps: [{name: only, run: 'false'}]")
	refused := published(t, "refused", "1.0.0", "stpes: []")
	// The manager shows nothing of a removal's exit code.
	for _, version := range []*version{&failing, &refused} {
		version.Remove = "(" + version.Remove + ") && mark removed-" + version.Name
	}
	v.assign(refused)
	v.wantAzureTold(status.Error, "refused Install FAILED*status=2")
	v.assign(failing)
	v.wantAzureTold(status.Error, "failing Install FAILED*status=1")
	v.assign()
	v.wantAzureTold(status.Success)
	v.WantMarks("removed-refused", "removed-failing")
	v.wantAfterbootGone()
}

func TestStressACommandWithoutExecIsWarnedOf(t *testing.T) {
	t.Parallel()
	v := bootVM(t, together)
	edr := published(t, "edr", "1.0.0", "steps: [{name: only, run: mark}]")
	edr.Install = strings.TrimPrefix(edr.Install, "exec ") + "; exit"
	v.assign(edr)
	v.wantAzureTold(status.Success, "edr Install SUCCESS")
	v.awaitReport("edr", report.Succeeded, "start the command with exec")
}

// This is the manager's own fault. The test keeps the manual true.
func TestStressOneApplicationsRebootHidesAnothersFailureFromTheDeployment(t *testing.T) {
	t.Parallel()
	v := bootVM(t, together)
	v.assign(
		published(t, "edr", "1.0.0", "steps: [{name: only, run: 'false'}]"),
		published(t, "gpu", "1.0.0", "steps: [{name: only, run: mark, reboot: after}]"),
	)
	v.wantAzureTold(status.Success, "edr Install FAILED*status=1", "gpu Install SUCCESS")
}
