//go:build integration

package node

import (
	"fmt"
	"slices"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/failure"
)

// applyTo runs `afterboot apply --name`, and checks its exit code and what it said.
func applyTo(n cluster.VM, list, settings string, code int, phrase string) {
	n.T.Helper()
	file := "/" + list + ".yaml"
	n.Write(file, settings)
	n.WantCommand(code, phrase, "apply", n.Machine.Path(file), "--name", list, "--carrier", "none")
}

func awaitCondition(n cluster.VM, kind, status string, phrases ...string) {
	n.T.Helper()
	bed.Eventually(n.T, func() error {
		if c := n.State().Condition(kind); c.Status != status || !bed.ContainsAll(c.Message, phrases...) {
			return fmt.Errorf("%s is %+v, want %q with %q", kind, c, status, phrases)
		}
		return nil
	})
}

func TestAPodStaysPendingUntilEveryListThatHoldsTheNodeIsDone(t *testing.T) {
	t.Parallel()
	const (
		broken = "steps: [{name: agent, run: exit 1}]"
		mended = "steps: [{name: agent, run: mark}]"
		cordon = "kubernetes: {}\n"
	)
	n := cluster.NewVM(t, cluster.StartupTaint)
	bed.WantFailure(t, n.Deploy(n.Holding("taint", broken)), failure.CommandFailed)
	applyTo(n, "edr", cordon+broken, 1, "The node is held.")
	applyTo(n, "logs", cordon+mended, 0, `still held by lists "default" and "edr"`)
	n.AwaitEvent(`List "logs": Step "agent" started`)

	bed.WantSuccess(t, n.Deploy(n.Holding("taint", mended)))
	if s := n.State(); !s.Spec.Unschedulable || slices.Contains(s.Taints(), cluster.StartupTaint) {
		t.Fatalf("only the cordon should be left: %+v", s)
	}
	n.WantHeld()
	awaitCondition(n, "AfterbootReady", "False", `held by list "edr"`)
	awaitCondition(n, "AfterbootHealthy", "False", `List "edr"`, "--name edr")

	n.WantCommand(0, "", "remove", "--name", "logs")
	n.WantHeld()
	n.WantCommand(0, "", "remove", "--name", "edr")
	n.WantServing()
	awaitCondition(n, "AfterbootHealthy", "True")

	applyTo(n, "later", cordon+broken, 1, "agent")
	n.WantServing()
}
