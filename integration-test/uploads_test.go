//go:build integration

package integration

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/google/go-cmp/cmp"

	"github.com/afterboot/afterboot/integration-test/azurite"
	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/status"
)

// loggingVM is a machine with a prefix of its own in Azurite's container.
type loggingVM struct {
	vm
	store  *azurite.Server
	prefix string
}

func (v loggingVM) settings(query, protected, public string) sections {
	return sections{
		public:    storageSettings(v.store.Origin, v.store.Authority) + public,
		protected: fmt.Sprintf("outputUri: %q\n%s", v.store.URL()+"/"+v.prefix+query, protected),
	}
}

func (v loggingVM) logs() map[string]string {
	instance := v.machine.Metadata.Instance()
	return v.store.Blobs(v.t, v.prefix+"/"+instance.Name+"-"+instance.VMID+"/")
}

func (v loggingVM) wantLogs(want map[string]string) {
	v.t.Helper()
	if diff := cmp.Diff(want, v.logs()); diff != "" {
		v.t.Errorf("%.2000s", diff)
	}
}

func testUploads(t *testing.T, store *azurite.Server) {
	run := func(name string, test func(*testing.T, loggingVM)) {
		t.Run("logs "+name, func(t *testing.T) {
			t.Parallel()
			test(t, loggingVM{newVM(t), store, "pool one/" + rand.Text()})
		})
	}
	writable := store.ContainerSAS(t, sas.ContainerPermissions{Write: true})

	for way, access := range map[string]access{
		"an identity": {identity: &sim.Identity{}}, "a SAS": {query: writable}, "the account key": {protected: accountSettings(store.Key)},
	} {
		run("are there whole and redacted at the final status by "+way, func(t *testing.T, v loggingVM) {
			c := newCanaries()
			query, err := url.ParseQuery(writable)
			bed.Must(t, err)
			// Its longest part that is the same however it is escaped.
			c.signature = slices.MaxFunc(regexp.MustCompile(`\w+`).FindAllString(query.Get("sig"), -1), func(a, b string) int { return len(a) - len(b) })
			v.send(v.settings(access.query, fmt.Sprintf("secrets: {TOKEN: %s}\n%s", c.secret, access.protected), `steps:
- {name: long, run: 'head -n 100000 < <(yes 123456789)'}
- {name: quiet, run: 'true'}
- {name: bad, secrets: TOKEN, run: 'echo "token $TOKEN" >&2; exit 1'}
- {name: unreached, run: 'echo never'}`))
			wantFailure(t, v.await(sim.Final), failure.CommandFailed)
			v.wantLogs(map[string]string{"0/long.log": strings.Repeat("123456789\n", 100000), "0/quiet.log": "", "0/bad.log": "token [redacted]\n"})
			wantTokens(t, v.machine.Metadata, access.identity)
			if found := c.inFiles(t, v.machine.Root); len(found) > 0 {
				t.Errorf("the secret or the SAS is in %q", found)
			}
		})
	}

	run("of Custom Script are two, and a refusal is in its substatus", func(t *testing.T, v loggingVM) {
		const command = "commandToExecute: echo out; echo err >&2"
		s := v.deploy(v.settings(store.ContainerSAS(t, sas.ContainerPermissions{Read: true}), "", command))
		if wantSuccess(t, s); !containsAll(s.Substatus[0].Message, "Warning: the log of step", "(AccessDenied)", "SAS with write permission") {
			t.Errorf("want a warning in %s", showStatus(s))
		}
		v.wantLogs(map[string]string{})
		wantSuccess(t, v.deploy(v.settings(writable, "", command)))
		v.wantLogs(map[string]string{
			"0/customScript.log": "out\n", "0/customScript.err": "err\n", "1/customScript.log": "out\n", "1/customScript.err": "err\n",
		})
	})

	run("go before a reboot, and after a power cut", func(t *testing.T, v loggingVM) {
		v.send(v.settings("", "", `steps:
- {name: first, run: echo one, reboot: after}
- {name: cut, run: 'echo two; mark; hold', onInterrupt: fail}`))
		v.awaitPowerRequest()
		v.wantLogs(map[string]string{"0/first.log": "one\n"})
		bed.Must(t, v.agent.Reboot(t.Context()))
		v.await(func(s status.Status) bool {
			return len(s.Substatus) == 2 && strings.HasSuffix(s.Substatus[1].Message, "\ntwo")
		})
		bed.Must(t, v.agent.PowerCut(t.Context()))
		wantFailure(t, v.await(sim.Final), failure.Interrupted)
		v.wantLogs(map[string]string{"0/first.log": "one\n", "0/cut.log": "two\n"})
	})

	run("say why a step could not start", func(t *testing.T, v loggingVM) {
		s := v.deploy(v.settings(writable, "", "steps: [{name: a, run: 'true', files: '"+store.URL()+"/missing.sh'}]"))
		wantFailure(t, s, failure.FileNotFound)
		v.wantLogs(map[string]string{"0/a.log": headline(s.Message) + "\n"})
	})
}

func TestAnUploadThatLacksItsRoleIsOnlyAWarning(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	store := newBlobStore(t, v.machine.Metadata)
	store.Deny(true)
	v.send(sections{public: store.settings + fmt.Sprintf("outputUri: %s\nsteps: [{name: a, run: mark}, {name: b, run: 'mark; hold'}]", store.url)})
	v.await(waitingFor("Warning: logs are not uploaded yet (AccessDenied)"))
	v.release()
	s := v.finish()
	wantSuccess(t, s)
	wantSteps(t, s, "a: Succeeded", "b: Succeeded")
	if !containsAll(s.Message, "Warning: the logs of 2 steps were not uploaded", "the system-assigned identity (object id", "Storage Blob Data Contributor") {
		t.Errorf("want the role named in %s", showStatus(s))
	}
}
