//go:build integration

package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
	"github.com/afterboot/afterboot/settings"
)

// keyVault is a stand-in that a machine reaches under Azure's own names, through the proxy setting.
type keyVault struct {
	*sim.Vault
	network string // public settings
}

func newKeyVault(t *testing.T, metadata *sim.Metadata) keyVault {
	authority, err := sim.NewAuthority()
	bed.Must(t, err)
	vault := sim.NewVault(metadata)
	proxy := sim.NewProxy(sim.ProxyConfig{Authority: authority, Handler: vault, Serves: func(*url.URL) bool { return true }})
	t.Cleanup(proxy.Close)
	return keyVault{vault, fmt.Sprintf("proxy: %s\ncaCertificates: [%q]\n", proxy.URL, authority.PEM())}
}

// settings has a secret in the vault for each name.
func (k keyVault) settings(public string, names ...string) sections {
	s := sections{public: k.network + public, protected: "secrets:\n"}
	for _, name := range names {
		s.protected += fmt.Sprintf("  %s: {keyVault: https://afterboottest.vault.azure.net/secrets/%[1]s}\n", name)
	}
	return s
}

func TestVaultRotationRepeatsOnlyTheStepsThatNameTheSecret(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	k := newKeyVault(t, v.machine.Metadata)
	k.Set("A", "a1")
	k.Set("B", "b1")
	const steps = `steps:
- {name: first, secrets: A, run: mark $A}
- {name: other, secrets: B, run: mark $B}
- {name: plain, run: mark}
- {name: both, secrets: [A, B], run: mark $A$B}`
	update := k.settings(steps, "A", "B", "UNUSED")
	wantSuccess(t, v.deploy(update))
	wantSuccess(t, v.deploy(update))
	v.wantMarks("a1", "b1", "plain", "a1b1")

	k.Set("A", "a2")
	wantSteps(t, v.deploy(update), "first: Succeeded", "other: Skipped (unchanged)", "plain: Skipped (unchanged)", "both: Succeeded")
	if reads := len(k.Requests()); reads != 8 { // the unused one too, to redact it, whenever a step ran
		t.Errorf("three updates made %d reads", reads)
	}
	// Only the value counts, and not where it is kept.
	wantSuccess(t, v.deploy(sections{public: steps, protected: "secrets: {A: a2, B: b1}"}))
	v.wantMarks("a1", "b1", "plain", "a1b1", "a2", "a2b1")
}

func TestVaultSecretsAreNowhereAndAreRedactedAfterAReboot(t *testing.T) {
	t.Parallel()
	v, c := newVM(t), newCanaries()
	c.watchArguments(t)
	k := newKeyVault(t, v.machine.Metadata)
	k.Set("TOKEN", c.secret)
	v.send(k.settings(`steps:
- {name: keep, secrets: TOKEN, reboot: after, run: 'set -x; echo "token $TOKEN" | tee ../kept'}
- {name: print, run: 'cat ../kept; rm ../kept'}`, "TOKEN"))
	v.awaitPowerRequest()
	bed.Must(t, v.agent.Reboot(t.Context()))
	s := v.finish()
	wantSuccess(t, s)
	v.wantCleanOutput(c, "logs", "keep")
	v.wantCleanOutput(c, "logs", "print")
	for _, secret := range []string{c.secret, v.machine.Metadata.Requests()[0].Token} {
		if found := (canaries{secret, c.signature}).inFiles(t, v.machine.Root); len(found) > 0 {
			t.Errorf("a secret is in %q", found)
		}
	}
}

func TestVaultSecretsAreRedactedInStepsThatDoNotNameThem(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	k := newKeyVault(t, v.machine.Metadata)
	k.Set("LATER", "canary-later")
	k.Set("UNUSED", "canary-unused")
	s := v.deploy(k.settings("steps:\n- {name: a, run: echo canary-later canary-unused}\n- {name: b, secrets: LATER, run: 'true'}", "LATER", "UNUSED"))
	if got := s.Substatus[0].Message; !containsAll(got, "[redacted] [redacted]") {
		t.Errorf("got %q", got)
	}
}

