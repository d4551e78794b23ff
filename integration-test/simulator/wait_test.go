//go:build integration

package simulator

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestEachCommandThatTheSimulatorOffersAnswersAWait(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		bed.Unavailable(t, "curl is not installed")
	}
	for command, way := range map[string]string{"AFTERBOOT_ROOT=": "`afterboot signal`", "curl ": "the callback", "mkdir ": "polling"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			l, s := newLaptop(t), bed.NewInventory(t).Settings
			s.Public = strings.NewReplacer("listen:", `poll: "https://acct.blob.core.windows.net/c/{vmName}", listen:`, "mark", "'true'").Replace(s.Public)
			cmd := l.command(l.write("s.yaml", s.Public), "--protected", l.write("p.yaml", s.Protected), "--blobs", "demo")
			output, err := cmd.StdoutPipe()
			bed.Must(t, err)
			bed.Must(t, cmd.Start())
			var story bytes.Buffer
			for lines := bufio.NewScanner(io.TeeReader(output, &story)); lines.Scan(); {
				if line := strings.TrimSpace(lines.Text()); strings.HasPrefix(line, command) {
					if said, err := l.terminal("sh", "-c", line).CombinedOutput(); err != nil {
						t.Fatalf("%s: %v: %s", line, err, said)
					}
				}
			}
			if err := cmd.Wait(); err != nil {
				t.Fatalf("%v:\n%s", err, &story)
			}
			bed.WantInOrder(t, story.String(), `"callbackUrl": "https://127.0.0.1:`, "to answer gate", "Answered with success by "+way)
		})
	}
}

func TestTheSimulatorAnswersByItselfAndHoldsNoNode(t *testing.T) {
	t.Parallel()
	l, marker := newLaptop(t), rand.Text()
	file := l.write("s.yaml", `
kubernetes: {hold: kubelet}
reboots: defer
reportSuccessAfter: first
steps: [{name: first, run: 'true', reboot: after}, {name: gate, wait: {}}, {name: last, run: echo `+marker+`}]`)
	l.wantNoTrace()
	_, story := l.simulate(exitNotSimulated, file, "--answer", "success")
	bed.WantInOrder(t, story, "the kubernetes setting is dropped", "deferred reboot", "Rebooted", "signals success to gate", marker,
		"were not simulated", "the kubernetes setting")
	outcomes, _ := l.simulate(1, file, "--answer", "failure")
	bed.WantSuccess(t, outcomes[0].Status)
	bed.WantSteps(t, outcomes[0].Status, "first: Succeeded", "gate: Failed", "last: Pending")
}
