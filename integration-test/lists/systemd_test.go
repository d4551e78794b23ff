//go:build integration

package lists

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
)

// No guest agent runs after the reboot, so it is the unit that resumes both lists.
func TestUnderSystemdOneUnitServesTwoListsUntilTheLastIsRemoved(t *testing.T) {
	t.Parallel()
	g := nspawn.BootVM(t)
	awaitMarksOf := func(list string, want ...string) {
		t.Helper()
		bed.Eventually(t, func() error {
			if got := marksOf(list, g.Marks()); !slices.Equal(got, want) {
				return fmt.Errorf("list %s marked %q, want %q", list, got, want)
			}
			return nil
		})
	}
	const list = `
steps:
- {name: tune, run: MARK, when: everyBoot}
- {name: gate, wait: {}}
- {name: kernel, run: MARK, reboot: %s}
- {name: app, run: 'MARK; test $TOKEN = secret-of-$AFTERBOOT_LIST', secrets: [TOKEN]}`
	g.Enable(bed.Settings{Public: shell(fmt.Sprintf(list, "ifRequired")), Protected: "secrets: {TOKEN: secret-of-default}"})
	awaitMarksOf(base, "tune")
	g.WriteFile("/root/team.yaml", shell(fmt.Sprintf(list, "after")))
	g.WriteFile("/root/secrets.yaml", "secrets: {TOKEN: secret-of-team}")
	g.Run("chmod 600 /root/secrets.yaml && systemd-run afterboot apply /root/team.yaml --protected /root/secrets.yaml --name team --carrier none")
	awaitMarksOf(team, "tune")

	_, _ = g.Try("afterboot signal gate --name team") // the reboot may cut the answer's caller off
	g.AwaitBoot(2)
	g.Run("afterboot status --wait --name team")
	awaitMarksOf(team, "tune", "kernel", "tune", "app")
	awaitMarksOf(base, "tune", "tune")
	g.Run("afterboot signal gate")
	bed.WantSuccess(t, g.Finish())
	awaitMarksOf(base, "tune", "tune", "kernel", "app")

	g.Run("cd " + nspawn.HandlerDir + " && bin/afterboot disable && bin/afterboot uninstall")
	g.Reboot()
	g.Run("afterboot status --wait --name team")
	awaitMarksOf(team, "tune", "kernel", "tune", "app", "tune")
	awaitMarksOf(base, "tune", "tune", "kernel", "app")

	g.Run("afterboot remove --name team")
	left := g.Run("find /etc/systemd /usr/bin /usr/local/bin /run /var/lib /var/log -maxdepth 3 -name 'afterboot*' -not -path '/var/lib/waagent/*' -not -path '/var/log/azure/*'")
	if state := g.Runner("LoadState"); state != "not-found" || left != "" {
		t.Errorf("the unit is %s, and these are left: %q", state, strings.Fields(left))
	}
}
