//go:build integration

package simulator

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/sim/simulator"
)

func wantNotSimulated(t *testing.T, outcome simulator.Outcome, want ...string) {
	t.Helper()
	if !slices.Equal(outcome.NotSimulated, want) {
		t.Errorf("not simulated: %q, want %q", outcome.NotSimulated, want)
	}
}

// simulateScript runs a script as the only step, whose name is "a".
func (l laptop) simulateScript(code int, script string) (simulator.Outcome, string) {
	l.t.Helper()
	outcomes, story := l.simulate(code, l.write("s.yaml", fmt.Sprintf("steps: [{name: a, run: %q}]", script)))
	return outcomes[0], story
}

func TestEveryWayToAProgramLeadsToItsStandIn(t *testing.T) {
	forEachUser(t, func(t *testing.T, l laptop) {
		outcomes, _ := l.simulate(exitNotSimulated, l.write("s.yaml", `
deadline: 30s
steps:
  - {name: a, check: "! /usr/bin/systemctl is-failed x", run: exit 1}
  - {name: b, env: {PATH: /bin}, run: "if systemctl is-active x; then exit 1; fi"}
  - {name: c, run: env -i /sbin/reboot, reboot: itself}
  - {name: d, run: /usr/sbin/shutdown -r now, reboot: itself}`))
		wantNotSimulated(t, outcomes[0], "systemctl is-active, in step b", "systemctl is-failed, in step a")
		if outcomes[0].Reboots != 2 {
			t.Errorf("want two reboots, got %d", outcomes[0].Reboots)
		}
	})
}

func TestAnUpgradeMayReplaceAStandInAndThatIsNoted(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.asRoot = true
	l.mounts += "mount --bind " + l.folder("sbin") + " /usr/sbin\n" // a computer with no reboot program
	outcome, _ := l.simulateScript(exitNotSimulated, "cp /bin/true /sbin/new; mv /sbin/new /sbin/reboot")
	wantNotSimulated(t, outcome, "calls of reboot by its full path, after a script replaced it")
}

func TestAProgramThatMayNotChangeTheKernelIsNoted(t *testing.T) {
	forEachUser(t, func(t *testing.T, l laptop) {
		outcome, story := l.simulateScript(1, "mkdir /srv/x; mount -t tmpfs none /srv/x")
		wantNotSimulated(t, outcome, "mount, in step a")
		bed.WantInOrder(t, story, "simulator: mount may not change this computer's kernel")

		outcome, _ = l.simulateScript(exitNotSimulated, "/sbin/sysctl -w net.core.somaxconn=77 || true")
		wantNotSimulated(t, outcome, "sysctl, in step a")

		// Here sysctl passes over what it cannot set.
		outcome, _ = l.simulateScript(exitNotSimulated, "echo '-net.core.somaxconn = 77' >/etc/x.conf; sysctl -qp /etc/x.conf")
		wantNotSimulated(t, outcome, "sysctl, in step a")

		_, story = l.simulateScript(0, "mount >/dev/null; echo type $(sysctl -n kernel.ostype)")
		bed.WantInOrder(t, story, "│ type Linux")
	})
}

func TestAFailureThatTheOverlayMayHaveCausedSaysSo(t *testing.T) {
	t.Parallel()
	const hint = "the simulator may be the cause"
	l := newLaptop(t)
	_, story := l.simulateScript(1, "echo 77 >/proc/sys/net/core/somaxconn")
	bed.WantInOrder(t, story, hint)
	if _, story = l.simulateScript(1, "echo no luck; exit 1"); strings.Contains(story, hint) {
		t.Errorf("the simulator takes the blame:\n%s", story)
	}
}
