//go:build integration

package network

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

func pinOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func TestAPublicBlobThatIsVouchedForNeedsNoIdentity(t *testing.T) {
	t.Parallel()
	const list = "- {name: listed, run: mark}"
	// Each takes the blob's URL, and then its hash.
	layouts := map[string]struct{ blob, settings string }{
		"a pinned file":     {"mark", "steps: [{name: listed, files: [{uri: %q, sha256: %q}], run: sh job.sh}]"},
		"an anonymous file": {"mark", "trustedSources: [%[1]q]\nsteps: [{name: listed, files: [{uri: %[1]q, anonymous: true}], run: sh job.sh}]"},
		"a pinned list":     {list, "stepsFrom: {uri: %q, sha256: %q}"},
		"an anonymous list": {list, "trustedSources: [%[1]q]\nstepsFrom: {uri: %[1]q, anonymous: true}"},
	}
	stores := map[string]func(*testing.T, bed.VM) bed.BlobStore{
		"with no identity": func(t *testing.T, v bed.VM) bed.BlobStore {
			v.Machine.Metadata.RemoveSystemIdentity()
			return bed.NewBlobStore(t, v.Machine.Metadata)
		},
		"in another tenant": func(t *testing.T, _ bed.VM) bed.BlobStore { return bed.NewBlobStore(t, sim.NewMetadata()) },
	}
	for kind, layout := range layouts {
		for situation, newStore := range stores {
			t.Run(kind+" "+situation, func(t *testing.T) {
				t.Parallel()
				v := bed.NewVM(t)
				store := newStore(t, v)
				store.AllowAnonymous(true)
				url := store.PutJob(layout.blob)
				bed.WantSuccess(t, v.Deploy(bed.Settings{Public: store.Settings + fmt.Sprintf(layout.settings, url, pinOf(layout.blob))}))
				v.WantMarks("listed")
				if asked := len(v.Machine.Metadata.Requests()); asked != 1 {
					t.Errorf("a token was asked for %d times, so the identity was waited for", asked)
				}
			})
		}
	}
}

func TestAPublicBlobThatNothingVouchesForIsRefusedWithTheWayOut(t *testing.T) {
	t.Parallel()
	v, store := bed.NewVM(t), bed.NewBlobStore(t, sim.NewMetadata())
	store.AllowAnonymous(true)
	s := v.Deploy(bed.Settings{Public: store.Settings + fmt.Sprintf(waysToRunABlob["a step"], store.PutJob("mark"), "job.sh")})
	bed.WantFailure(t, s, failure.AccessDenied, "same tenant", "If the blob is public, give the file a sha256")
	v.WantMarks()
}

func TestAPinnedPrivateBlobWaitsForItsIdentityAndThenForItsRole(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	v.Machine.Metadata.RemoveSystemIdentity()
	store := bed.NewBlobStore(t, v.Machine.Metadata)
	store.Deny(true)
	v.Send(bed.Settings{Public: store.Settings +
		fmt.Sprintf("steps: [{name: fetched, files: [{uri: %q, sha256: %q}], run: sh job.sh}]", store.PutJob("mark"), pinOf("mark"))})
	v.Await(bed.WaitingFor("IdentityUnavailable", "Identity not found", "Give the VM a system-assigned identity"))
	v.Machine.Metadata.Assign(sim.Identity{})
	v.Await(bed.WaitingFor("AccessDenied", "Storage Blob Data Reader"))
	store.Deny(false)
	bed.WantSuccess(t, v.Finish())
	v.WantMarks("fetched")
}

func TestAnIdentityThatWasJustAssignedIsAwaitedForAVaultAndARegistry(t *testing.T) {
	t.Parallel()
	for user, s := range map[string]bed.Settings{
		"a vault": {
			Public:    "steps: [{name: a, secrets: [S], run: mark}]",
			Protected: "secrets: {S: {keyVault: 'https://ours.vault.azure.net/secrets/s'}}",
		},
		"a registry": {Public: "steps: [{name: a, files: ['oci://ours.azurecr.io/tools:1'], run: mark}]"},
	} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			v.Machine.Metadata.RemoveSystemIdentity()
			// The registry is asked before any token is, and it challenges whoever asks.
			s.Public = serveAtEveryHost(v, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("WWW-Authenticate", `Bearer realm="https://ours.azurecr.io/oauth2/token",service="ours.azurecr.io"`)
				w.WriteHeader(http.StatusUnauthorized)
			})) + s.Public
			v.Send(s)
			v.Await(bed.WaitingFor("IdentityUnavailable", "Identity not found", "awaited for two minutes"))
		})
	}
}

func TestTokensComeFromAzureWhateverAnotherServiceLeftBehind(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(other.Close)
	// Each is a shell's line. The mount is in a namespace that ends with the command.
	for leftover, prepare := range map[string]string{
		"Arc's program":     "mount -t tmpfs none /opt && mkdir -p /opt/azcmagent/bin && touch /opt/azcmagent/bin/himds",
		"IDENTITY_ENDPOINT": "export IDENTITY_ENDPOINT=" + other.URL + " IDENTITY_HEADER=header",
		"MSI_ENDPOINT":      "export MSI_ENDPOINT=" + other.URL,
	} {
		t.Run(leftover, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			bed.WantSuccess(t, v.Deploy(bed.Settings{Public: "steps: [{name: installed, run: 'true'}]"}))
			store, file := bed.NewBlobStore(t, v.Machine.Metadata), filepath.Join(t.TempDir(), "settings.yaml")
			list := store.PutJob("- {name: listed, run: mark}")
			bed.Must(t, os.WriteFile(file, []byte(store.Settings+"stepsFrom: "+list), 0o600))
			said, err := v.Machine.Command(t.Context(), "unshare", "--mount", "sh", "-c", prepare+` && exec afterboot plan "$0"`, file).CombinedOutput()
			if err != nil || !strings.Contains(string(said), "listed") {
				t.Fatalf("%v: %s", err, said)
			}
			bed.WantTokens(t, v.Machine.Metadata, &sim.Identity{})
		})
	}
}
