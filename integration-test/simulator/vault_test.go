//go:build integration

package simulator

import (
	"path/filepath"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
)

func TestTheSimulatorSeesASecretRotate(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	// The scratch folder is the vault too, as scripts can change no other.
	create := l.write("create.yaml", `steps: [{name: create, run: 'echo 12345 >"$AFTERBOOT_ROOT/token"'}]`)
	rotate := l.write("rotate.yaml", `steps: [{name: a, secrets: A, run: 'echo ${#A} characters; echo 1234567 >"$AFTERBOOT_ROOT/token"'}]`)
	protected := l.write("p.yaml", "secrets: {A: {keyVault: https://kv.vault.azure.net/secrets/token}}")
	scratch := l.folder("vm")
	_, story := l.simulate(0, create, rotate, rotate, "--protected", protected, "--dir", scratch, "--vault", scratch)
	bed.WantInOrder(t, story, "5 characters", "7 characters")
}

func TestTheSimulatorServesVaultSecretsAndTakesUploads(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	file := l.write("s.yaml", "outputUri: https://acct.blob.core.windows.net/logs\nsteps: [{name: a, secrets: A, run: 'echo ${#A} characters'}]")
	protected := l.write("p.yaml", "secrets: {A: {keyVault: https://kv.vault.azure.net/secrets/Token/0123456789abcdef0123456789abcdef}}")
	_, story := l.simulate(0, file, "--protected", protected, "--vault", filepath.Dir(l.write("Token", "12345\n")))
	bed.WantInOrder(t, story, "GET /secrets/token: OK", "5 characters")
	bed.WantInOrder(t, story, "GET /secrets/token: OK", "PUT /logs/sim-vm-") // a step's output may be told after its upload
	_, story = l.simulate(1, file, "--protected", protected)
	bed.WantInOrder(t, story, "--vault", "SecretNotFound")
}
