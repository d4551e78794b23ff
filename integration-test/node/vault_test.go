//go:build integration

package node

import (
	"net/http"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/integration-test/bed/cluster"
	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/settings"
)

func TestVaultSecretIsTheCredentialOfATaintAlsoAtRemoval(t *testing.T) {
	t.Parallel()
	n := cluster.NewVM(t, cluster.StartupTaint)
	k := bed.NewKeyVault(t, n.Machine.Metadata)
	tainted := k.Settings("kubernetes: {hold: taint, kubeconfigSecret: SECOND}\nsteps: [{name: bad, run: 'mark; hold; exit 1'}]", "SECOND")
	bed.WantFailure(t, n.Deploy(tainted), failure.HoldFailed, "the secret SECOND", "404 SecretNotFound")
	n.WantMarks()

	literal, err := settings.Parse(settings.Sections{Public: []byte("steps: {name: a, run: a}"), Protected: []byte(n.Holding("taint", "").Protected)})
	bed.Must(t, err)
	k.Set("SECOND", literal.Secrets["SECOND"].Text)
	k.Refuse(http.StatusForbidden, "ForbiddenByFirewall")
	n.Send(tainted)
	n.AwaitMarks("bad")
	n.Await(bed.WaitingFor("The node is not held yet (AccessDenied)", "firewall"))
	k.Refuse(0, "")
	n.Await(bed.WaitingFor("The node is held"))
	n.Release()
	bed.WantFailure(t, n.Finish(), failure.CommandFailed)
	n.WantNode(true, "False")

	bed.Must(t, n.Agent.Remove(t.Context()))
	n.WantNode(false, "")
}
