//go:build integration

package steps

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/nspawn"
	"github.com/afterboot/afterboot/integration-test/bed/waagent"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// leakySettings has a step that prints both canaries in every way that it can without handing them
// to another program, and then a step whose download fails.
func leakySettings(c bed.Canaries, store bed.BlobStore) bed.Settings {
	return bed.Settings{
		Protected: fmt.Sprintf("secrets: {TOKEN: %q}", c.Secret),
		Public: store.Settings + fmt.Sprintf(`
steps:
- name: leaky
  files: [%[1]q]
  secrets: [TOKEN]
  env: {LINK: %[1]q}
  run: |
    set -x
    echo "token $TOKEN"
    echo "link $LINK" >&2
    printf %%s "${TOKEN:0:12}"; sleep 0.1; echo "${TOKEN:12}"
    echo printed everything
    mark; hold
- name: missing
  files: [%[2]q]
  run: mark`, store.PutJob("true")+c.SASQuery(), store.URL+"missing.sh"+c.SASQuery()),
	}
}

func showsRedactedOutput(s status.Status) bool {
	return len(s.Substatus) > 0 &&
		bed.ContainsAll(s.Substatus[0].Message, "+ echo 'token [redacted]'", "\ntoken [redacted]", "sig=[redacted]", "printed everything")
}

func TestSecretsAppearNowhereEvenUnderSetX(t *testing.T) {
	t.Parallel()
	v, c := waagent.NewVM(t), bed.NewCanaries()
	c.WatchArguments(t)
	store := bed.NewBlobStore(t, nil)
	v.Send(leakySettings(c, store))
	v.WantCommands("install 1.0.0", "enable 1.0.0")

	// While a step runs, its raw output may be on disk, for root alone and away from the agent's folders.
	v.AwaitMarks("leaky")
	v.Await(showsRedactedOutput)
	for _, path := range c.InFiles(t, v.Machine.Root) {
		info, err := os.Stat(v.Machine.Path(path))
		bed.Must(t, err)
		if info.Mode().Perm()&0o077 != 0 || !strings.HasPrefix(path, "var/lib/afterboot/logs/") && !strings.HasPrefix(path, "run/afterboot/") {
			t.Errorf("while the step runs, a canary is in /%s (%v)", path, info.Mode())
		}
	}
	if found := c.InArguments(); len(found) > 0 {
		t.Errorf("a canary is in the arguments %q", found)
	}
	v.WantCleanOutput(c, "logs", "leaky")
	v.WantCleanOutput(c, "status", "--json")

	v.Release()
	s := v.Finish()
	bed.WantFailure(t, s, failure.FileNotFound, "missing.sh")
	if !showsRedactedOutput(s) {
		t.Errorf("the final status lacks the step's output: %s", bed.ShowStatus(s))
	}
	if requests := store.Requests(); len(requests) == 0 || requests[0].Credential != sim.SAS {
		t.Errorf("the SAS was not used: %+v", requests)
	}
	if found := c.InFiles(t, v.Machine.Root); len(found) > 0 {
		t.Errorf("a canary is in %q", found)
	}
	if slices.ContainsFunc(v.Platform.Uploads(), c.In) {
		t.Error("the agent uploaded a canary")
	}
	v.WantCleanOutput(c, "logs", "leaky")
}

func TestSecretsStayOutOfTheJournalAndOffTheDiskAcrossAReboot(t *testing.T) {
	t.Parallel()
	g, c := nspawn.BootVM(t), bed.NewCanaries()
	c.WatchArguments(t)
	g.Enable(leakySettings(c, bed.NewBlobStore(t, nil)))
	g.AwaitMarks("leaky")
	if c.In([]byte(g.Run("systemctl show afterboot.service; systemctl status --full afterboot.service"))) {
		t.Error("systemd shows a canary")
	}

	g.Reboot()
	g.AwaitMarks("leaky", "leaky")
	g.Release()
	s := g.Finish()
	bed.WantFailure(t, s, failure.FileNotFound, "missing.sh")
	if !showsRedactedOutput(s) {
		t.Errorf("the final status lacks the step's output: %s", bed.ShowStatus(s))
	}
	if journal := g.Run("journalctl --all --output=export"); c.In([]byte(journal)) || !strings.Contains(journal, "afterboot.service") {
		t.Error("the journal holds a canary, or nothing of the runner")
	}
	if found := c.InFiles(t, g.Root); len(found) > 0 {
		t.Errorf("a canary is in %q", found)
	}
}

func TestAProtectedCommandIsNotKeptOrShown(t *testing.T) {
	t.Parallel()
	v, c := bed.NewVM(t), bed.NewCanaries()
	c.WatchArguments(t)
	store := bed.NewBlobStore(t, nil)
	v.Send(bed.Settings{
		Public: store.Settings,
		Protected: fmt.Sprintf("fileUris: [%q]\ncommandToExecute: 'password=%s; sh job.sh; hold; exit 1'",
			store.PutJob("mark job")+c.SASQuery(), c.Secret),
	})
	v.AwaitMarks("job")
	if found := c.InArguments(); len(found) > 0 {
		t.Errorf("a canary is in the arguments %q", found)
	}
	v.Release()
	if s := v.Finish(); s.Code != int(failure.CommandFailed) {
		t.Errorf("want the command to fail, got %s", bed.ShowStatus(s))
	}
	if found := c.InFiles(t, v.Machine.Root); len(found) > 0 {
		t.Errorf("a canary is in %q", found)
	}
}

func TestRefusedSettingsAreNotQuoted(t *testing.T) {
	t.Parallel()
	v, c := bed.NewVM(t), bed.NewCanaries()
	bed.WantFailure(t, v.Deploy(bed.Settings{
		Public:    fmt.Sprintf("steps: [{name: a, run: mark, files: [%q], when: never}]", "http://127.0.0.1:1/job.sh"+c.SASQuery()),
		Protected: fmt.Sprintf("maxReboots: %q", c.Secret),
	}), failure.SettingsInvalid)
	if found := c.InFiles(t, v.Machine.Root); len(found) > 0 {
		t.Errorf("a canary is in %q", found)
	}
}

func TestTheSearchFindsCanariesThatAStepLeaksOnPurpose(t *testing.T) {
	t.Parallel()
	v, c := bed.NewVM(t), bed.NewCanaries()
	v.Send(bed.Settings{Protected: fmt.Sprintf(`
secrets: {TOKEN: %q}
steps:
- name: careless
  secrets: [TOKEN]
  env: {QUERY: %q}
  run: |
    echo "$TOKEN" >secret; echo "$QUERY" >signature
    sh -c 'mark; hold; true' sh "$TOKEN"`, c.Secret, c.SASQuery())})
	v.AwaitMarks("careless")
	if len(c.InArguments()) == 0 {
		t.Error("the search missed a secret in a process's arguments")
	}
	v.Release()
	bed.WantSuccess(t, v.Finish())
	want := []string{"var/lib/afterboot/work/careless/secret", "var/lib/afterboot/work/careless/signature"}
	if found := c.InFiles(t, v.Machine.Root); !slices.Equal(found, want) {
		t.Errorf("the search found %q, want %q", found, want)
	}
}
