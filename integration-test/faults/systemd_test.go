//go:build integration && slow

package faults

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/internal/sim"
)

// The points that only systemd brings: the unit, the kubelet's drop-in, and each call to systemctl.
// Here it is systemd that starts the runner again.
func TestStressAKillAtEachFaultPointUnderSystemd(t *testing.T) {
	t.Parallel()
	var kills atomic.Int32
	t.Cleanup(func() { t.Logf("survived %d kills", kills.Load()) })
	for _, at := range pointsIn(holdKubeletWithKill(t, point{}, false), false) {
		if !strings.Contains(at.name, "systemd") && !strings.Contains(at.name, "systemctl") {
			continue
		}
		for _, then := range []string{"restart", "reboot"} {
			t.Run(fmt.Sprint(at, " ", then), func(t *testing.T) {
				t.Parallel()
				if !slices.ContainsFunc(holdKubeletWithKill(t, at, then == "reboot"), isKill) {
					t.Fatal("the point was not passed")
				}
				kills.Add(1)
			})
		}
	}
}

// holdKubeletWithKill returns the trace.
func holdKubeletWithKill(t *testing.T, at point, reboot bool) []string {
	g := nspawn.BootKubeletVM(t)
	faults := newFaultPoints(t, g.Root)
	binary, err := os.ReadFile(bed.FaultyBinary(t))
	bed.Must(t, err)
	bed.WriteProgram(t, g.Root+nspawn.HandlerDir+"/bin/afterboot", string(binary))
	if at != (point{}) {
		faults.arm(at.nth, at.name)
	}
	g.WriteFile(nspawn.HandlerDir+"/config/0.settings", string(bed.Settings{Public: "kubernetes: {hold: kubelet}\nsteps: [{name: only, run: mark}]"}.File(t, &sim.Tenant{})))

	const startAgent = "systemctl start agent.service"
	_, enableErr := g.Try(startAgent)
	if at != (point{}) {
		bed.Eventually(t, func() error {
			if !slices.ContainsFunc(faults.trace(), isKill) {
				return errors.New("no kill has come")
			}
			return nil
		})
	}
	if reboot {
		// A live runner would hold and release the kubelet behind the test's back. Its unit may not exist yet.
		g.Run("if systemctl cat afterboot.service >/dev/null 2>&1; then systemctl stop afterboot.service; fi")
		// A kubelet that was not held yet would start now, which is why this hold needs an image's help.
		if !bed.Exists(g.Root+"/etc/systemd/system/kubelet.service.d/90-afterboot-hold.conf") && len(g.Marks()) == 0 {
			g.Run("systemctl disable kubelet")
		}
		g.Reboot()
		faults.note(bootLine)
	}
	if enableErr != nil {
		g.Run(startAgent)
	}

	bed.WantSuccess(t, g.Finish())
	bed.Eventually(t, func() error {
		// Each boot starts a kubelet that has been released.
		marks := g.Marks()
		if state := g.Kubelet("ActiveState"); state != "active" || !slices.Contains(marks, "kubelet") {
			return fmt.Errorf("the kubelet is %s", state)
		}
		return ranAsPromised(marks[:slices.Index(marks, "kubelet")], []string{"only"}, cutOff(faults.trace()))
	})
	if marks := g.Marks(); slices.Contains(marks[slices.Index(marks, "kubelet"):], "only") {
		t.Errorf("the step ran after the kubelet had started: %q", marks)
	}
	return faults.trace()
}