func TestVaultIsWaitedForOnlyByTheStepsThatNeedIt(t *testing.T) {
	t.Parallel()
	v := newVM(t)
	k, identity := newKeyVault(t, v.machine.Metadata), v.machine.Metadata.Assign(sim.Identity{})
	k.Set("A", "value")
	k.Refuse(http.StatusForbidden, "ForbiddenByRbac")
	steps := fmt.Sprintf("managedIdentity: {clientId: %s}\nsteps:\n- {name: boot, when: everyBoot, run: mark}\n- {name: needy, secrets: A, run: mark $A}", identity.ClientID)
	v.send(k.settings(steps, "A"))
	v.await(waitingFor(`Step "needy"`, "Still trying (AccessDenied)", identity.ObjectID, "Key Vault Secrets User"))
	v.wantMarks("boot")
	k.Refuse(0, "")
	wantSuccess(t, v.finish())

	k.Refuse(http.StatusServiceUnavailable, "")
	bed.Must(t, v.agent.Reboot(t.Context()))
	v.awaitMarks("boot", "value", "boot")
	wantSuccess(t, v.finish())

	k.Refuse(http.StatusForbidden, "SecretDisabled")
	wantFailure(t, v.deploy(k.settings(steps, "A")), failure.SecretNotFound, `Step "needy"`, "/secrets/a", "Enable the secret")
}

func TestVaultSecretSignsAWaitsNotification(t *testing.T) {
	t.Parallel()
	const key = "whsec_c2lnbmluZy1rZXktZnJvbS10aGUtdmF1bHQ="
	v := newVM(t)
	k := newKeyVault(t, v.machine.Metadata)
	k.Set("KEY", key)
	verifier, err := webhooks.NewWebhook(key)
	bed.Must(t, err)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part of it has a wrong signature
		result := map[bool]string{true: "success", false: "failure"}[verifier.Verify(body, r.Header) == nil]
		fmt.Fprintf(w, `{"result": %q, "waitId": %q}`, result, r.Header.Get("Webhook-Id"))
	}))
	defer receiver.Close()
	wantSuccess(t, v.deploy(k.settings(fmt.Sprintf("steps: [{name: gate, wait: {notify: %q, signingSecret: KEY}}]", receiver.URL), "KEY")))
}

func TestVaultSecretIsTheCredentialOfATaintAlsoAtRemoval(t *testing.T) {
	t.Parallel()
	n := newNodeVM(t, startupTaint)
	k := newKeyVault(t, n.machine.Metadata)
	tainted := k.settings("kubernetes: {hold: taint, kubeconfigSecret: SECOND}\nsteps: [{name: bad, run: 'mark; hold; exit 1'}]", "SECOND")
	wantFailure(t, n.deploy(tainted), failure.HoldFailed, "the secret SECOND", "404 SecretNotFound")
	n.wantMarks()

	literal, err := settings.Parse(settings.Sections{Public: []byte("steps: {name: a, run: a}"), Protected: []byte(n.holding("taint", "").protected)})
	bed.Must(t, err)
	k.Set("SECOND", literal.Secrets["SECOND"].Text)
	k.Refuse(http.StatusForbidden, "ForbiddenByFirewall")
	n.send(tainted)
	n.awaitMarks("bad")
	n.await(waitingFor("The node is not held yet (AccessDenied)", "firewall"))
	k.Refuse(0, "")
	n.await(waitingFor("The node is held"))
	n.release()
	wantFailure(t, n.finish(), failure.CommandFailed)
	n.wantNode(true, "False")

	bed.Must(t, n.agent.Remove(t.Context()))
	n.wantNode(false, "")
}

func TestTheSimulatorSeesASecretRotate(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	// The scratch folder is the vault too, as scripts can change no other.
	create := l.write("create.yaml", `steps: [{name: create, run: 'echo 12345 >"$AFTERBOOT_ROOT/token"'}]`)
	rotate := l.write("rotate.yaml", `steps: [{name: a, secrets: A, run: 'echo ${#A} characters; echo 1234567 >"$AFTERBOOT_ROOT/token"'}]`)
	protected := l.write("p.yaml", "secrets: {A: {keyVault: https://kv.vault.azure.net/secrets/token}}")
	scratch := l.folder("vm")
	_, story := l.simulate(0, create, rotate, rotate, "--protected", protected, "--dir", scratch, "--vault", scratch)
	wantInOrder(t, story, "5 characters", "7 characters")
}

func TestTheSimulatorServesVaultSecretsAndTakesUploads(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	file := l.write("s.yaml", "outputUri: https://acct.blob.core.windows.net/logs\nsteps: [{name: a, secrets: A, run: 'echo ${#A} characters'}]")
	protected := l.write("p.yaml", "secrets: {A: {keyVault: https://kv.vault.azure.net/secrets/Token/0123456789abcdef0123456789abcdef}}")
	_, story := l.simulate(0, file, "--protected", protected, "--vault", filepath.Dir(l.write("Token", "12345\n")))
	wantInOrder(t, story, "GET /secrets/token: OK", "5 characters")
	wantInOrder(t, story, "GET /secrets/token: OK", "PUT /logs/sim-vm-") // a step's output may be told after its upload
	_, story = l.simulate(1, file, "--protected", protected)
	wantInOrder(t, story, "--vault", "SecretNotFound")
}
