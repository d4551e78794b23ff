//go:build integration

package windows

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/integration-test/bed/wine"
)

func TestAStepGetsItsSecretFromKeyVaultAndTheNextWaitsForASignal(t *testing.T) {
	t.Parallel()
	v, canaries := wine.NewVM(t), bed.NewCanaries()
	vault := bed.NewKeyVault(t, v.Metadata)
	vault.Set("TOKEN", canaries.Secret)
	v.Send(vault.Settings(`
steps:
- {name: enrol, shell: cmd, run: 'mark %TOKEN% && echo token %TOKEN%', secrets: [TOKEN]}
- {name: gate, wait: {}}
- {name: after, shell: cmd, run: mark}`, "TOKEN"))
	v.Await(bed.StepWaits("gate"))
	v.WantMarks(canaries.Secret)
	v.WantCommand(0, "token [redacted]", "logs", "enrol")

	v.WantCommand(0, "", "signal", "gate")
	bed.WantSuccess(t, v.Finish())
	v.WantMarks(canaries.Secret, "after")
	if found := canaries.InFiles(t, v.Path(wine.Home)); found != nil {
		t.Errorf("the secret is in %q", found)
	}
}

func TestLogsAndTheMachinesEntryGoToOutputURI(t *testing.T) {
	t.Parallel()
	v, store := wine.NewVM(t), azurite.Start(t)
	bed.WantSuccess(t, v.Deploy(bed.Settings{
		Public:    bed.StorageSettings(store.Origin, store.Authority) + "steps: [{name: greet, shell: cmd, run: echo hello}]",
		Protected: fmt.Sprintf("outputUri: %s/out", store.URL()),
	}))
	instance := v.Metadata.Instance()
	blobs, machine := store.Blobs(t, "out/"), instance.Name+"-"+instance.VMID
	if blobs[machine+"/0/greet.log"] != "hello\r\n" || !strings.Contains(blobs["status/"+machine+"/default.json"], `"succeeded"`) {
		t.Errorf("got %q", blobs)
	}
}

func TestTwoNamedListsAreAppliedReadRunAgainAndRemoved(t *testing.T) {
	t.Parallel()
	v := wine.NewVM(t)
	for _, list := range []string{"edr", "gpu"} {
		file := `C:\My Lists\` + list + ".yaml"
		v.WriteFile(file, fmt.Sprintf("\uFEFFsteps:\r\n- {name: install, shell: cmd, run: mark %s && echo %[1]s is in, undo: mark no-%[1]s}\r\n", list))
		v.WantCommand(0, "", "apply", file, "--name", list)
	}
	v.WantMarks("edr", "gpu")
	if got := v.Afterboot("status", "--all"); got.Code != 0 || !bed.ContainsAll(got.Output, "edr", "gpu") {
		t.Errorf("status: %+v", got)
	}
	v.WantCommand(0, "gpu is in", "logs", "install", "--name", "gpu")
	v.WantCommand(0, "", "rerun", "install", "--name", "edr")
	v.AwaitIdle()
	v.WantMarks("edr", "gpu", "edr")

	v.WantCommand(0, "", "remove", "--name", "edr")
	v.WantMarks("edr", "gpu", "edr", "no-edr")
	v.WantCommand(0, "install", "status", "--name", "gpu")
	v.WantCommand(0, "", "remove", "--name", "gpu")
	v.WantMarks("edr", "gpu", "edr", "no-edr", "no-gpu")
	bed.Must(t, v.Removed())
}
