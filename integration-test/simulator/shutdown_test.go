//go:build integration

package simulator

import (
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestStepsGoOnUntilAScheduledShutdownIsDue(t *testing.T) {
	t.Parallel()
	const pending = "a shutdown that is scheduled for after the last step"
	for script, notSimulated := range map[string][]string{
		"shutdown -r +60": {pending},
		"shutdown -r":     {pending},
		"shutdown -h $(date -d '-5 min' +%H:%M) 'See you at 10:00'": {pending},
		"shutdown -r +60; shutdown -c":                              nil,
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			code := 0
			if notSimulated != nil {
				code = exitNotSimulated
			}
			outcome, _ := newLaptop(t).simulateScript(code, script+"; sleep 1")
			wantNotSimulated(t, outcome, notSimulated...)
			if outcome.Reboots != 0 {
				t.Errorf("%s: rebooted at once", script)
			}
		})
	}
}

func TestAScheduledRebootComesWhenItIsDue(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	// The script's own date program is 57 seconds slow, so that the minute ends in three.
	outcomes, story := l.simulate(0, l.write("s.yaml", `
steps:
  - name: a
    run: |
      mkdir /opt/slow
      printf '#!/bin/sh\nexec /bin/date -d "-57 sec" "$@"\n' >/opt/slow/date
      chmod +x /opt/slow/date
      PATH=/opt/slow:$PATH shutdown -r +1
      sleep 1
      echo still up
    reboot: itself`))
	bed.WantInOrder(t, story, "│ still up", "Rebooted")
	bed.WantSteps(t, outcomes[0].Status, "a: Succeeded")
}
