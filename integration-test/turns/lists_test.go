//go:build integration

package turns

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/turn"
)

// The extension's settings name neither the store nor the authority that its certificate is from.
func TestARebootTakesATurnInAnotherListsStoreByThatListsWay(t *testing.T) {
	t.Parallel()
	s := newBlob(t)
	v := newVM(t, s)
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: bed.FirstStep}))
	file := v.Machine.Path("web.yaml")
	bed.Must(t, os.WriteFile(file, []byte(s.settings(1)+"steps: [{name: first, run: 'true'}]"), 0o600))
	v.WantCommand(0, "", "apply", file, "--name", "web")

	now := time.Now()
	writeHolders(t, s, turn.Holder{ID: "other", Name: "busy-vm", List: "web", Change: turn.Change{Steps: "other"}, Since: now, Heard: now})
	v.Send(bed.Settings{Public: "steps: [{name: kernel, run: 'true', reboot: after}]"})
	v.Await(bed.WaitingFor(`the rollout of list "web"`, `busy-vm has been applying a change of list "web"`))
	v.WantCommand(0, "busy-vm  live   web", "turns")
	v.WantCommand(2, "give --name web", "turns", "--release", "busy-vm")
	v.WantCommand(0, "Released busy-vm", "turns", "--release", "busy-vm", "--name", "web")

	v.AwaitPowerRequest()
	if holders := documentIn(t, s).Holders; len(holders) != 1 || holders[0].Name != v.name || holders[0].List != "" {
		t.Fatalf("the store has %s", s.read())
	}
	v.WantCommand(0, "", "remove", "--name", "web") // so that only the record leads to the store
	bed.WantSuccess(t, v.Reboot())
	bed.Eventually(t, func() error {
		if len(documentIn(t, s).Holders) > 0 {
			return errors.New("the store still has " + s.read())
		}
		return nil
	})
}
