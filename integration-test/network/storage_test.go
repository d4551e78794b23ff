//go:build integration

package network

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/azurite"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

// access is one way into the storage account.
type access struct {
	protected string // the settings that it needs
	query     string // what it adds to a blob's URL
	// identity is the one that a token must be asked for, or nil if none may be.
	identity *sim.Identity
}

var waysIntoStorage = map[string]func(v bed.VM, store *azurite.Server, blob string) access{
	"the system identity": func(bed.VM, *azurite.Server, string) access {
		return access{protected: "managedIdentity: {}", identity: &sim.Identity{}}
	},
	"a user-assigned identity": func(v bed.VM, _ *azurite.Server, _ string) access {
		v.Machine.Metadata.Assign(sim.Identity{})
		id := v.Machine.Metadata.Assign(sim.Identity{}).ClientID
		return access{protected: fmt.Sprintf("managedIdentity: {clientId: %q}", id), identity: &sim.Identity{ClientID: id}}
	},
	"a SAS": func(v bed.VM, store *azurite.Server, blob string) access {
		return access{query: store.SAS(v.T, blob, time.Hour)}
	},
	"the account key": func(_ bed.VM, store *azurite.Server, _ string) access {
		return access{protected: accountSettings(store.Key)}
	},
}

// waysToRunABlob are settings that fetch a script, given its URL and its name, and run it.
var waysToRunABlob = map[string]string{
	"a step":        "steps: [{name: fetched, files: [%q], run: ./%s}]",
	"Custom Script": "fileUris: [%q]\ncommandToExecute: ./%s",
}

func accountSettings(key string) string {
	return fmt.Sprintf("storageAccountName: %s\nstorageAccountKey: %q", azurite.Account, key)
}

// The tests share one Azurite, which is slow to start.
func TestAzurite(t *testing.T) {
	t.Parallel()
	store := azurite.Start(t)
	known := bed.StorageSettings(store.Origin, store.Authority)
	run := func(name string, test func(t *testing.T, v bed.VM, blob string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, bed.NewVM(t), rand.Text()+".sh")
		})
	}

	t.Run("a blob that is overwritten in mid-download is never a mixture", func(t *testing.T) { testOverwrites(t, store) })

	run("refuses a request without a credential", func(t *testing.T, _ bed.VM, blob string) {
		response, err := store.Client.Get(store.Put(t, blob, "private"))
		bed.Must(t, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusForbidden {
			t.Fatalf("got %s, so the other tests do not prove that a credential was sent", response.Status)
		}
	})

	for way, open := range waysIntoStorage {
		for kind, layout := range waysToRunABlob {
			run(kind+" gets its script by "+way, func(t *testing.T, v bed.VM, blob string) {
				url := store.Put(t, blob, "#!/bin/sh\r\nmark fetched\r\n")
				access := open(v, store, blob)
				bed.WantSuccess(t, v.Deploy(bed.Settings{Public: known + fmt.Sprintf(layout, url+access.query, blob), Protected: access.protected}))
				v.WantMarks("fetched")
				bed.WantTokens(t, v.Machine.Metadata, access.identity)
			})
		}

		run("only a changed blob repeats its step by "+way, func(t *testing.T, v bed.VM, blob string) {
			url := store.Put(t, blob, "mark old")
			access := open(v, store, blob)
			settings := bed.Settings{
				Public:    known + fmt.Sprintf("steps: [{name: fetched, files: [%q], run: sh %s}, {name: other, run: mark}]", url+access.query, blob),
				Protected: access.protected,
			}
			bed.WantSuccess(t, v.Deploy(settings))
			bed.WantSteps(t, v.Deploy(settings), "fetched: Skipped (unchanged)", "other: Skipped (unchanged)")

			store.Put(t, blob, "mark old") // a new ETag for the same content
			bed.WantSteps(t, v.Deploy(settings), "fetched: Skipped (unchanged)", "other: Skipped (unchanged)")

			store.Put(t, blob, "mark new")
			bed.Must(t, v.Agent.Enable(t.Context())) // not an update
			bed.WantSuccess(t, v.Finish())
			v.WantMarks("old", "other")

			bed.WantSteps(t, v.Deploy(settings), "fetched: Succeeded", "other: Skipped (unchanged)")
			v.WantMarks("old", "other", "new")
		})
	}

	testUploads(t, store)

	run("a renewed SAS repeats nothing", func(t *testing.T, v bed.VM, blob string) {
		url := store.Put(t, blob, "#!/bin/sh\nmark")
		for _, lifetime := range []time.Duration{time.Hour, 2 * time.Hour} {
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: known + fmt.Sprintf(waysToRunABlob["a step"], url+store.SAS(t, blob, lifetime), blob)}))
		}
		v.WantMarks("fetched")
	})

	run("a wrong key is named", func(t *testing.T, v bed.VM, blob string) {
		url := store.Put(t, blob, "#!/bin/sh\nmark")
		s := v.Deploy(bed.Settings{Public: known + fmt.Sprintf(waysToRunABlob["a step"], url, blob), Protected: accountSettings(azurite.NewKey())})
		bed.WantFailure(t, s, failure.AccessDenied, url, "account key was refused", "Check that storageAccountKey")
		v.WantMarks()
	})

	run("an expired SAS is named", func(t *testing.T, v bed.VM, blob string) {
		url := store.Put(t, blob, "#!/bin/sh\nmark")
		s := v.Deploy(bed.Settings{Public: known + fmt.Sprintf(waysToRunABlob["a step"], url+store.SAS(t, blob, -time.Hour), blob)})
		bed.WantFailure(t, s, failure.AccessDenied, url, "403", "expired", "Make a new SAS")
		v.WantMarks()
	})

	run("an archive is extracted with its folders and modes", func(t *testing.T, v bed.VM, blob string) {
		url := store.Put(t, strings.Replace(blob, ".sh", ".tar.gz", 1), bed.TarGz(t, fstest.MapFS{
			"bundle/bin/install": {Data: []byte("#!/bin/sh\nmark $(cat bundle/etc/word)\n"), Mode: 0o755},
			"bundle/etc/word":    {Data: []byte("extracted"), Mode: 0o644},
		}))
		bed.WantSuccess(t, v.Deploy(bed.Settings{Public: known +
			fmt.Sprintf("steps: [{name: bundle, files: [{uri: %q, extract: true}], run: bundle/bin/install}]", url)}))
		v.WantMarks("extracted")
	})

	run("stepsFrom is read again at each update", func(t *testing.T, v bed.VM, blob string) {
		list := fmt.Sprintf("# the fleet's steps\n- {name: fetched, files: [%q], run: sh %s}\n", store.Put(t, blob, "mark"), blob)
		settings := bed.Settings{Public: known + fmt.Sprintf("stepsFrom: %q", store.Put(t, blob+".yaml", list))}
		bed.WantSteps(t, v.Deploy(settings), "fetched: Succeeded")

		store.Put(t, blob+".yaml", list+"- {name: added, run: mark}\n")
		s := v.Deploy(settings)
		bed.WantSuccess(t, s)
		bed.WantSteps(t, s, "fetched: Skipped (unchanged)", "added: Succeeded")
		v.WantMarks("fetched", "added")
	})
}
