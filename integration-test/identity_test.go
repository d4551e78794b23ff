//go:build integration

package integration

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
	stores := map[string]func(*testing.T, vm) blobStore{
		"with no identity": func(t *testing.T, v vm) blobStore {
			v.machine.Metadata.RemoveSystemIdentity()
			return newBlobStore(t, v.machine.Metadata)
		},
		"in another tenant": func(t *testing.T, _ vm) blobStore { return newBlobStore(t, sim.NewMetadata()) },
	}
	for kind, layout := range layouts {
		for situation, newStore := range stores {
			t.Run(kind+" "+situation, func(t *testing.T) {
				t.Parallel()
				v := newVM(t)
				store := newStore(t, v)
				store.AllowAnonymous(true)
				url := store.putJob(layout.blob)
				wantSuccess(t, v.deploy(sections{public: store.settings + fmt.Sprintf(layout.settings, url, pinOf(layout.blob))}))
				v.wantMarks("listed")
				if asked := len(v.machine.Metadata.Requests()); asked != 1 {
					t.Errorf("a token was asked for %d times, so the identity was waited for", asked)
				}
			})
		}
	}
}

func TestAPublicBlobThatNothingVouchesForIsRefusedWithTheWayOut(t *testing.T) {
	t.Parallel()
	v, store := newVM(t), newBlobStore(t, sim.NewMetadata())
	store.AllowAnonymous(true)
	s := v.deploy(sections{public: store.settings + fmt.Sprintf(waysToRunABlob["a step"], store.putJob("mark"), "job.sh")})
	wantFailure(t, s, failure.AccessDenied, "same tenant", "If the blob is public, give the file a sha256")
	v.wantMarks()
}

func TestAPinnedPrivateBlobWaitsForItsIdentityAndThenForItsRole(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	v.machine.Metadata.RemoveSystemIdentity()
	store := newBlobStore(t, v.machine.Metadata)
	store.Deny(true)
	v.send(sections{public: store.settings +
		fmt.Sprintf("steps: [{name: fetched, files: [{uri: %q, sha256: %q}], run: sh job.sh}]", store.putJob("mark"), pinOf("mark"))})
	v.await(waitingFor("IdentityUnavailable", "Identity not found", "Give the VM a system-assigned identity"))
	v.machine.Metadata.Assign(sim.Identity{})
	v.await(waitingFor("AccessDenied", "Storage Blob Data Reader"))
	store.Deny(false)
	wantSuccess(t, v.finish())
	v.wantMarks("fetched")
}

func TestAnIdentityThatWasJustAssignedIsAwaitedForAVaultAndARegistry(t *testing.T) {
	t.Parallel()
	for user, s := range map[string]sections{
		"a vault": {
			public:    "steps: [{name: a, secrets: [S], run: mark}]",
			protected: "secrets: {S: {keyVault: 'https://ours.vault.azure.net/secrets/s'}}",
		},
		"a registry": {public: "steps: [{name: a, files: ['oci://ours.azurecr.io/tools:1'], run: mark}]"},
	} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			v := newVM(t)
			v.machine.Metadata.RemoveSystemIdentity()
			// The registry is asked before any token is, and it challenges whoever asks.
			s.public = v.serveAtEveryHost(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("WWW-Authenticate", `Bearer realm="https://ours.azurecr.io/oauth2/token",service="ours.azurecr.io"`)
				w.WriteHeader(http.StatusUnauthorized)
			})) + s.public
			v.send(s)
			v.await(waitingFor("IdentityUnavailable", "Identity not found", "awaited for two minutes"))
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
			v := newVM(t)
			wantSuccess(t, v.deploy(sections{public: "steps: [{name: installed, run: 'true'}]"}))
			store, file := newBlobStore(t, v.machine.Metadata), filepath.Join(t.TempDir(), "settings.yaml")
			list := store.putJob("- {name: listed, run: mark}")
			bed.Must(t, os.WriteFile(file, []byte(store.settings+"stepsFrom: "+list), 0o600))
			said, err := v.machine.Command(t.Context(), "unshare", "--mount", "sh", "-c", prepare+` && exec afterboot plan "$0"`, file).CombinedOutput()
			if err != nil || !strings.Contains(string(said), "listed") {
				t.Fatalf("%v: %s", err, said)
			}
			wantTokens(t, v.machine.Metadata, &sim.Identity{})
		})
	}
}
