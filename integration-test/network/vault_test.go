//go:build integration

package network

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/sim"
)

func TestVaultRotationRepeatsOnlyTheStepsThatNameTheSecret(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	k := bed.NewKeyVault(t, v.Machine.Metadata)
	k.Set("A", "a1")
	k.Set("B", "b1")
	const steps = `steps:
- {name: first, secrets: A, run: mark $A}
- {name: other, secrets: B, run: mark $B}
- {name: plain, run: mark}
- {name: both, secrets: [A, B], run: mark $A$B}`
	update := k.Settings(steps, "A", "B", "UNUSED")
	bed.WantSuccess(t, v.Deploy(update))
	bed.WantSuccess(t, v.Deploy(update))
	v.WantMarks("a1", "b1", "plain", "a1b1")

	k.Set("A", "a2")
	bed.WantSteps(t, v.Deploy(update), "first: Succeeded", "other: Skipped (unchanged)", "plain: Skipped (unchanged)", "both: Succeeded")
	if reads := len(k.Requests()); reads != 8 { // the unused one too, to redact it, whenever a step ran
		t.Errorf("three updates made %d reads", reads)
	}
	// Only the value counts, and not where it is kept.
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: steps, Protected: "secrets: {A: a2, B: b1}"}))
	v.WantMarks("a1", "b1", "plain", "a1b1", "a2", "a2b1")
}

func TestVaultSecretsAreNowhereAndAreRedactedAfterAReboot(t *testing.T) {
	t.Parallel()
	v, c := bed.NewVM(t), bed.NewCanaries()
	c.WatchArguments(t)
	k := bed.NewKeyVault(t, v.Machine.Metadata)
	k.Set("TOKEN", c.Secret)
	v.Send(k.Settings(`steps:
- {name: keep, secrets: TOKEN, reboot: after, run: 'set -x; echo "token $TOKEN" | tee ../kept'}
- {name: print, run: 'cat ../kept; rm ../kept'}`, "TOKEN"))
	v.AwaitPowerRequest()
	bed.Must(t, v.Agent.Reboot(t.Context()))
	s := v.Finish()
	bed.WantSuccess(t, s)
	v.WantCleanOutput(c, "logs", "keep")
	v.WantCleanOutput(c, "logs", "print")
	for _, secret := range []string{c.Secret, v.Machine.Metadata.Requests()[0].Token} {
		if found := (bed.Canaries{Secret: secret, Signature: c.Signature}).InFiles(t, v.Machine.Root); len(found) > 0 {
			t.Errorf("a secret is in %q", found)
		}
	}
}

func TestVaultSecretsAreRedactedInStepsThatDoNotNameThem(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	k := bed.NewKeyVault(t, v.Machine.Metadata)
	k.Set("LATER", "canary-later")
	k.Set("UNUSED", "canary-unused")
	s := v.Deploy(k.Settings("steps:\n- {name: a, run: echo canary-later canary-unused}\n- {name: b, secrets: LATER, run: 'true'}", "LATER", "UNUSED"))
	if got := s.Substatus[0].Message; !bed.ContainsAll(got, "[redacted] [redacted]") {
		t.Errorf("got %q", got)
	}
}

func TestVaultIsWaitedForOnlyByTheStepsThatNeedIt(t *testing.T) {
	t.Parallel()
	v := bed.NewVM(t)
	k, identity := bed.NewKeyVault(t, v.Machine.Metadata), v.Machine.Metadata.Assign(sim.Identity{})
	k.Set("A", "value")
	k.Refuse(http.StatusForbidden, "ForbiddenByRbac")
	steps := fmt.Sprintf("managedIdentity: {clientId: %s}\nsteps:\n- {name: boot, when: everyBoot, run: mark}\n- {name: needy, secrets: A, run: mark $A}", identity.ClientID)
	v.Send(k.Settings(steps, "A"))
	v.Await(bed.WaitingFor(`Step "needy"`, "Still trying (AccessDenied)", identity.ObjectID, "Key Vault Secrets User"))
	v.WantMarks("boot")
	k.Refuse(0, "")
	bed.WantSuccess(t, v.Finish())

	k.Refuse(http.StatusServiceUnavailable, "")
	bed.Must(t, v.Agent.Reboot(t.Context()))
	v.AwaitMarks("boot", "value", "boot")
	bed.WantSuccess(t, v.Finish())

	k.Refuse(http.StatusForbidden, "SecretDisabled")
	bed.WantFailure(t, v.Deploy(k.Settings(steps, "A")), failure.SecretNotFound, `Step "needy"`, "/secrets/a", "Enable the secret")
}

func TestVaultSecretSignsAWaitsNotification(t *testing.T) {
	t.Parallel()
	const key = "whsec_c2lnbmluZy1rZXktZnJvbS10aGUtdmF1bHQ="
	v := bed.NewVM(t)
	k := bed.NewKeyVault(t, v.Machine.Metadata)
	k.Set("KEY", key)
	verifier, err := webhooks.NewWebhook(key)
	bed.Must(t, err)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part of it has a wrong signature
		result := map[bool]string{true: "success", false: "failure"}[verifier.Verify(body, r.Header) == nil]
		fmt.Fprintf(w, `{"result": %q, "waitId": %q}`, result, r.Header.Get("Webhook-Id"))
	}))
	defer receiver.Close()
	bed.WantSuccess(t, v.Deploy(k.Settings(fmt.Sprintf("steps: [{name: gate, wait: {notify: %q, signingSecret: KEY}}]", receiver.URL), "KEY")))
}
