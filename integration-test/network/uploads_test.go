//go:build integration

package network

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

func testUploads(t *testing.T, store *azurite.Server) {
	run := func(name string, test func(*testing.T, azurite.LoggingVM)) {
		t.Run("logs "+name, func(t *testing.T) {
			t.Parallel()
			test(t, azurite.LoggingVM{VM: bed.NewVM(t), Store: store, Prefix: "pool one/" + rand.Text()})
		})
	}
	writable := store.ContainerSAS(t, sas.ContainerPermissions{Write: true})

	for way, access := range map[string]access{
		"an identity": {identity: &sim.Identity{}}, "a SAS": {query: writable}, "the account key": {protected: accountSettings(store.Key)},
	} {
		run("are there whole and redacted at the final status by "+way, func(t *testing.T, v azurite.LoggingVM) {
			c := bed.NewCanaries()
			query, err := url.ParseQuery(writable)
			bed.Must(t, err)
			// Its longest part that is the same however it is escaped.
			c.Signature = slices.MaxFunc(regexp.MustCompile(`\w+`).FindAllString(query.Get("sig"), -1), func(a, b string) int { return len(a) - len(b) })
			v.Send(v.Settings(access.query, fmt.Sprintf("secrets: {TOKEN: %s}\n%s", c.Secret, access.protected), `steps:
- {name: long, run: 'head -n 100000 < <(yes 123456789)'}
- {name: quiet, run: 'true'}
- {name: bad, secrets: TOKEN, run: 'echo "token $TOKEN" >&2; exit 1'}
- {name: unreached, run: 'echo never'}`))
			bed.WantFailure(t, v.Await(sim.Final), failure.CommandFailed)
			v.WantLogs(map[string]string{"0/long.log": strings.Repeat("123456789\n", 100000), "0/quiet.log": "", "0/bad.log": "token [redacted]\n"})
			bed.WantTokens(t, v.Machine.Metadata, access.identity)
			if found := c.InFiles(t, v.Machine.Root); len(found) > 0 {
				t.Errorf("the secret or the SAS is in %q", found)
			}
		})
	}

	run("of Custom Script are two, and a refusal is in its substatus", func(t *testing.T, v azurite.LoggingVM) {
		const command = "commandToExecute: echo out; echo err >&2"
		v.Send(v.Settings(store.ContainerSAS(t, sas.ContainerPermissions{Read: true}), "", command))
		s := v.Await(sim.Final)
		if bed.WantSuccess(t, s); !bed.ContainsAll(s.Substatus[0].Message, "Warning: the log of step", "(AccessDenied)", "SAS with write permission") {
			t.Errorf("want a warning in %s", bed.ShowStatus(s))
		}
		v.WantLogs(map[string]string{})
		bed.WantSuccess(t, v.Deploy(v.Settings(writable, "", command)))
		v.WantLogs(map[string]string{
			"0/customScript.log": "out\n", "0/customScript.err": "err\n", "1/customScript.log": "out\n", "1/customScript.err": "err\n",
		})
	})

	run("go before a reboot, and after a power cut", func(t *testing.T, v azurite.LoggingVM) {
		v.Send(v.Settings("", "", `steps:
- {name: first, run: echo one, reboot: after}
- {name: cut, run: 'echo two; mark; hold', onInterrupt: fail}`))
		v.AwaitPowerRequest()
		v.WantLogs(map[string]string{"0/first.log": "one\n"})
		bed.Must(t, v.Agent.Reboot(t.Context()))
		v.Await(func(s status.Status) bool {
			return len(s.Substatus) == 2 && strings.HasSuffix(s.Substatus[1].Message, "\ntwo")
		})
		bed.Must(t, v.Agent.PowerCut(t.Context()))
		bed.WantFailure(t, v.Await(sim.Final), failure.Interrupted)
		v.WantLogs(map[string]string{"0/first.log": "one\n", "0/cut.log": "two\n"})
	})

	run("say why a step could not start", func(t *testing.T, v azurite.LoggingVM) {
		s := v.Deploy(v.Settings(writable, "", "steps: [{name: a, run: 'true', files: '"+store.URL()+"/missing.sh'}]"))
		bed.WantFailure(t, s, failure.FileNotFound)
		v.WantLogs(map[string]string{"0/a.log": bed.Headline(s.Message) + "\n"})
	})
}

func TestAnUploadThatLacksItsRoleIsOnlyAWarning(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Deny(true)
	v.Send(bed.Settings{Public: store.Settings + fmt.Sprintf("outputUri: %s\nsteps: [{name: a, run: mark}, {name: b, run: 'mark; hold'}]", store.URL)})
	v.Await(bed.WaitingFor("Warning: logs are not uploaded yet (AccessDenied)"))
	v.Release()
	s := v.Await(sim.Final)
	bed.WantSuccess(t, s)
	bed.WantSteps(t, s, "a: Succeeded", "b: Succeeded")
	if !bed.ContainsAll(s.Message, "Warning: the logs of 2 steps were not uploaded", "the system-assigned identity (object id", "Storage Blob Data Contributor") {
		t.Errorf("want the role named in %s", bed.ShowStatus(s))
	}
}
