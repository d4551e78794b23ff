//go:build integration

package integration

import "testing"

func TestRemoveClearsUpAfterAHandlerThatWasDeletedWithoutUninstall(t *testing.T) {
	t.Parallel()
	g := bootGuest(t)
	g.enable(sections{public: "steps: [{name: each, when: everyBoot, run: mark}]"})
	wantSuccess(t, g.finish())

	g.Run("rm -r " + guestHandlerDir)
	g.Reboot()
	g.Run("test -e /var/lib/afterboot/checkpoint; systemctl is-enabled afterboot.service")

	g.Run("afterboot remove; test ! -e /var/lib/afterboot; test ! -e /etc/systemd/system/afterboot.service")
}
