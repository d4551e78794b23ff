//go:build integration

package agent

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

func TestRemoveClearsUpAfterAHandlerThatWasDeletedWithoutUninstall(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	g.Enable(bed.Settings{Public: "steps: [{name: each, when: everyBoot, run: mark}]"})
	bed.WantSuccess(t, g.Finish())

	g.Run("rm -r " + nspawn.HandlerDir)
	g.Reboot()
	g.Run("test -e /var/lib/afterboot/checkpoint; systemctl is-enabled afterboot.service")

	g.Run("afterboot remove; test ! -e /var/lib/afterboot; test ! -e /etc/systemd/system/afterboot.service")
}
